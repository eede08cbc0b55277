//! Walks breadth first from the user's variables to tensors, and groups them by what holds them.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PyModule, PySet, PyString, PyTuple, PyType};
use rustc_hash::{FxHashMap, FxHashSet};
use vramlens_protocol::census::Holder;
use vramlens_protocol::host::now;

use super::tensors::{Tensors, class_members, is_a};

type Object<'py> = Bound<'py, PyAny>;

/// Containers this long are opened last, so that a data set does not use up the time.
const LONG: usize = 2_000;
/// Longer ones are not opened at all.
const TOO_LONG: usize = 200_000;
/// A container with fewer entries is taken for a record, such as `(output, target)`.
const COLLECTION_ENTRIES: usize = 4;
/// The dictionaries whose entries `nn.Module` shows as attributes.
const MODULE_TABLES: [&str; 3] = ["_modules", "_parameters", "_buffers"];

enum Step<'py> {
    Variable(String),
    Attribute(Object<'py>),
    Index(usize),
    Key(Object<'py>),
}

struct Node<'py> {
    object: Object<'py>,
    parent: Option<usize>,
    step: Step<'py>,
    /// The longest collection on the way here: if anything on the path is growing, that is.
    collection: Option<usize>,
    entries: usize,
    entries_are_tensors: bool,
}

pub struct Walk<'a, 'py> {
    tensors: &'a Tensors<'py>,
    nodes: Vec<Node<'py>>,
    queue: VecDeque<usize>,
    long: VecDeque<usize>,
    visited: FxHashSet<usize>,
    /// By the node of their holder.
    held: BTreeMap<usize, Vec<Object<'py>>>,
    slots: FxHashMap<usize, Rc<[(Object<'py>, Object<'py>)]>>,
    deque: Bound<'py, PyType>,
    slot_descriptor: Object<'py>,
}

impl<'a, 'py> Walk<'a, 'py> {
    pub fn new(tensors: &'a Tensors<'py>) -> PyResult<Self> {
        let py = tensors.torch.py();
        let (nodes, queue, long, visited, held, slots) = Default::default();
        let deque = py.import("collections")?.getattr("deque")?.cast_into()?;
        let slot_descriptor = py.import("types")?.getattr("MemberDescriptorType")?;
        Ok(Self { tensors, nodes, queue, long, visited, held, slots, deque, slot_descriptor })
    }

    pub fn add_variable(&mut self, name: String, value: Object<'py>) {
        self.add(None, Step::Variable(name), value);
    }

    pub fn add_namespace(&mut self, namespace: &Bound<'py, PyDict>) {
        if !self.visited.insert(namespace.as_ptr().addr()) {
            return;
        }
        for (name, value) in namespace.iter() {
            if let Some(name) = name.extract::<String>().ok().filter(|name| !is_the_interpreters(name)) {
                self.add_variable(name, value);
            }
        }
    }

    /// Each holder with its tensors, collections first.
    pub fn finish(mut self, deadline: u64) -> Vec<(Holder, Vec<Object<'py>>)> {
        while now() < deadline
            && let Some(index) = self.queue.pop_front().or_else(|| self.long.pop_front())
        {
            self.open(index);
        }
        // What was seen of a collection whose entries are still queued would be a wrong figure.
        for &index in self.queue.iter().chain(&self.long) {
            self.nodes[index].collection.and_then(|collection| self.held.remove(&collection));
        }
        let mut holders: Vec<_> =
            std::mem::take(&mut self.held).into_iter().map(|(index, held)| (self.holder(index), held)).collect();
        holders.sort_by_key(|(holder, _)| holder.entries.is_none());
        holders
    }

    fn add(&mut self, parent: Option<usize>, step: Step<'py>, object: Object<'py>) {
        if is_dead_end(&object) {
            return;
        }
        let (index, collection) = (self.nodes.len(), parent.and_then(|parent| self.nodes[parent].collection));
        if self.tensors.is_tensor(&object) {
            self.held.entry(collection.unwrap_or(index)).or_default().push(object.clone());
            if collection.is_some() {
                return;
            }
        } else if self.visited.insert(object.as_ptr().addr()) {
            match self.length(&object).unwrap_or(0) {
                ..LONG => self.queue.push_back(index),
                LONG..TOO_LONG => self.long.push_back(index),
                TOO_LONG.. => return,
            }
        } else {
            return;
        }
        self.nodes.push(Node { object, parent, step, collection, entries: 0, entries_are_tensors: false });
    }

    fn open(&mut self, index: usize) {
        let object = self.nodes[index].object.clone();
        if let Some(entries) = self.entries(&object) {
            let longest =
                self.nodes[index].collection.map_or(COLLECTION_ENTRIES - 1, |outer| self.nodes[outer].entries);
            self.nodes[index].entries = entries.len();
            self.nodes[index].entries_are_tensors = entries.iter().all(|(_, entry)| self.tensors.is_tensor(entry));
            if entries.len() > longest {
                self.nodes[index].collection = Some(index);
            }
            return entries.into_iter().for_each(|(step, value)| self.add(Some(index), step, value));
        }
        for (name, value) in self.attributes(&object) {
            let is_table = name.cast::<PyString>().is_ok_and(|name| MODULE_TABLES.iter().any(|table| name == *table));
            match value.cast::<PyDict>() {
                Ok(table) if is_table => {
                    table.iter().for_each(|(name, value)| self.add(Some(index), Step::Attribute(name), value))
                }
                _ => self.add(Some(index), Step::Attribute(name), value),
            }
        }
    }

