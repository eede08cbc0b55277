//! Reads tensors through the descriptors of PyTorch's C base class, past any override of the user's.
//!
//! Not every getter only reads, and a copy of the process must see what the program has. `grad_fn` and `is_leaf` rebuild
//! the node of a view whose base has changed, as does unpacking a saved view; `data_ptr` copies a lazy clone; and `grad`
//! warns for most tensors that are no leaves.

use std::cell::RefCell;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
use rustc_hash::FxHashMap;

use super::graph_layout::{GraphLayout, NodeId};
use super::internals::{Autograd, Impl};
use crate::cpython::gil::InCopy;
use crate::cpython::members::class_members;
use crate::cpython::objects::{Object, imported, is_a};

pub struct Tensors<'py> {
    pub torch: Object<'py>,
    native: Object<'py>,
    autograd: Option<&'static Autograd>,
    base: Bound<'py, PyType>,
    parameter: Bound<'py, PyType>,
    plain_dispatch: Object<'py>,
    plain_classes: RefCell<FxHashMap<usize, bool>>,
    /// From PyTorch 2.3, which has lazy clones.
    data_address: Option<Object<'py>>,
    /// The name of a `SavedTensor`'s `data`, which it has from PyTorch 2.10.
    saved_data: Option<Bound<'py, PyString>>,
    data_ptr: Object<'py>,
    storage_offset: Object<'py>,
    element_size: Object<'py>,
    numel: Object<'py>,
    grad_fn: Object<'py>,
    view_base: Object<'py>,
    cdata: Object<'py>,
    grad: Object<'py>,
    retains_grad: Object<'py>,
}

#[derive(Default)]
pub struct TensorInfo<'py> {
    /// Of its block.
    pub address: Option<usize>,
    /// How much of the block it uses.
    pub used: u64,
    pub is_scalar: bool,
    /// Its own, or else that of the tensor that it is a view of.
    pub grad_fn: Option<Object<'py>>,
    /// The address and used bytes of its `.grad`.
    pub grad: Option<(usize, u64)>,
    /// The other graphs that it keeps: its base's, and after `create_graph=True` that of its `.grad`.
    pub other_graphs: Vec<Object<'py>>,
}

impl TensorInfo<'_> {
    pub fn blocks(&self) -> impl Iterator<Item = usize> + use<> {
        self.address.into_iter().chain(self.grad.map(|(address, _)| address))
    }

    pub fn holds_memory(&self) -> bool {
        self.address.is_some() || self.grad_fn.is_some()
    }
}

impl<'py> Tensors<'py> {
    /// From here on, `__torch_function__` is not called.
    pub fn new(copy: InCopy<'py>) -> PyResult<Self> {
        let py = copy.py();
        let module = |name| imported(py, name)?.ok_or_else(|| PyRuntimeError::new_err("torch is not imported"));
        let (torch, native) = (module("torch")?, module("torch._C")?);
        let base = native.getattr("TensorBase")?.cast_into::<PyType>()?;
        let getter = |name| base.getattr(name)?.getattr("__get__");
        let has_saved_data = native.getattr("_autograd")?.getattr("SavedTensor")?.hasattr("data")?;
        let guard = native.call_method0("DisableTorchFunction")?;
        guard.call_method0("__enter__")?;
        std::mem::forget(guard);
        Ok(Self {
            parameter: module("torch.nn.parameter")?.getattr("Parameter")?.cast_into()?,
            plain_dispatch: torch.getattr("Tensor")?.getattr("__torch_dispatch__")?,
            plain_classes: RefCell::default(),
            autograd: Autograd::get(py),
            data_address: native.getattr_opt("_data_address")?,
            saved_data: has_saved_data.then(|| PyString::intern(py, "data")),
            data_ptr: base.getattr("data_ptr")?,
            storage_offset: base.getattr("storage_offset")?,
            element_size: base.getattr("element_size")?,
            numel: base.getattr("numel")?,
            grad_fn: getter("grad_fn")?,
            view_base: getter("_base")?,
            cdata: getter("_cdata")?,
            grad: getter("grad")?,
            retains_grad: getter("retains_grad")?,
            base,
            torch,
            native,
        })
    }

    pub fn is_tensor(&self, object: &Object<'py>) -> bool {
        is_a(object, &self.base)
    }

    pub fn is_parameter(&self, object: &Object<'py>) -> bool {
        is_a(object, &self.parameter)
    }

    /// Whether it is a tensor that answers questions without running Python code, as fake tensors do.
    fn is_plain(&self, object: &Object<'py>) -> bool {
        *self.plain_classes.borrow_mut().entry(object.get_type_ptr().addr()).or_insert_with(|| {
            let members = if self.is_tensor(object) { class_members(&object.get_type()).ok() } else { None };
            let dispatch = members.into_iter().flatten().find(|(name, _)| name == "__torch_dispatch__");
            dispatch.is_some_and(|(_, found)| found.is(&self.plain_dispatch))
        })
    }

    /// The address of the tensor's block, its number of elements, and the size of each.
    fn block(&self, tensor: &Object<'py>) -> Option<(usize, u64, u64)> {
        let number = |method: &Object<'py>| method.call1((tensor,)).ok()?.extract::<usize>().ok();
        let element = self.is_plain(tensor).then(|| number(&self.element_size))??;
        let address = match &self.data_address {
            Some(data_address) => number(data_address)?,
            None => number(&self.data_ptr)?.checked_sub(number(&self.storage_offset)? * element)?,
        };
        Some((address, number(&self.numel)? as u64, element as u64))
    }

