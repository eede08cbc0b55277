//! Spells a chain of references as the user would type it. Only the few chains that are reported get this far.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyTuple};
use vramlens_protocol::heap::{Edge, RetainerPath};
use vramlens_protocol::place::Site;

use super::classes::Class;
use super::walk::{Heap, NodeId};
use crate::cpython::frames::RawFrame;
use crate::cpython::members::{attributes, named_items, text, type_attribute};
use crate::cpython::objects::{Object, for_each_referent, instance_dict};
use crate::tracking::state;

/// The dictionaries whose entries `nn.Module` shows as attributes.
const MODULE_TABLES: [&str; 3] = ["._modules", "._parameters", "._buffers"];
const LONGEST_KEY: usize = 60;

/// A path, with the node that each of its added pieces ends at.
pub struct Spelling {
    pub retainer: RetainerPath,
    /// For each node of the chain, how many pieces lead to it.
    pub lengths: Vec<usize>,
    /// Whether the last node is a namespace or table, and no value of its own.
    pub ends_in_namespace: bool,
    pub hooks: u64,
}

/// Extends `start`, which leads to the first node of `chain`, to the last.
pub fn spell(heap: &Heap, start: &RetainerPath, chain: &[NodeId]) -> Spelling {
    let lengths = vec![start.path.len()];
    let mut spelling = Spelling { retainer: start.clone(), lengths, ends_in_namespace: false, hooks: 0 };
    // A function or frame, until the cells and tuples that it keeps its variables in have been passed.
    let mut scope = None;
    for (index, &id) in chain.iter().enumerate() {
        let (node, retainer) = (&heap.nodes[id], &mut spelling.retainer);
        retainer.through.extend(node.class.edge().filter(|edge| !retainer.passes(*edge)));
        if retainer.site.is_none() {
            retainer.site = site_of(heap, id);
        }
        let Some(next) = chain.get(index + 1).map(|&next| &heap.nodes[next]) else { break };
        let was_namespace = std::mem::take(&mut spelling.ends_in_namespace);
        let is_own_dict = || instance_dict(&node.object).is_some_and(|dict| dict.is(&next.object));
        let piece = match node.class {
            _ if retainer.passes(Edge::Cache) => None,
            Class::Type if next.class == Class::Dict => {
                spelling.ends_in_namespace = true;
                None
            }
            _ if next.class == Class::Dict && is_own_dict() => {
                spelling.ends_in_namespace = true;
                None
            }
            _ if scope.is_some() || matches!(node.class, Class::Function | Class::Frame | Class::Generator) => {
                let owner = scope.take().unwrap_or(node);
                let name = variable_name(heap, &owner.object, owner.class, &next.object);
                scope = Some(owner).filter(|_| name.is_none() && matches!(next.class, Class::Group | Class::Dict));
                name
            }
            Class::Cell | Class::Traceback => None,
            Class::Dict => entry(&node.object, &next.object, was_namespace),
            Class::List | Class::Group => heap.classes.position(&node.object, &next.object).map(|at| format!("[{at}]")),
            Class::Tensor | Class::Parameter if next.class == Class::Dict => Some("._backward_hooks".to_owned()),
            Class::Tensor if attribute(&node.object, &next.object).is_none() => Some(".grad_fn".to_owned()),
            _ => attribute(&node.object, &next.object),
        };
        if piece.as_ref().is_some_and(|piece| piece.starts_with("._") && piece.ends_with("_hooks")) {
            retainer.through.push(Edge::Hook);
            spelling.hooks = heap.classes.length(&next.object).unwrap_or(0) as u64;
        }
        match piece {
            Some(table) if MODULE_TABLES.contains(&table.as_str()) => spelling.ends_in_namespace = true,
            piece => retainer.path.extend(piece),
        }
        spelling.lengths.push(retainer.path.len());
    }
    spelling
}

fn dotted(name: String) -> String {
    // A number names a child of `nn.Sequential` or `nn.ModuleList`.
    if name.parse::<usize>().is_ok() { format!("[{name}]") } else { format!(".{name}") }
}

fn attribute<'py>(object: &Object<'py>, value: &Object<'py>) -> Option<String> {
    attributes(object).into_iter().find(|(_, found)| found.is(value)).map(|(name, _)| dotted(name))
}

fn entry<'py>(dict: &Object<'py>, entry: &Object<'py>, is_namespace: bool) -> Option<String> {
    let Some((key, _)) = dict.cast::<PyDict>().ok()?.iter().find(|(_, value)| value.is(entry)) else {
        return Some(".keys()".to_owned());
    };
    // `repr` could run the user's code.
    Some(match text(&key) {
        Some(name) if is_namespace => dotted(name),
        Some(key) if key.len() <= LONGEST_KEY => format!("['{}']", key.escape_debug()),
        _ => {
            let number = key.is_exact_instance_of::<PyInt>().then(|| key.extract::<i64>().ok()).flatten();
            number.map_or("[…]".to_owned(), |number| format!("[{number}]"))
        }
    })
}

