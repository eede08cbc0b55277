//! Reads what autograd has stored, where PyTorch's own getters would first change it.

use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::ptr::null;
use std::sync::OnceLock;

use pyo3::ffi;
use pyo3::prelude::*;

use super::graph_layout::{GraphLayout, NodeId};
use super::nodes::{next_nodes, sequence_of};
use crate::cpython::frames::{follow, read};
use crate::cpython::objects::Object;
use crate::os::peek::offset_of;
use crate::os::symbols::resolve;

/// Its argument is a `const Tensor&`, which points to the address of a `TensorImpl`.
type OfTensor = unsafe extern "C" fn(*const usize) -> usize;
/// A method of `TensorImpl`, or a function of one pointer.
type OfAddress = unsafe extern "C" fn(usize) -> usize;
type WrapNode = unsafe extern "C" fn(usize) -> *mut ffi::PyObject;

const LIBRARY: &str = "libtorch_python.so";
/// Nodes are held by `std::shared_ptr`, and in later versions by `c10::intrusive_ptr`. Each has its pointer's size.
const WRAP_NODE: [(&CStr, usize); 2] = [
    (c"_ZN5torch8autograd18functionToPyObjectERKSt10shared_ptrINS0_4NodeEE", 16),
    (c"_ZN5torch8autograd18functionToPyObjectERKN3c1013intrusive_ptrINS0_4NodeENS1_6detail34intrusive_target_default_null_typeIS3_EEEE", 8),
];
/// The fields that are looked for in a tensor or a storage are among this many words.
const FIRST_WORDS: usize = 12;
/// Where `AutogradMeta` has `grad_fn_`, with the new and with the old ABI's `std::string` before it.
const GRAD_FN_OFFSETS: [usize; 2] = [48, 24];

/// The `TensorImpl` of a Python tensor, which keeps it alive.
pub struct Impl<'a, 'py> {
    owner: &'a Object<'py>,
    address: usize,
}

impl<'a, 'py> Impl<'a, 'py> {
    /// `cdata` is `TensorBase._cdata.__get__`.
    pub fn of(owner: &'a Object<'py>, cdata: &Object<'py>) -> Option<Self> {
        Some(Self { owner, address: cdata.call1((owner,)).ok()?.extract().ok()? })
    }
}

pub struct Autograd {
    node_of: OfTensor,
    meta_of: OfTensor,
    grad_of: OfAddress,
    counter_of: OfTensor,
    wrap_node: WrapNode,
    /// The size of a pointer to a node.
    node_pointer: usize,
    cpu_allocator: usize,
    /// The first word of each plain `TensorImpl`.
    vtable: usize,
    /// What an undefined tensor points to.
    undefined: usize,
}

