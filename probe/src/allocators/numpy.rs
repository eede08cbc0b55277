//! Counts CPU tensors whose memory is NumPy's, as after `torch.from_numpy`.
//!
//! The tensors that share one array's memory are one block, of the first one's size, until the last of them goes. So
//! slices of a data set are no growth, and a batch does not count as the whole set.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use pyo3::ffi::{self, PyObject};

use super::hooks::{AllocatorEvents, record_cpu};
use crate::os::symbols::redirect;

// On x86-64 the first argument is where the result goes.
type FromNumpy = unsafe extern "C-unwind" fn(usize, *mut PyObject, bool) -> usize;
type MakePointer = unsafe extern "C-unwind" fn(*mut DataPointer, *mut c_void, usize, usize) -> *mut DataPointer;
type Deleter = unsafe extern "C-unwind" fn(*mut c_void);

static FROM_NUMPY: AtomicUsize = AtomicUsize::new(0);
static MAKE_POINTER: AtomicUsize = AtomicUsize::new(0);

/// The deleter is taken by value, and before PyTorch 2.3 by reference. Either way its address is passed.
const MAKE_POINTER_NAMES: [&CStr; 2] = [
    c"_ZN3c1029InefficientStdFunctionContext11makeDataPtrEPvSt8functionIFvS1_EENS_6DeviceE",
    c"_ZN3c1029InefficientStdFunctionContext11makeDataPtrEPvRKSt8functionIFvS1_EENS_6DeviceE",
];
const OWNS_DATA: c_int = 4;

/// The start of `c10::DataPtr`, with libstdc++'s `unique_ptr`.
#[repr(C)]
struct DataPointer {
    data: *mut c_void,
    deleter: Deleter,
    context: *mut c_void,
}

/// The start of `PyArrayObject`, in NumPy 1 and 2.
#[repr(C)]
struct Array {
    header: PyObject,
    data: *mut c_void,
    rank: c_int,
    sizes: *const isize,
    strides: *const isize,
    base: *mut PyObject,
    dtype: *mut PyObject,
    flags: c_int,
}

/// Reports its free as it is dropped.
struct Block(usize, fn(*mut c_void, usize));

impl Drop for Block {
    fn drop(&mut self) {
        self.1(std::ptr::without_provenance_mut(self.0), 0);
    }
}

/// What stands in for a storage's own deleter and context.
struct Context {
    block: Arc<Block>,
    deleter: Deleter,
    context: *mut c_void,
}

/// A block's address, which outlasts it.
type Entry = (usize, Weak<Block>);

/// By the object that owns the memory, and how many there were after the dead were last removed. It is only tried, since
/// a forked child may have inherited it held; the GIL keeps threads apart.
static BLOCKS: Mutex<(BTreeMap<usize, Entry>, usize)> = Mutex::new((BTreeMap::new(), 0));

thread_local! {
    /// What `tensor_from_numpy` was given, while it runs.
    static GIVEN: Cell<*mut PyObject> = const { Cell::new(std::ptr::null_mut()) };
}

/// Where a function is not found, these tensors are not counted.
pub fn hook<E: AllocatorEvents>() {
    if !cfg!(target_arch = "x86_64") {
        return;
    }
    let (hook, from) =
        (make_pointer::<E> as MakePointer as *const (), c"_ZN5torch5utils17tensor_from_numpyEP7_objectb");
    // SAFETY: the mangled names spell out these signatures.
    unsafe {
        if MAKE_POINTER_NAMES.iter().any(|name| redirect("libtorch_cpu.so", name, hook, &MAKE_POINTER).is_ok()) {
            _ = redirect("libtorch_python.so", from, from_numpy as FromNumpy as *const (), &FROM_NUMPY);
        }
    }
}

/// Of all these blocks, and of some that have been freed.
pub fn addresses() -> BTreeSet<usize> {
    BLOCKS.try_lock().iter().flat_map(|blocks| blocks.0.values().map(|&(address, _)| address)).collect()
}

