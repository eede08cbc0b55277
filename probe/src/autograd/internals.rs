//! Reads what autograd has stored, where PyTorch's own getters would first change it.

use std::ffi::{CStr, c_void};
use std::mem::transmute;
use std::ptr::null;
use std::sync::OnceLock;

use pyo3::ffi;
use pyo3::prelude::*;

use crate::cpython::frames::{follow, read};
use crate::cpython::objects::Object;
use crate::os::symbols::resolve;

/// Its argument is a `const Tensor&`, which points to the address of a `TensorImpl`.
type OfTensor = unsafe extern "C" fn(*const usize) -> usize;
/// A method of `TensorImpl`, or a function of one pointer.
type OfAddress = unsafe extern "C" fn(usize) -> usize;
type WrapNode = unsafe extern "C" fn(usize) -> *mut ffi::PyObject;

const LIBRARY: &str = "libtorch_python.so";
/// Nodes are held by `std::shared_ptr`, and in later versions by `c10::intrusive_ptr`.
const WRAP_NODE: [&CStr; 2] = [
    c"_ZN5torch8autograd18functionToPyObjectERKSt10shared_ptrINS0_4NodeEE",
    c"_ZN5torch8autograd18functionToPyObjectERKN3c1013intrusive_ptrINS0_4NodeENS1_6detail34intrusive_target_default_null_typeIS3_EEEE",
];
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
    wrap_node: WrapNode,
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
        let wrap_node = WRAP_NODE.iter().find_map(|symbol| resolve(LIBRARY, symbol))?;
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

    /// A tensor's `grad_fn` as it stands, which may be Python's `None`.
    pub fn grad_fn<'py>(&self, tensor: &Impl<'_, 'py>) -> Option<Object<'py>> {
        let (py, inner) = (tensor.owner.py(), tensor.address);
        // SAFETY: the tensor is alive. One that has a node has its metadata, which is longer than the
        // offsets. The field is used only if it holds that node.
        unsafe {
            let node = (self.node_of)(&inner);
            if node == 0 {
                return Some(py.None().into_bound(py));
            }
            let meta = (self.meta_of)(&inner);
            let offset = GRAD_FN_OFFSETS.into_iter().find(|&offset| read::<usize>(meta, offset) == node)?;
            Bound::from_owned_ptr_or_err(py, (self.wrap_node)(meta + offset)).ok()
        }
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