impl Autograd {
    /// Once PyTorch is imported; `None` for a build that lacks the symbols.
    pub fn get(_holds_gil: Python<'_>) -> Option<&'static Self> {
        static FOUND: OnceLock<Option<Autograd>> = OnceLock::new();
        FOUND.get_or_init(Self::find).as_ref()
    }

    fn find() -> Option<Self> {
        let node_of = resolve(LIBRARY, c"_ZN5torch8autograd4impl14grad_fn_unsafeERKN2at6TensorE")?;
        let meta_of = resolve(LIBRARY, c"_ZN5torch8autograd4impl17get_autograd_metaERKN2at10TensorBaseE")?;
        let counter_of = resolve(LIBRARY, c"_ZN5torch8autograd4impl15version_counterERKN2at6TensorE")?;
        let cpu_allocator = resolve(LIBRARY, c"_ZN3c1022GetDefaultCPUAllocatorEv")?;
        let (wrap_node, node_pointer) =
            WRAP_NODE.iter().find_map(|&(symbol, size)| Some((resolve(LIBRARY, symbol)?, size)))?;
        let grad_of = resolve(LIBRARY, c"_ZNK3c1010TensorImpl4gradEv")?;
        let vtable = resolve(LIBRARY, c"_ZTVN3c1010TensorImplE")?.addr() + 2 * size_of::<usize>();
        let undefined = resolve(LIBRARY, c"_ZN3c1019UndefinedTensorImpl10_singletonE")?.addr();
        // SAFETY: the mangled names spell out the arguments, and each function returns a pointer.
        unsafe {
            Some(Self {
                node_of: transmute::<*mut c_void, OfTensor>(node_of),
                meta_of: transmute::<*mut c_void, OfTensor>(meta_of),
                wrap_node: transmute::<*mut c_void, WrapNode>(wrap_node),
                grad_of: transmute::<*mut c_void, OfAddress>(grad_of),
                counter_of: transmute::<*mut c_void, OfTensor>(counter_of),
                cpu_allocator: transmute::<*mut c_void, extern "C" fn() -> usize>(cpu_allocator)(),
                node_pointer,
                vtable,
                undefined,
            })
        }
    }

    /// Whether `.grad` is a plain tensor that is alive. In `p.grad = None` a thread frees it, and then waits for the GIL
    /// before it clears the pointer.
    pub fn has_live_grad(&self, tensor: &Impl) -> bool {
        // SAFETY: the tensor is alive, and the function returns the address of a `Tensor`.
        let grad = unsafe { read::<usize>((self.grad_of)(tensor.address), 0) };
        // SAFETY: it points into the C heap. The count of references follows the first word.
        unsafe { read::<usize>(grad, 0) == self.vtable && read::<u32>(grad, size_of::<usize>()) > 0 }
    }

    /// The addresses of a tensor's node and of its `AutogradMeta`, and where that has the node.
    fn node_field(&self, tensor: &Impl) -> Option<(usize, usize, usize)> {
        // SAFETY: the tensor is alive. One that has a node has its metadata, which is longer than the offsets.
        unsafe {
            let node = Some((self.node_of)(&tensor.address)).filter(|&node| node != 0)?;
            let meta = (self.meta_of)(&tensor.address);
            Some((node, meta, GRAD_FN_OFFSETS.into_iter().find(|&offset| read::<usize>(meta, offset) == node)?))
        }
    }

    /// A tensor's `grad_fn` as it stands, which may be Python's `None`.
    pub fn grad_fn<'py>(&self, tensor: &Impl<'_, 'py>) -> Option<Object<'py>> {
        let py = tensor.owner.py();
        let Some((_, meta, offset)) = self.node_field(tensor) else { return Some(py.None().into_bound(py)) };
        // SAFETY: the field holds the tensor's node.
        unsafe { Bound::from_owned_ptr_or_err(py, (self.wrap_node)(meta + offset)).ok() }
    }

    /// A tensor's node and the offsets that lead to it, if reading by those gives what PyTorch's getters do.
    pub fn node(&self, tensor: &Impl) -> Option<(NodeId, GraphLayout)> {
        let ((address, meta, grad_fn), object) = (self.node_field(tensor)?, self.grad_fn(tensor)?);
        let layout = GraphLayout {
            cdata: offset_of(tensor.address, tensor.owner.as_ptr().addr(), FIRST_WORDS)?,
            meta: offset_of(meta, tensor.address, FIRST_WORDS)?,
            grad_fn,
            pointer: self.node_pointer,
        };
        let (node, next) = layout.read(address)?;
        (Some(node.sequence) == sequence_of(&object) && next.len() == next_nodes(&object).len())
            .then_some((node, layout))
    }

    /// The address of the counter that a tensor shares with its views.
    pub fn version_counter(&self, tensor: &Impl) -> usize {
        // SAFETY: the tensor is alive, and the function returns the address of a pointer.
        unsafe { read((self.counter_of)(&tensor.address), 0) }
    }

    /// Whether a `StorageImpl` has its memory from the CPU's allocator. NumPy's, mapped, shared and pinned memory is not.
    pub fn is_from_cpu_allocator(&self, storage: usize) -> bool {
        offset_of(self.cpu_allocator, storage, FIRST_WORDS).is_some()
    }

    /// What `SavedTensor.data` gives from PyTorch 2.10, for the versions before; nothing if a hook has packed it.
    /// `native` is `torch._C`.
    pub fn saved_data<'py>(&self, saved: &Object<'py>, native: &Object<'py>) -> Option<Object<'py>> {
        let class = native.getattr("_autograd").ok()?.getattr("SavedTensor").ok()?;
        saved.get_type().is(&class).then_some(())?;
        // SAFETY: a pybind11 object points to its value straight after its header, and in all those versions a
        // `SavedVariable` begins with its tensor. The capsule is used up while the node keeps that alive.
        let capsule = unsafe {
            let variable = follow(saved.as_ptr().expose_provenance(), size_of::<ffi::PyObject>())?;
            let inner = follow(variable, 0).filter(|&inner| inner != self.undefined)?;
            let capsule = ffi::PyCapsule_New(std::ptr::with_exposed_provenance_mut(inner), null(), None);
            Bound::from_owned_ptr_or_err(saved.py(), capsule).ok()?
        };
        native.call_method1("_wrap_tensor_impl", (capsule,)).ok()
    }
}
