//! Names what C code keeps: hooks on autograd's nodes, the functions that `atexit` will call, and a loop's iterator.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use vramlens_protocol::heap::{Edge, RetainerPath};

use super::classes::Class;
use super::names;
use super::walk::Heap;
use crate::cpython::objects::{Object, all_referents, imported};
use crate::tracking::state;

/// So many may only be what a thread's calls have in hand: their arguments, or a tuple that they are building.
const IN_HAND: usize = 4;

/// `held` are the objects that lead to tensors, and that something other than a Python object refers to.
pub fn named<'py>(heap: &mut Heap<'py>, held: Vec<Object<'py>>) -> Vec<(Object<'py>, RetainerPath)> {
    let (mut named, mut at_exit) = (Vec::new(), Vec::new());
    let Some(py) = held.first().map(|any| any.py()) else { return named };
    let (registered, has_list) = (exit_functions(py).unwrap_or(0), py.version_info() >= (3, 14));
    for object in held {
        match (heap.classes.of(&object), hook_in(&object)) {
            (Class::Dict, Some(hook)) => {
                let function = heap.classes.native_attribute(&hook, "__func__").unwrap_or(hook);
                let (name, site) = names::of_object(heap, &function);
                named.push((object, RetainerPath { path: vec![name], through: vec![Edge::NodeHook], site }));
            }
            // The iterator of a running `for` loop has no name.
            (Class::Repeater | Class::Other, _) if leads_to_repeater(heap, &object, 3) => {
                named.push((object, RetainerPath { path: vec!["cycle()".to_owned()], ..RetainerPath::default() }));
            }
            // Up to Python 3.13 the table has each function and its arguments. Later ones keep them in a list.
            (Class::Function | Class::Bound | Class::Group, _) if !has_list => at_exit.push(object),
            (Class::List, _) if has_list && is_exit_list(&object, registered) => at_exit.push(object),
            _ => {}
        }
    }
    // The older table cannot be read, only counted.
    let in_hand = || IN_HAND * threads_in_user_code(py).unwrap_or(1);
    if has_list || (1..=registered).contains(&at_exit.len()) && at_exit.len() > in_hand() {
        let retainer = RetainerPath { path: vec!["atexit".to_owned()], through: vec![Edge::ExitTable], site: None };
        named.extend(at_exit.into_iter().map(|object| (object, retainer.clone())));
    }
    named
}

/// Its entries are `(function, arguments, keywords)`. Unlike indexing, referents skip the slots that are not filled yet.
fn is_exit_list(list: &Object<'_>, registered: usize) -> bool {
    let is_entry = |entry: &Object| {
        entry.cast_exact::<PyTuple>().is_ok_and(|entry| entry.len() == 3)
            && !all_referents(entry, |part| !part.is_callable())
            && !all_referents(entry, |part| !part.is_exact_instance_of::<PyTuple>())
    };
    list.cast_exact::<PyList>().is_ok_and(|list| list.len() == registered) && all_referents(list, is_entry)
}

fn threads_in_user_code(py: Python<'_>) -> Option<usize> {
    let stacks = state::with(|probe| probe.layout)??.all_stacks(&imported(py, "sys").ok()??).ok()?;
    Some(stacks.iter().filter(|frames| frames.iter().any(state::is_user_code)).count())
}

/// A node keeps its hooks in a dictionary, by the numbers of their handles.
fn hook_in<'py>(table: &Object<'py>) -> Option<Object<'py>> {
    let (key, hook) = table.cast::<PyDict>().ok()?.iter().next()?;
    (key.is_exact_instance_of::<pyo3::types::PyInt>() && hook.is_callable()).then_some(hook)
}

/// As through `enumerate(zip(cycle(a), b))`.
fn leads_to_repeater<'py>(heap: &mut Heap<'py>, object: &Object<'py>, depth: u8) -> bool {
    let class = heap.classes.of(object);
    let is_wrapper = depth > 0 && matches!(class, Class::Other | Class::Group);
    class == Class::Repeater || is_wrapper && !all_referents(object, |inner| !leads_to_repeater(heap, inner, depth - 1))
}

fn exit_functions(py: Python<'_>) -> Option<usize> {
    imported(py, "atexit").ok()??.call_method0("_ncallbacks").ok()?.extract().ok()
}
