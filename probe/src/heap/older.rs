//! Finds the CPU tensors that were there before the probe. Their allocator keeps no list.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyType};

use crate::autograd::tensors::Tensors;
use crate::cpython::gil::InCopy;
use crate::cpython::objects::{Object, imported, is_a};

/// The address and size of their blocks; `None` if there is no sign of any. Those that only a graph or TorchScript
/// keeps cannot be found.
pub fn cpu_blocks(copy: InCopy<'_>) -> Option<Vec<(usize, u64)>> {
    let (py, tensors) = (copy.py(), Tensors::new(copy).ok()?);
    let script_module = tensors.torch.getattr("jit").and_then(|jit| jit.getattr("ScriptModule")).ok()?;
    let script_module = script_module.cast_into::<PyType>().ok()?;
    let all = imported(py, "gc").ok()??.call_method0("get_objects").ok()?.cast_into::<PyList>().ok()?;
    let is_sign = |object: &Object| is_a(object, &script_module) || tensors.is_tensor(object) && tensors.is_cpu(object);
    let signs: Vec<_> = all.iter().filter(is_sign).collect();
    let with_gradients = signs.iter().flat_map(|tensor| tensors.gradient(tensor).into_iter().chain([tensor.clone()]));
    (!signs.is_empty()).then(|| with_gradients.filter_map(|tensor| tensors.cpu_block(&tensor)).collect())
}
