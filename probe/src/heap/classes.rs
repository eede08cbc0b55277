//! Sorts objects by how the snapshot treats them, from their types alone.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};
use rustc_hash::FxHashMap;
use vramlens_protocol::heap::Edge;

use crate::cpython::gil::InCopy;
use crate::cpython::objects::{Object, can_refer, imported, instance_dict, is_a};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// Refers to nothing.
    Leaf,
    Tensor,
    Parameter,
    Dict,
    /// A list or deque.
    List,
    /// A tuple or set.
    Group,
    Function,
    /// A bound method or a partial.
    Bound,
    Cell,
    Frame,
    Traceback,
    Generator,
    Type,
    Module,
    Cache,
    Optimizer,
    Scheduler,
    KeyValueCache,
    /// A queue or a future.
    Handover,
    /// `itertools.cycle`.
    Repeater,
    Metric,
    Model,
    /// NumPy's, which may sit on a tensor.
    Array,
    /// IPython's, which leads to everything.
    Shell,
    Other,
}

/// A subclass comes before its base.
const KNOWN: &[(&str, &str, Class)] = &[
    ("torch.nn.parameter", "Parameter", Class::Parameter),
    ("torch._C", "TensorBase", Class::Tensor),
    ("builtins", "dict", Class::Dict),
    ("builtins", "list", Class::List),
    ("collections", "deque", Class::List),
    ("builtins", "tuple", Class::Group),
    ("builtins", "set", Class::Group),
    ("types", "FunctionType", Class::Function),
    ("types", "MethodType", Class::Bound),
    ("functools", "partial", Class::Bound),
    ("types", "CellType", Class::Cell),
    ("types", "FrameType", Class::Frame),
    ("types", "TracebackType", Class::Traceback),
    ("types", "GeneratorType", Class::Generator),
    ("types", "CoroutineType", Class::Generator),
    ("types", "CodeType", Class::Leaf),
    ("builtins", "type", Class::Type),
    ("types", "ModuleType", Class::Module),
    ("functools", "_lru_cache_wrapper", Class::Cache),
    ("torch.optim.optimizer", "Optimizer", Class::Optimizer),
    ("torch.optim.lr_scheduler", "LRScheduler", Class::Scheduler),
    ("torch.optim.lr_scheduler", "ReduceLROnPlateau", Class::Scheduler),
    ("transformers.cache_utils", "Cache", Class::KeyValueCache),
    ("itertools", "cycle", Class::Repeater),
    ("queue", "Queue", Class::Handover),
    ("_queue", "SimpleQueue", Class::Handover),
    ("asyncio.queues", "Queue", Class::Handover),
    ("_asyncio", "Future", Class::Handover),
    ("concurrent.futures._base", "Future", Class::Handover),
    ("torchmetrics.metric", "Metric", Class::Metric),
    ("torch.nn.modules.module", "Module", Class::Model),
    ("numpy", "ndarray", Class::Array),
    ("IPython.core.interactiveshell", "InteractiveShell", Class::Shell),
];

impl Class {
    pub fn is_tensor(self) -> bool {
        matches!(self, Class::Tensor | Class::Parameter)
    }

    pub fn is_container(self) -> bool {
        matches!(self, Class::Dict | Class::List | Class::Group | Class::Cache)
    }

    /// Whether it is an instance with attributes.
    pub fn is_instance(self) -> bool {
        matches!(
            self,
            Class::Optimizer
                | Class::Scheduler
                | Class::KeyValueCache
                | Class::Handover
                | Class::Metric
                | Class::Model
                | Class::Other
        )
    }

    pub fn edge(self) -> Option<Edge> {
        Some(match self {
            Class::Function | Class::Bound => Edge::Closure,
            Class::Generator => Edge::Generator,
            Class::Frame | Class::Traceback => Edge::Traceback,
            Class::Cache => Edge::Cache,
            Class::Optimizer => Edge::Optimizer,
            Class::Scheduler => Edge::Scheduler,
            Class::KeyValueCache => Edge::KeyValueCache,
            Class::Handover => Edge::Handover,
            Class::Repeater => Edge::Repeater,
            Class::Metric => Edge::Metric,
            Class::Model => Edge::Model,
            _ => return None,
        })
    }
}

pub struct Classes<'py> {
    known: Vec<(Bound<'py, PyType>, Class)>,
    by_type: FxHashMap<usize, Class>,
}

impl<'py> Classes<'py> {
    pub fn new(copy: InCopy<'py>) -> Self {
        let find = |module, name| {
            let module = imported(copy.py(), module).ok()??;
            instance_dict(&module)?.get_item(name).ok()??.cast_into::<PyType>().ok()
        };
        let known = KNOWN.iter().filter_map(|&(module, name, class)| Some((find(module, name)?, class))).collect();
        Self { known, by_type: FxHashMap::default() }
    }

    pub fn of(&mut self, object: &Object<'py>) -> Class {
        *self.by_type.entry(object.get_type_ptr().addr()).or_insert_with(|| {
            let known = self.known.iter().find(|(base, _)| is_a(object, base));
            known.map_or(if can_refer(object) { Class::Other } else { Class::Leaf }, |(_, class)| *class)
        })
    }

    /// An attribute that C code keeps, read through the known base class so that no override runs.
    pub fn native_attribute(&self, object: &Object<'py>, name: &str) -> Option<Object<'py>> {
        let (base, _) = self.known.iter().find(|(base, _)| is_a(object, base))?;
        base.getattr(name).ok()?.call_method1("__get__", (object,)).ok()
    }

    /// How many entries a container has, read through its built-in base.
    pub fn length(&self, object: &Object<'py>) -> Option<usize> {
        if let Ok(dict) = object.cast::<PyDict>() {
            return Some(dict.len());
        }
        let (base, _) = self.known.iter().find(|(base, _)| is_a(object, base))?;
        base.call_method1("__len__", (object,)).ok()?.extract().ok()
    }

    /// Where an entry is in a list, deque, tuple or set.
    pub fn position(&self, container: &Object<'py>, entry: &Object<'py>) -> Option<usize> {
        let (base, _) = self.known.iter().find(|(base, _)| is_a(container, base))?;
        let entries = base.call_method1("__iter__", (container,)).ok()?.try_iter().ok()?;
        entries.map_while(Result::ok).position(|found| found.is(entry))
    }
}
