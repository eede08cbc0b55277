//! Follows tensors through their autograd graphs to the blocks saved for `backward()`.

use std::rc::Rc;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};
use rustc_hash::{FxHashMap, FxHashSet};
use vramlens_ledger::Reached;
use vramlens_protocol::host::now;

use super::tensors::{Tensors, class_members};

type Object<'py> = Bound<'py, PyAny>;

struct Node<'py> {
    /// Kept so that its address stays its own.
    _object: Object<'py>,
    blocks: Vec<usize>,
    next: Vec<Object<'py>>,
}

pub struct Graphs<'a, 'py> {
    tensors: &'a Tensors<'py>,
    nodes: FxHashMap<usize, Node<'py>>,
    /// For each class of node, its attributes that hold tensors.
    saved_names: FxHashMap<usize, Rc<[Bound<'py, PyString>]>>,
    plain_classes: FxHashMap<usize, bool>,
    /// Whether saved tensors can be read without unpacking them, as from PyTorch 2.10.
    has_raw_data: bool,
    /// The classes of node whose unpacking failed under the current holder. Each failure costs a millisecond.
    unreadable: FxHashSet<usize>,
    deadline: u64,
}

impl<'a, 'py> Graphs<'a, 'py> {
    pub fn new(tensors: &'a Tensors<'py>, deadline: u64) -> Self {
        let raw_data = ["_C", "_autograd", "SavedTensor", "data"]
            .iter()
            .try_fold(tensors.torch.clone(), |on, name| on.getattr(*name));
        let (nodes, saved_names, plain_classes, unreadable) = Default::default();
        Self { tensors, nodes, saved_names, plain_classes, has_raw_data: raw_data.is_ok(), unreadable, deadline }
    }

    /// All the blocks that these tensors keep alive, and whether any has a graph; `None` once the time is up.
    pub fn reach(&mut self, held: &[Object<'py>]) -> Option<(Reached, bool)> {
        self.unreadable.clear();
        let mut reached = Reached::default();
        let mut pending = Vec::new();
        for tensor in held {
            self.in_time()?;
            if let Some((address, used)) = self.block(tensor) {
                let total = reached.entry(address).or_default();
                *total = total.saturating_add(used);
                pending.extend(self.tensors.grad_fn(tensor));
            }
        }
        let has_graph = !pending.is_empty();
        let barrier = if self.has_raw_data || !has_graph { None } else { CallBarrier::raise(self.tensors.torch.py()) };
        let mut visited = FxHashSet::default();
        while let Some(object) = pending.pop() {
            let id = object.as_ptr().addr();
            if !visited.insert(id) {
                continue;
            }
            if !self.nodes.contains_key(&id) {
                self.in_time()?;
                let node = self.read(object, barrier.as_ref());
                self.nodes.insert(id, node);
            }
            for &address in &self.nodes[&id].blocks {
                reached.entry(address).or_default();
            }
            pending.extend(self.nodes[&id].next.iter().cloned());
        }
        Some((reached, has_graph))
    }

    fn in_time(&self) -> Option<()> {
        (now() < self.deadline).then_some(())
    }

    fn block(&mut self, object: &Object<'py>) -> Option<(usize, u64)> {
        let is_plain = || self.tensors.is_tensor(object) && !self.tensors.dispatches_to_python(&object.get_type());
        let is_plain = *self.plain_classes.entry(object.get_type_ptr().addr()).or_insert_with(is_plain);
        is_plain.then(|| self.tensors.block(object))?
    }

    fn read(&mut self, object: Object<'py>, barrier: Option<&CallBarrier<'py>>) -> Node<'py> {
        let (mut blocks, class) = (Vec::new(), object.get_type_ptr().addr());
        for name in self.saved_names(&object.get_type()).iter() {
            let is_leaf = name == "variable";
            if !is_leaf && !self.has_raw_data && (barrier.is_none() || self.unreadable.contains(&class)) {
                continue;
            }
            let Ok(value) = object.getattr(name) else {
                self.unreadable.insert(class);
                // Python removes a profile function that has raised.
                barrier.into_iter().for_each(CallBarrier::renew);
                continue;
            };
            for saved in value.cast::<PyTuple>().map_or_else(|_| vec![value.clone()], |all| all.iter().collect()) {
                let tensor = if self.has_raw_data && !is_leaf { saved.getattr("data").ok() } else { Some(saved) };
                let grad = tensor
                    .as_ref()
                    .filter(|leaf| is_leaf && self.block(leaf).is_some())
                    .and_then(|leaf| self.tensors.grad(leaf));
                blocks.extend(
                    [tensor, grad].iter().flatten().filter_map(|tensor| self.block(tensor)).map(|(address, _)| address),
                );
            }
        }
        let edges = object.getattr("next_functions").and_then(|edges| edges.extract::<Vec<(Object, Object)>>());
        let next = edges.unwrap_or_default().into_iter().map(|(node, _)| node).filter(|node| !node.is_none()).collect();
        Node { _object: object, blocks, next }
    }

    fn saved_names(&mut self, class: &Bound<'py, PyType>) -> Rc<[Bound<'py, PyString>]> {
        let has_raw_data = self.has_raw_data;
        let readable = |name: String| match name.strip_prefix("_raw_saved_") {
            None => (name == "variable").then_some(name),
            Some(_) if has_raw_data => Some(name),
            Some("tensors") if class.hasattr("saved_tensors").unwrap_or(false) => Some("saved_tensors".to_owned()),
            Some(saved) => Some(format!("_saved_{saved}")),
        };
        let names = || {
            let members = class_members(class).unwrap_or_default().into_iter();
            members.filter_map(|(name, _)| readable(name)).map(|name| PyString::new(class.py(), &name)).collect()
        };
        self.saved_names.entry(class.as_ptr().addr()).or_insert_with(names).clone()
    }
}

/// Makes every call of a Python function fail before its first line.
///
/// Older PyTorch shows a saved tensor only by unpacking it, which would run the user's unpack hook or repeat a
/// checkpointed forward pass.
struct CallBarrier<'py>(Object<'py>);

#[pyfunction]
#[pyo3(signature = (*_args))]
fn refuse_call(_args: &Bound<'_, PyTuple>) -> PyResult<()> {
    Err(PyRuntimeError::new_err("vramlens runs no Python code during a census"))
}

impl<'py> CallBarrier<'py> {
    /// `None` if a profiler or debugger has the hooks that it needs.
    fn raise(py: Python<'py>) -> Option<Self> {
        let sys = py.import("sys").ok()?.into_any();
        let is_free = |getter| sys.call_method0(getter).is_ok_and(|function| function.is_none());
        let barrier = (is_free("getprofile") && is_free("gettrace")).then(|| Self(sys))?;
        barrier.renew();
        let holds = py.eval(c"None", Some(&pyo3::types::PyDict::new(py)), None).is_err();
        barrier.renew();
        holds.then_some(barrier)
    }

    fn renew(&self) {
        let _ =
            wrap_pyfunction!(refuse_call, self.0.py()).and_then(|refuse| self.0.call_method1("setprofile", (refuse,)));
    }
}

impl Drop for CallBarrier<'_> {
    fn drop(&mut self) {
        let _ = self.0.call_method1("setprofile", (self.0.py().None(),));
    }
}
