//! Counts CPU tensors in shared memory, such as the batches of a DataLoader's workers. PyTorch maps them itself.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::{MaybeUninit, transmute};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::hooks::{AllocatorEvents, record_cpu};
use crate::os::symbols::redirect;

type Map = unsafe extern "C" fn(*mut c_void, usize, c_int, c_int, c_int, i64) -> *mut c_void;
type Unmap = unsafe extern "C" fn(*mut c_void, usize) -> c_int;
type Construct = unsafe extern "C-unwind" fn(*mut c_void, *const c_char, c_int, usize);

static MAP: AtomicUsize = AtomicUsize::new(0);
static UNMAP: AtomicUsize = AtomicUsize::new(0);
static CONSTRUCT: AtomicUsize = AtomicUsize::new(0);

/// Under the `file_system` strategy, the data comes after a count of references.
const COUNTER_BYTES: usize = 64;

thread_local! {
    static DATA_OFFSET: Cell<usize> = const { Cell::new(0) };
}

/// Where a function is not found, these tensors are not counted.
pub fn hook<E: AllocatorEvents>() {
    let (library, constructor) = ("libtorch_cpu.so", c"_ZN2at22RefcountedMapAllocatorC2EPKcim");
    // SAFETY: these are the functions' signatures. Frees go first, so that no block is seen only once.
    unsafe {
        if redirect(library, c"munmap", unmap::<E> as Unmap as *const (), &UNMAP).is_ok() {
            for name in [c"mmap", c"mmap64"] {
                _ = redirect(library, name, map::<E> as Map as *const (), &MAP);
            }
            _ = redirect("libshm.so", constructor, construct as Construct as *const (), &CONSTRUCT);
        }
    }
}

/// A mapped file on a disk is not counted: the kernel drops its pages as it needs to.
fn is_in_ram(descriptor: c_int) -> bool {
    let mut system = MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: any number may be asked about, and the answer is read only once it is filled.
    unsafe { libc::fstatfs(descriptor, system.as_mut_ptr()) == 0 && system.assume_init().f_type == libc::TMPFS_MAGIC }
}

unsafe extern "C" fn map<E: AllocatorEvents>(
    wanted: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: i64,
) -> *mut c_void {
    // SAFETY: the original was stored before the slot was repointed, and gets its own arguments.
    let address = unsafe {
        transmute::<usize, Map>(MAP.load(Ordering::Acquire))(wanted, length, protection, flags, descriptor, offset)
    };
    let skipped = DATA_OFFSET.get();
    let is_shared = address != libc::MAP_FAILED && flags & libc::MAP_SHARED != 0 && descriptor >= 0;
    if is_shared && length > skipped && is_in_ram(descriptor) {
        record_cpu::<E>(address.wrapping_byte_add(skipped), length - skipped);
    }
    address
}

unsafe extern "C" fn unmap<E: AllocatorEvents>(address: *mut c_void, length: usize) -> c_int {
    // The ledger passes over the one of these that is no block.
    for skipped in [0, COUNTER_BYTES] {
        record_cpu::<E>(address.wrapping_byte_add(skipped), 0);
    }
    // SAFETY: as for `map`.
    unsafe { transmute::<usize, Unmap>(UNMAP.load(Ordering::Acquire))(address, length) }
}

unsafe extern "C-unwind" fn construct(allocator: *mut c_void, name: *const c_char, flags: c_int, size: usize) {
    /// Also dropped as the original's exception passes.
    struct Constructing;
    impl Drop for Constructing {
        fn drop(&mut self) {
            DATA_OFFSET.set(0);
        }
    }
    DATA_OFFSET.set(COUNTER_BYTES);
    let _constructing = Constructing;
    // SAFETY: as for `map`.
    unsafe { transmute::<usize, Construct>(CONSTRUCT.load(Ordering::Acquire))(allocator, name, flags, size) }
}