    fn built_in_base(&self, object: &Object<'py>) -> Option<Bound<'py, PyType>> {
        let py = object.py();
        let bases =
            [py.get_type::<PyDict>(), py.get_type::<PyList>(), py.get_type::<PyTuple>(), py.get_type::<PySet>()];
        bases.into_iter().chain([self.deque.clone()]).find(|base| is_a(object, base))
    }

    fn length(&self, object: &Object<'py>) -> Option<usize> {
        self.built_in_base(object)?.call_method1(intern!(object.py(), "__len__"), (object,)).ok()?.extract().ok()
    }

    /// What a container holds, read through its built-in base so that a subclass's methods do not run.
    fn entries(&self, object: &Object<'py>) -> Option<Vec<(Step<'py>, Object<'py>)>> {
        if let Ok(dict) = object.cast::<PyDict>() {
            return Some(dict.iter().map(|(key, value)| (Step::Key(key), value)).collect());
        }
        let items = self.built_in_base(object)?.call_method1("__iter__", (object,)).ok()?;
        let items = items.try_iter().ok()?.map_while(Result::ok).enumerate();
        Some(items.map(|(index, item)| (Step::Index(index), item)).collect())
    }

    fn attributes(&mut self, object: &Object<'py>) -> Vec<(Object<'py>, Object<'py>)> {
        let py = object.py();
        // SAFETY: it returns a new reference to the instance dictionary, or null with an exception set.
        let dict = unsafe {
            Bound::from_owned_ptr_or_err(py, pyo3::ffi::PyObject_GenericGetDict(object.as_ptr(), std::ptr::null_mut()))
        };
        let mut attributes: Vec<_> =
            dict.iter().filter_map(|dict| dict.cast::<PyDict>().ok()).flat_map(|dict| dict.iter()).collect();
        let slots = self.slots.entry(object.get_type_ptr().addr()).or_insert_with(|| {
            let members = class_members(&object.get_type()).unwrap_or_default();
            let has_slots = members.iter().any(|(name, _)| name == "__slots__");
            let slots =
                members.into_iter().filter(|(_, member)| has_slots && member.get_type().is(&self.slot_descriptor));
            slots.map(|(name, slot)| (PyString::new(py, &name).into_any(), slot)).collect()
        });
        attributes.extend(
            slots.iter().filter_map(|(name, slot)| Some((name.clone(), slot.call_method1("__get__", (object,)).ok()?))),
        );
        attributes
    }

    fn holder(&self, index: usize) -> Holder {
        let node = &self.nodes[index];
        let steps = std::iter::successors(Some(node), |node| node.parent.map(|parent| &self.nodes[parent]));
        let mut path: Vec<_> = steps.map(|node| node.step.typed()).collect();
        path.reverse();
        let limit = || self.deque.getattr("maxlen").ok()?.call_method1("__get__", (&node.object,)).ok()?.extract().ok();
        Holder {
            path,
            entries: (node.collection == Some(index)).then_some(node.entries as u64),
            limit: is_a(&node.object, &self.deque).then(limit).flatten(),
            entries_are_tensors: node.entries_are_tensors,
            ..Holder::default()
        }
    }
}

impl Step<'_> {
    fn typed(&self) -> String {
        match self {
            Step::Variable(name) => name.clone(),
            Step::Index(index) => format!("[{index}]"),
            Step::Attribute(name) => match name.extract::<String>().unwrap_or_default() {
                // A child of `nn.Sequential` or `nn.ModuleList`.
                name if name.parse::<usize>().is_ok() => format!("[{name}]"),
                name => format!(".{name}"),
            },
            Step::Key(key) => {
                let has_builtin_repr = key.is_exact_instance_of::<PyString>() || key.is_exact_instance_of::<PyInt>();
                has_builtin_repr.then(|| key.repr().ok()).flatten().map_or("[…]".to_owned(), |key| format!("[{key}]"))
            }
        }
    }
}

fn is_dead_end(object: &Object<'_>) -> bool {
    object.is_none()
        || object.is_instance_of::<PyString>()
        || object.is_instance_of::<PyInt>()
        || object.is_instance_of::<PyFloat>()
        || object.is_instance_of::<PyBytes>()
        || object.is_instance_of::<PyType>()
        || object.is_instance_of::<PyModule>()
}

/// Names that Python and IPython put among the user's, and that lead to the whole heap.
fn is_the_interpreters(name: &str) -> bool {
    let is_history = name.strip_prefix('_').is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()));
    is_history || name.starts_with("__") || ["In", "Out", "_oh", "exit", "quit", "get_ipython"].contains(&name)
}