    pub fn address(&self, tensor: &Object<'py>) -> Option<usize> {
        self.block(tensor).map(|(address, ..)| address)
    }

    /// The address of the block behind a `SavedTensor`. Unpacking it could run a hook, or repeat a forward pass.
    pub fn saved_address(&self, saved: &Object<'py>) -> Option<usize> {
        let data = match &self.saved_data {
            Some(name) => saved.getattr(name).ok(),
            None => self.autograd?.saved_data(saved, &self.native),
        };
        self.address(&data?)
    }

    /// The tensor's own node, which is Python's `None` for a leaf, and that of its base.
    fn nodes(&self, tensor: &Object<'py>) -> [Option<Object<'py>>; 2] {
        match read(&self.view_base, tensor) {
            None => [self.grad_fn.call1((tensor,)).ok(), None],
            // A base is never a view itself.
            Some(base) => {
                [self.autograd.and_then(|it| it.grad_fn(&Impl::of(tensor, &self.cdata)?)), read(&self.grad_fn, &base)]
            }
        }
    }

    fn grad(&self, tensor: &Object<'py>) -> Option<Object<'py>> {
        let is_live = |it: &Autograd| Impl::of(tensor, &self.cdata).is_some_and(|inner| it.has_live_grad(&inner));
        self.autograd.is_none_or(is_live).then(|| read(&self.grad, tensor))?
    }

    /// The `.grad` of a leaf.
    pub fn gradient(&self, tensor: &Object<'py>) -> Option<Object<'py>> {
        let is_leaf = self.is_plain(tensor) && self.nodes(tensor)[0].as_ref().is_some_and(|own| own.is_none());
        is_leaf.then(|| self.grad(tensor))?
    }

    pub fn facts(&self, tensor: &Object<'py>) -> TensorInfo<'py> {
        let Some((address, elements, element)) = self.block(tensor) else { return TensorInfo::default() };
        let nodes = self.nodes(tensor);
        let may_have_grad = nodes[0].as_ref().is_some_and(|own| own.is_none())
            || read(&self.retains_grad, tensor).is_some_and(|it| it.is_truthy().unwrap_or(false));
        let grad = may_have_grad.then(|| self.grad(tensor)).flatten().filter(|grad| self.is_plain(grad));
        let present = |nodes: [Option<Object<'py>>; 2]| nodes.into_iter().flatten().filter(|node| !node.is_none());
        let mut nodes = present(nodes);
        TensorInfo {
            address: Some(address),
            used: elements.saturating_mul(element),
            is_scalar: elements == 1,
            grad_fn: nodes.next(),
            other_graphs: nodes.chain(grad.iter().flat_map(|grad| present(self.nodes(grad)))).collect(),
            grad: grad
                .and_then(|grad| self.block(&grad))
                .map(|(address, count, each)| (address, count.saturating_mul(each))),
        }
    }

    /// The node of a tensor, or else of its base.
    pub fn node(&self, tensor: &Object<'py>) -> Option<(NodeId, GraphLayout)> {
        let of = |tensor: &Object<'py>| self.autograd?.node(&Impl::of(tensor, &self.cdata)?);
        of(tensor).or_else(|| of(&read(&self.view_base, tensor)?))
    }

    pub fn is_cpu(&self, tensor: &Object<'py>) -> bool {
        self.property(tensor, "is_cpu").is_some_and(|it| it.is_truthy().unwrap_or(false))
    }

    /// The address and size of its block, if the hooks will see that being freed.
    pub fn cpu_block(&self, tensor: &Object<'py>) -> Option<(usize, u64)> {
        let (address, storage) = (self.address(tensor)?, self.base.call_method1("untyped_storage", (tensor,)).ok()?);
        let size = storage.call_method0("nbytes").ok()?.extract().ok().filter(|&size| size > 0)?;
        self.autograd?.is_from_cpu_allocator(storage.getattr("_cdata").ok()?.extract().ok()?).then_some((address, size))
    }

    fn property(&self, tensor: &Object<'py>, name: &str) -> Option<Object<'py>> {
        self.base.getattr(name).ok()?.call_method1("__get__", (tensor,)).ok()
    }

    pub fn version_counter(&self, tensor: &Object<'py>) -> Option<usize> {
        Some(self.autograd?.version_counter(&Impl::of(tensor, &self.cdata)?))
    }

    /// It rises with each write in place.
    pub fn version(&self, tensor: &Object<'py>) -> Option<u64> {
        self.property(tensor, "_version")?.extract().ok()
    }

    /// The shape, and the name of the element type.
    pub fn form(&self, tensor: &Object<'py>) -> Option<(Vec<u64>, String)> {
        let read = |name| self.property(tensor, name);
        Some((read("shape")?.extract().ok()?, read("dtype")?.call_method0("__reduce__").ok()?.extract().ok()?))
    }
}

fn read<'py>(getter: &Object<'py>, of: &Object<'py>) -> Option<Object<'py>> {
    getter.call1((of,)).ok().filter(|value| !value.is_none())
}
