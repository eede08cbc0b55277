//! Reads tensors through the descriptors of PyTorch's C base class, past any override of the user's.

use std::cell::RefCell;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyType;
use rustc_hash::FxHashMap;

use super::Object;
use super::members::{class_members, is_a};
use crate::native::objects::imported;

pub struct Tensors<'py> {
    pub torch: Object<'py>,
    base: Bound<'py, PyType>,
    parameter: Bound<'py, PyType>,
    plain_dispatch: Object<'py>,
    plain_classes: RefCell<FxHashMap<usize, bool>>,
    data_ptr: Object<'py>,
    storage_offset: Object<'py>,
    element_size: Object<'py>,
    numel: Object<'py>,
    grad_fn: Object<'py>,
    grad: Object<'py>,
    retains_grad: Object<'py>,
    /// Freeing a tensor lets other threads run, and they could free one that the census has taken from the collector's
    /// lists. So those that it makes are kept until it has let go of all else.
    pub unpacked: RefCell<Vec<Object<'py>>>,
    /// Keeps `__torch_function__` from being called for as long as this value lives.
    guard: Object<'py>,
}

#[derive(Default)]
pub struct Facts<'py> {
    /// Of its block.
    pub address: Option<usize>,
    /// How much of the block it uses.
    pub used: u64,
    pub is_scalar: bool,
    pub grad_fn: Option<Object<'py>>,
    /// The address and used bytes of its `.grad`, which has a graph of its own after `create_graph=True`.
    pub grad: Option<(usize, u64)>,
    pub grads_grad_fn: Option<Object<'py>>,
}

impl Facts<'_> {
    pub fn blocks(&self) -> impl Iterator<Item = usize> + use<> {
        self.address.into_iter().chain(self.grad.map(|(address, _)| address))
    }

    pub fn holds_memory(&self) -> bool {
        self.address.is_some() || self.grad_fn.is_some()
    }
}

impl<'py> Tensors<'py> {
    pub fn new(py: Python<'py>) -> PyResult<Self> {
        let module = |name| imported(py, name)?.ok_or_else(|| PyRuntimeError::new_err("torch is not imported"));
        let (torch, native) = (module("torch")?, module("torch._C")?);
        let base = native.getattr("TensorBase")?.cast_into::<PyType>()?;
        let getter = |name| base.getattr(name)?.getattr("__get__");
        let tensors = Self {
            parameter: module("torch.nn.parameter")?.getattr("Parameter")?.cast_into()?,
            plain_dispatch: torch.getattr("Tensor")?.getattr("__torch_dispatch__")?,
            plain_classes: RefCell::default(),
            unpacked: RefCell::default(),
            data_ptr: base.getattr("data_ptr")?,
            storage_offset: base.getattr("storage_offset")?,
            element_size: base.getattr("element_size")?,
            numel: base.getattr("numel")?,
            grad_fn: getter("grad_fn")?,
            grad: getter("grad")?,
            retains_grad: getter("retains_grad")?,
            guard: native.call_method0("DisableTorchFunction")?,
            base,
            torch,
        };
        tensors.guard.call_method0("__enter__")?;
        Ok(tensors)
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
        let address = number(&self.data_ptr)?.checked_sub(number(&self.storage_offset)? * element)?;
        Some((address, number(&self.numel)? as u64, element as u64))
    }

    pub fn address(&self, tensor: &Object<'py>) -> Option<usize> {
        self.block(tensor).map(|(address, ..)| address)
    }

    pub fn facts(&self, tensor: &Object<'py>) -> Facts<'py> {
        let Some((address, elements, element)) = self.block(tensor) else { return Facts::default() };
        let read = |getter: &Object<'py>, of: &Object<'py>| getter.call1((of,)).ok().filter(|value| !value.is_none());
        let grad_fn = read(&self.grad_fn, tensor);
        // For any other tensor, asking makes PyTorch print a warning.
        let may_have_grad =
            grad_fn.is_none() || read(&self.retains_grad, tensor).is_some_and(|it| it.is_truthy().unwrap_or(false));
        let grad = may_have_grad.then(|| read(&self.grad, tensor)).flatten().filter(|grad| self.is_plain(grad));
        Facts {
            address: Some(address),
            used: elements.saturating_mul(element),
            is_scalar: elements == 1,
            grad_fn,
            grads_grad_fn: grad.as_ref().and_then(|grad| read(&self.grad_fn, grad)),
            grad: grad
                .and_then(|grad| self.block(&grad))
                .map(|(address, count, each)| (address, count.saturating_mul(each))),
        }
    }

    /// The shape, and the name of the element type.
    pub fn form(&self, tensor: &Object<'py>) -> Option<(Vec<u64>, String)> {
        let read = |name| self.base.getattr(name).ok()?.call_method1("__get__", (tensor,)).ok();
        // `str` would swallow a Ctrl-C.
        Some((read("shape")?.extract().ok()?, read("dtype")?.call_method0("__reduce__").ok()?.extract().ok()?))
    }
}

impl Drop for Tensors<'_> {
    fn drop(&mut self) {
        let none = self.guard.py().None();
        let _ = self.guard.call_method1("__exit__", (&none, &none, &none));
    }
}
