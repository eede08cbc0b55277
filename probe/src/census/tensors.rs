//! Reads tensors through the descriptors of PyTorch's C base class, past any override of the user's.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::torch::imported;

type Object<'py> = Bound<'py, PyAny>;

pub struct Tensors<'py> {
    pub torch: Object<'py>,
    base: Bound<'py, PyType>,
    plain_dispatch: Object<'py>,
    data_ptr: Object<'py>,
    storage_offset: Object<'py>,
    element_size: Object<'py>,
    numel: Object<'py>,
    grad_fn: Object<'py>,
    grad: Object<'py>,
    /// Keeps `__torch_function__` from being called for as long as this value lives.
    guard: Object<'py>,
}

/// Unlike `isinstance`, this calls no `__instancecheck__` and reads no `__class__`.
pub fn is_a(object: &Object<'_>, class: &Bound<'_, PyType>) -> bool {
    // SAFETY: both are live type objects.
    unsafe { pyo3::ffi::PyType_IsSubtype(object.get_type_ptr(), class.as_type_ptr()) != 0 }
}

/// The namespaces of a class and its bases, read past its metaclass.
pub fn class_members<'py>(class: &Bound<'py, PyType>) -> PyResult<Vec<(String, Object<'py>)>> {
    let of_type = class.py().get_type::<PyType>().getattr("__dict__")?;
    let get = |name: &str, class: &Object<'py>| of_type.get_item(name)?.call_method1("__get__", (class,));
    let mut members = Vec::new();
    for base in get("__mro__", class)?.try_iter()? {
        let items = get("__dict__", &base?)?.call_method0("items")?;
        members.extend(items.try_iter()?.filter_map(|item| item.ok()?.extract::<(String, Object)>().ok()));
    }
    Ok(members)
}

impl<'py> Tensors<'py> {
    pub fn new(py: Python<'py>) -> PyResult<Self> {
        let torch = imported(py, "torch")?.ok_or_else(|| PyRuntimeError::new_err("torch is not imported"))?;
        let native = torch.getattr("_C")?;
        let base = native.getattr("TensorBase")?.cast_into::<PyType>()?;
        let tensors = Self {
            plain_dispatch: torch.getattr("Tensor")?.getattr("__torch_dispatch__")?,
            data_ptr: base.getattr("data_ptr")?,
            storage_offset: base.getattr("storage_offset")?,
            element_size: base.getattr("element_size")?,
            numel: base.getattr("numel")?,
            grad_fn: base.getattr("grad_fn")?.getattr("__get__")?,
            grad: base.getattr("grad")?.getattr("__get__")?,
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

    /// Whether tensors of this class answer questions by running Python code, as fake tensors do.
    pub fn dispatches_to_python(&self, class: &Bound<'py, PyType>) -> bool {
        let members = class_members(class).unwrap_or_default();
        !members
            .iter()
            .find(|(name, _)| name == "__torch_dispatch__")
            .is_some_and(|(_, found)| found.is(&self.plain_dispatch))
    }

    /// The address of the tensor's block, and how much of it the tensor uses.
    pub fn block(&self, tensor: &Object<'py>) -> Option<(usize, u64)> {
        let number = |method: &Object<'py>| method.call1((tensor,)).ok()?.extract::<usize>().ok();
        let element = number(&self.element_size)?;
        let address = number(&self.data_ptr)?.checked_sub(number(&self.storage_offset)? * element)?;
        Some((address, number(&self.numel)?.saturating_mul(element) as u64))
    }

    /// Of a leaf only: for any other tensor PyTorch prints a warning.
    pub fn grad(&self, leaf: &Object<'py>) -> Option<Object<'py>> {
        self.grad.call1((leaf,)).ok()
    }

    pub fn grad_fn(&self, tensor: &Object<'py>) -> Option<Object<'py>> {
        self.grad_fn.call1((tensor,)).ok().filter(|node| !node.is_none())
    }
}

impl Drop for Tensors<'_> {
    fn drop(&mut self) {
        let none = self.guard.py().None();
        let _ = self.guard.call_method1("__exit__", (&none, &none, &none));
    }
}