/// Which variable of a function, frame or generator `value`, or its cell, is.
fn variable_name<'py>(heap: &Heap<'py>, owner: &Object<'py>, class: Class, value: &Object<'py>) -> Option<String> {
    if class != Class::Function {
        let layout = state::with(|probe| probe.layout).flatten()?;
        return layout.variable_name(&frame_of(heap, owner, class)?, value);
    }
    let code = owner.getattr("__code__").ok()?;
    let names = |attribute| code.getattr(attribute).ok()?.extract::<Vec<String>>().ok();
    let values = |attribute| Some(owner.getattr(attribute).ok()?.cast_into::<PyTuple>().ok()?.into_iter());
    let arguments = names("co_varnames")?.into_iter().take(code.getattr("co_argcount").ok()?.extract().ok()?);
    let keywords = owner.getattr("__kwdefaults__").ok()?.cast_into::<PyDict>().ok();
    let mut variables = (names("co_freevars")?.into_iter().zip(values("__closure__").into_iter().flatten()))
        .chain(arguments.rev().zip(values("__defaults__").into_iter().flatten().rev()))
        .chain(keywords.iter().flat_map(named_items));
    variables.find(|(_, found)| found.is(value)).map(|(name, _)| name)
}

type Variable = (String, NodeId);

/// The `wanted` values of a frame's variables, and the name of its call unless that is the user's code.
pub fn frame_variables(
    heap: &Heap,
    frame: NodeId,
    wanted: impl Fn(NodeId) -> bool,
) -> Option<(Option<String>, Vec<Variable>)> {
    let (frame, mut values) = (&heap.nodes[frame].object, Vec::new());
    for_each_referent(frame, |value| values.extend(heap.find(value).filter(|&node| wanted(node))));
    let name = |node: NodeId| Some((variable_name(heap, frame, Class::Frame, &heap.nodes[node].object)?, node));
    let variables: Vec<_> = values.into_iter().filter_map(name).filter(|(name, _)| !name.starts_with('.')).collect();
    let code = code_of(heap, frame, Class::Frame).filter(|_| !variables.is_empty())?;
    let is_users = state::with(|probe| probe.user_code(&RawFrame::of_code(&code)).is_some())?;
    let call = format!("{}()", text(&code.getattr("co_name").ok()?)?);
    Some(((!is_users).then_some(call), variables))
}

fn frame_of<'py>(heap: &Heap<'py>, object: &Object<'py>, class: Class) -> Option<Object<'py>> {
    let suspended = || ["gi_frame", "cr_frame"].iter().find_map(|name| heap.classes.native_attribute(object, name));
    if class == Class::Frame { Some(object.clone()) } else { suspended().filter(|frame| !frame.is_none()) }
}

fn site_of(heap: &Heap, id: NodeId) -> Option<Site> {
    let node = &heap.nodes[id];
    match node.class {
        Class::Traceback => {
            let (frame, offset) = (node.object.getattr("tb_frame").ok()?, node.object.getattr("tb_lasti").ok()?);
            site(&frame.getattr("f_code").ok()?, Some(offset.extract().ok()?))
        }
        Class::Cache => {
            let function = instance_dict(&node.object)?.get_item("__wrapped__").ok()??;
            site(&heap.classes.native_attribute(&function, "__code__")?, None)
        }
        class => site(&code_of(heap, &node.object, class)?, None),
    }
}

fn code_of<'py>(heap: &Heap<'py>, object: &Object<'py>, class: Class) -> Option<Object<'py>> {
    let names: &[&str] = match class {
        Class::Function => &["__code__"],
        Class::Frame => &["f_code"],
        Class::Generator => &["gi_code", "cr_code"],
        _ => &[],
    };
    names.iter().find_map(|name| heap.classes.native_attribute(object, name))
}

/// The user's statement at `offset` in `code`, or else the one that defines it.
fn site(code: &Object, offset: Option<i32>) -> Option<Site> {
    let frame = RawFrame::of_code(code);
    state::with(|probe| {
        let code = probe.user_code(&frame)?;
        let statement = offset.map_or(code.definition, |offset| code.statement(&frame, offset))?;
        Some(probe.ledger.site(statement))
    })?
}

/// What to call an object that no variable leads to, and where the user defined it.
pub fn of_object<'py>(heap: &mut Heap<'py>, object: &Object<'py>) -> (String, Option<Site>) {
    let class = heap.classes.of(object);
    let code = code_of(heap, object, class);
    let name = match &code {
        Some(code) => code.getattr("co_name"),
        None => type_attribute(&object.get_type(), "__name__"),
    };
    let name = name.ok().as_ref().and_then(text).unwrap_or_default();
    let call = if matches!(class, Class::Frame | Class::Generator) { "()" } else { "" };
    (name + call, code.and_then(|code| site(&code, None)))
}
