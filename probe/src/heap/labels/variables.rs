//! Finds the modules, optimizers and tensors that are in or near the program's variables.

use std::collections::VecDeque;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use rustc_hash::FxHashSet;
use vramlens_ledger::phases::FrameRole;

use crate::cpython::gil::InCopy;
use crate::cpython::members::{named_items, text, type_attribute};
use crate::cpython::objects::{Object, imported, instance_dict};
use crate::heap::classes::{Class, Classes};
use crate::tracking::state;

/// `trainer.strategy.optimizers[0]` is the deepest that matters, and `outputs.logits` among tensors.
const MAX_DEPTH: usize = 3;
const MAX_TENSOR_DEPTH: usize = 1;
const MAX_ENTRIES: usize = 64;
const MAX_OBJECTS: usize = 20_000;

pub struct Named<'py> {
    pub name: String,
    pub object: Object<'py>,
    /// Whether the name starts from a variable of the user's, other than `self`.
    pub is_plain: bool,
}

/// Each with the better names first.
#[derive(Default)]
pub struct Found<'py> {
    pub models: Vec<Named<'py>>,
    pub optimizers: Vec<Object<'py>>,
    pub tensors: Vec<Named<'py>>,
}

pub fn class_name(object: &Object<'_>) -> String {
    type_attribute(&object.get_type(), "__name__").ok().as_ref().and_then(text).unwrap_or_default()
}

pub fn search<'py>(copy: InCopy<'py>, namespace: Option<&Bound<'py, PyDict>>) -> PyResult<Found<'py>> {
    let (mut classes, mut seen, mut found) = (Classes::new(copy), FxHashSet::default(), Found::default());
    for (tier, roots) in roots(copy.py(), namespace)?.into_iter().enumerate() {
        let mut queue: VecDeque<_> = roots.into_iter().map(|(name, object)| (name, object, 0)).collect();
        while let Some((name, object, depth)) = queue.pop_front() {
            if !seen.insert(object.as_ptr().addr()) {
                continue;
            }
            let class = classes.of(&object);
            if depth < MAX_DEPTH && seen.len() + queue.len() < MAX_OBJECTS {
                for (step, inner) in members(&object, class) {
                    if classes.of(&inner) != Class::Leaf {
                        queue.push_back((format!("{name}{step}"), inner, depth + 1));
                    }
                }
            }
            let named = Named { name, object, is_plain: tier == 0 };
            match class {
                Class::Model | Class::Metric => found.models.push(named),
                Class::Optimizer => found.optimizers.push(named.object),
                Class::Parameter => found.tensors.push(named),
                Class::Tensor if depth <= MAX_TENSOR_DEPTH && tier < 2 => found.tensors.push(named),
                _ => {}
            }
        }
    }
    Ok(found)
}

fn members<'py>(object: &Object<'py>, class: Class) -> Vec<(String, Object<'py>)> {
    let indexed = |(index, entry)| (format!("[{index}]"), entry);
    if let Ok(dict) = object.cast::<PyDict>() {
        let entries = dict.iter().take(MAX_ENTRIES);
        return entries.filter_map(|(key, value)| Some((format!("['{}']", text(&key)?), value))).collect();
    } else if let Ok(list) = object.cast::<PyList>() {
        return list.iter().take(MAX_ENTRIES).enumerate().map(indexed).collect();
    } else if let Ok(tuple) = object.cast::<PyTuple>() {
        return tuple.iter().take(MAX_ENTRIES).enumerate().map(indexed).collect();
    }
    // A module's own tables are read later. It may also keep its optimizer, or its trainer.
    let is_wanted = |(name, _): &(String, _)| class == Class::Other || !name.starts_with('_');
    let attributes = class.is_instance().then(|| instance_dict(object)).flatten();
    attributes.iter().flat_map(named_items).filter(is_wanted).map(|(name, value)| (format!(".{name}"), value)).collect()
}

/// The user's variables; the user's `self`; and the objects whose methods libraries are running, by their classes.
fn roots<'py>(py: Python<'py>, namespace: Option<&Bound<'py, PyDict>>) -> PyResult<[Vec<(String, Object<'py>)>; 3]> {
    let [mut locals, mut selves, mut of_libraries] = [const { Vec::new() }; 3];
    let main = imported(py, "__main__")?.as_ref().and_then(instance_dict);
    let mut namespaces: Vec<_> = namespace.cloned().into_iter().chain(main).collect();
    let running = state::with(|probe| probe.layout).flatten().zip(imported(py, "sys")?).filter(|_| namespace.is_none());
    if let Some((layout, sys)) = running {
        for frames in layout.all_stacks(&sys)? {
            // What called the user's code, such as the kernel, has none of its models.
            let (mut has_begun, mut inside_model) = (false, false);
            for frame in frames.iter().rev() {
                let (is_users, facts) = (state::is_user_code(frame), layout.facts(frame));
                let is_call = FrameRole::of(&facts.filename, &facts.name) == FrameRole::ModuleCall;
                has_begun |= is_users || is_call;
                let is_read =
                    has_begun && !inside_model && facts.is_function && (is_users || facts.filename.ends_with(".py"));
                for (name, value) in if is_read { layout.locals(py, frame)? } else { Vec::new() } {
                    match (name == "self", is_users) {
                        (true, true) => selves.push((name, value)),
                        (true, false) => of_libraries.push((format!("{}()", class_name(&value)), value)),
                        (false, true) if !name.starts_with('.') => locals.push((name, value)),
                        _ => {}
                    }
                }
                inside_model |= is_call;
                let globals = is_users.then(|| layout.globals(py, frame).cast_into::<PyDict>().ok()).flatten();
                namespaces.extend(globals.filter(|globals| !namespaces.iter().any(|known| known.is(globals))));
            }
        }
    }
    // IPython's history begins with an underscore, or is `Out`.
    let globals = namespaces.iter().flat_map(named_items).filter(|(name, _)| !name.starts_with('_') && name != "Out");
    Ok([globals.chain(locals).collect(), selves, of_libraries])
}
