//! The functions that stand in for PyTorch's. Each forwards to the original, whatever else happens.

use std::ffi::c_void;
use std::mem::transmute;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use vramlens_protocol::place::Device;

use super::libraries::gpu_libraries;
use crate::os::symbols;

/// Who is told. It is a type and not a pointer, so that the call is inlined.
pub trait AllocatorEvents {
    /// Only a GPU has reserved bytes.
    fn allocated(device: Device, address: usize, size: NonZeroU64, reserved: u64);
    fn freed(device: Device, address: usize, reserved: u64);
    fn cpu_failed(request: u64);
}

/// `c10::Device`.
#[repr(C)]
#[derive(Clone, Copy)]
struct TorchDevice {
    kind: i8,
    index: i8,
}

const CUDA: i8 = 1;
/// Older builds for ROCm report this, and later ones `CUDA`. To the user both are `cuda`.
const HIP: i8 = 6;

// "C-unwind", because the originals throw C++ exceptions.
type Report = unsafe extern "C-unwind" fn(*mut c_void, i64, usize, usize, TorchDevice);
type AllocateCpu = unsafe extern "C-unwind" fn(usize) -> *mut c_void;
type FreeCpu = unsafe extern "C-unwind" fn(*mut c_void);

static REPORT: AtomicUsize = AtomicUsize::new(0);
static ALLOCATE_CPU: AtomicUsize = AtomicUsize::new(0);
static FREE_CPU: AtomicUsize = AtomicUsize::new(0);
static COUNTS_CPU: AtomicBool = AtomicBool::new(true);

/// A DataLoader's worker makes CPU tensors all the time, and hands them on.
pub fn count_cpu(counts: bool) {
    COUNTS_CPU.store(counts, Ordering::Relaxed);
}

pub fn hook_gpu<E: AllocatorEvents>() -> Result<(), String> {
    let symbol = c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
    // SAFETY: the mangled name spells out the signature of `Report`.
    let hook = |library| unsafe { symbols::redirect(library, symbol, report::<E> as Report as *const (), &REPORT) };
    gpu_libraries().try_for_each(hook)
}

pub fn is_gpu_hooked() -> bool {
    REPORT.load(Ordering::Acquire) != 0
}

pub fn hook_cpu<E: AllocatorEvents>() -> Result<(), String> {
    // SAFETY: the mangled names spell out these signatures. Frees go first, so that no block is seen only once.
    unsafe {
        symbols::redirect("libc10.so", c"_ZN3c108free_cpuEPv", free_cpu::<E> as FreeCpu as *const (), &FREE_CPU)?;
        symbols::redirect(
            "libc10.so",
            c"_ZN3c109alloc_cpuEm",
            allocate_cpu::<E> as AllocateCpu as *const (),
            &ALLOCATE_CPU,
        )
    }
}

/// A free has no size.
#[inline(always)]
fn record<E: AllocatorEvents>(device: Device, address: *mut c_void, size: usize, reserved: usize) {
    if device != Device::Cpu || COUNTS_CPU.load(Ordering::Relaxed) {
        match NonZeroU64::new(size as u64) {
            Some(size) => E::allocated(device, address.addr(), size, reserved as u64),
            None => E::freed(device, address.addr(), reserved as u64),
        }
    }
}

/// For CPU memory that does not come from PyTorch's allocator.
pub(super) fn record_cpu<E: AllocatorEvents>(address: *mut c_void, size: usize) {
    record::<E>(Device::Cpu, address, size, 0);
}

unsafe extern "C-unwind" fn report<E: AllocatorEvents>(
    address: *mut c_void,
    size: i64,
    allocated: usize,
    reserved: usize,
    on: TorchDevice,
) {
    if matches!(on.kind, CUDA | HIP) {
        record::<E>(Device::Cuda(on.index as u8), address, size.max(0) as usize, reserved);
    }
    // SAFETY: the original was stored before the slot was repointed. `torch.profiler` depends on it.
    unsafe { transmute::<usize, Report>(REPORT.load(Ordering::Acquire))(address, size, allocated, reserved, on) }
}

unsafe extern "C-unwind" fn allocate_cpu<E: AllocatorEvents>(size: usize) -> *mut c_void {
    /// Dropped only as the original's exception passes.
    struct Failing(usize, fn(u64));
    impl Drop for Failing {
        fn drop(&mut self) {
            self.1(self.0 as u64);
        }
    }
    let failing = Failing(size, E::cpu_failed);
    // SAFETY: the original was stored before the slot was repointed.
    let address = unsafe { transmute::<usize, AllocateCpu>(ALLOCATE_CPU.load(Ordering::Acquire))(size) };
    std::mem::forget(failing);
    if !address.is_null() {
        record::<E>(Device::Cpu, address, size, 0);
    }
    address
}

unsafe extern "C-unwind" fn free_cpu<E: AllocatorEvents>(address: *mut c_void) {
    // Before the free, after which another thread may be given the address.
    if !address.is_null() {
        record::<E>(Device::Cpu, address, 0, 0);
    }
    // SAFETY: the original was stored before the slot was repointed.
    unsafe { transmute::<usize, FreeCpu>(FREE_CPU.load(Ordering::Acquire))(address) }
}