unsafe extern "C-unwind" fn from_numpy(result: usize, object: *mut PyObject, warns: bool) -> usize {
    /// Also dropped as the original's exception passes.
    struct Converting;
    impl Drop for Converting {
        fn drop(&mut self) {
            GIVEN.set(std::ptr::null_mut());
        }
    }
    GIVEN.set(object);
    let _converting = Converting;
    // SAFETY: the original was stored before the slot was repointed, and gets its own arguments.
    unsafe { transmute::<usize, FromNumpy>(FROM_NUMPY.load(Ordering::Acquire))(result, object, warns) }
}

unsafe extern "C-unwind" fn make_pointer<E: AllocatorEvents>(
    result: *mut DataPointer,
    data: *mut c_void,
    deleter: usize,
    device: usize,
) -> *mut DataPointer {
    // SAFETY: as for `from_numpy`. PyTorch gets here only once it has seen that the object is an array, and holds the
    // GIL. The result is a `DataPtr` that nothing has seen yet.
    unsafe {
        let made = transmute::<usize, MakePointer>(MAKE_POINTER.load(Ordering::Acquire))(result, data, deleter, device);
        let given = GIVEN.replace(std::ptr::null_mut()).cast::<Array>().as_ref();
        if let Some(array) = given.filter(|array| array.data == data && (*result).data == data)
            && let Some(block) = block_of::<E>(array)
        {
            let context = Box::new(Context { block, deleter: (*result).deleter, context: (*result).context });
            ((*result).deleter, (*result).context) = (delete, Box::into_raw(context).cast());
        }
        made
    }
}

unsafe extern "C-unwind" fn delete(context: *mut c_void) {
    // SAFETY: it is the box from `make_pointer`, and a storage is deleted once.
    unsafe {
        let Context { block, deleter, context } = *Box::from_raw(context.cast::<Context>());
        // Before the free, after which another thread may be given the address.
        drop(block);
        deleter(context);
    }
}

fn block_of<E: AllocatorEvents>(array: &Array) -> Option<Arc<Block>> {
    let (owner, bytes) = (owner(array)?, extent(array)?);
    let (blocks, purged_at) = &mut *BLOCKS.try_lock().ok()?;
    if let Some(known) = blocks.get(&owner).and_then(|(_, block)| block.upgrade()) {
        return Some(known);
    }
    if blocks.len() > 2 * *purged_at + 64 {
        blocks.retain(|_, (_, block)| block.strong_count() > 0);
        *purged_at = blocks.len();
    }
    record_cpu::<E>(array.data, bytes);
    let block = Arc::new(Block(array.data.addr(), record_cpu::<E>));
    blocks.insert(owner, (block.0, Arc::downgrade(&block)));
    Some(block)
}

/// `None` for the memory of a mapped file, which need not be in RAM, and for a tensor's, which is counted already.
fn owner(mut array: &Array) -> Option<usize> {
    // SAFETY: the GIL is held, and each array keeps its base and its class alive.
    unsafe {
        let mut ancestors = std::iter::successors(Some(array.header.ob_type), |&class| {
            Some(ffi::PyType_GetSlot(class, ffi::Py_tp_base).cast::<ffi::PyTypeObject>()).filter(|it| !it.is_null())
        });
        let is_root = |class| ffi::PyType_GetSlot(class, ffi::Py_tp_base) == (&raw mut ffi::PyBaseObject_Type).cast();
        let ndarray = ancestors.find(|&class| is_root(class))?;
        while array.flags & OWNS_DATA == 0 {
            let base = Some(array.base).filter(|base| !base.is_null())?;
            if ffi::PyBytes_Check(base) != 0 || ffi::PyByteArray_Check(base) != 0 {
                return Some(base.addr());
            }
            array = (ffi::PyObject_TypeCheck(base, ndarray) != 0).then(|| &*base.cast::<Array>())?;
        }
    }
    Some(std::ptr::from_ref(array).addr())
}

/// The bytes that it spans. `None` for a single element or none.
fn extent(array: &Array) -> Option<usize> {
    // SAFETY: an array has a size and a stride for each dimension.
    let dimensions = (0..array.rank as usize).map(|at| unsafe { (*array.sizes.add(at), *array.strides.add(at)) });
    let spans = dimensions.clone().filter(|&(size, _)| size > 1).map(|(size, stride)| size.saturating_mul(stride));
    let is_empty = dimensions.into_iter().any(|(size, _)| size == 0);
    spans.max().filter(|&bytes| bytes > 0 && !is_empty).map(|bytes| bytes as usize)
}
