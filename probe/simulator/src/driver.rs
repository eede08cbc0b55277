//! The CUDA driver, as far as PyTorch calls it directly.

use std::ffi::{c_char, c_int, c_void};

use crate::devices::{DRIVER_CUDA_VERSION, attribute, device_of};
use crate::memory::{MEMORY, OUT_OF_MEMORY, PAGE};
use crate::stubs::{SUCCESS, Status, give, lock, new_handle};
use crate::unsimulated::NOT_SUPPORTED;

const CONTEXT: usize = 1 << 10;

succeeding!(cuInit cuCtxSetCurrent cuFuncSetAttribute cuFuncSetCacheConfig cuModuleUnload);
succeeding!(cuLaunchKernel cuLaunchKernelEx cuLaunchCooperativeKernel);
// NVRTC, which compiles some of PyTorch's kernels on first use, calls this without looking whether it is there.
returning!(NOT_SUPPORTED => cuGetExportTable);
creating!(cuModuleLoad cuModuleLoadData cuModuleLoadDataEx cuModuleGetFunction);
answering! {
    cuDriverGetVersion() -> c_int = DRIVER_CUDA_VERSION;
    cuCtxGetCurrent() -> usize = CONTEXT;
    cuDevicePrimaryCtxRetain() -> usize = CONTEXT;
    cuFuncGetAttribute() -> c_int = 0;
    cuOccupancyMaxActiveBlocksPerMultiprocessor() -> c_int = 2;
    cuGetErrorString(error) -> *const c_char = c"not simulated".as_ptr();
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(out: &mut c_int, ordinal: c_int) -> Status {
    give(out, ordinal)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(out: &mut c_int, wanted: c_int) -> Status {
    give(out, attribute(wanted))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(ordinal: c_int, flags: &mut c_int, is_active: &mut c_int) -> Status {
    *flags = 0;
    give(is_active, device_of(ordinal).is_some_and(|device| lock(&MEMORY).usage[device] > 0).into())
}

// Expandable segments: addresses and memory are had apart.

succeeding!(cuMemMap cuMemUnmap cuMemSetAccess);
answering!(cuMemGetAllocationGranularity() -> u64 = PAGE;);

#[unsafe(no_mangle)]
extern "C" fn cuMemAddressReserve(out: &mut u64, size: u64) -> Status {
    lock(&MEMORY).addresses.take(size).map_or(OUT_OF_MEMORY, |start| give(out, start))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAddressFree(start: u64) -> Status {
    lock(&MEMORY).addresses.give_back(start);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuMemCreate(out: &mut u64, size: u64) -> Status {
    lock(&MEMORY).allocate(size, |_| Some(new_handle() as u64)).map_or(OUT_OF_MEMORY, |handle| give(out, handle))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemRelease(handle: u64) -> Status {
    lock(&MEMORY).free(handle)
}

extern "C" fn not_supported() -> Status {
    NOT_SUPPORTED
}

/// PyTorch looks up many functions that it never calls, and gives up if one is missing.
unsafe fn find(name: *const c_char, out: &mut *mut c_void, result: Option<&mut c_int>) -> Status {
    // SAFETY: the caller gives a C string.
    let found = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name) };
    result.map(|result| give(result, SUCCESS));
    give(out, if found.is_null() { not_supported as *mut c_void } else { found })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDriverEntryPoint(
    name: *const c_char,
    out: &mut *mut c_void,
    _flags: u64,
    result: Option<&mut c_int>,
) -> Status {
    // SAFETY: the contract is the same.
    unsafe { find(name, out, result) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDriverEntryPointByVersion(
    name: *const c_char,
    out: &mut *mut c_void,
    _version: u32,
    _flags: u64,
    result: Option<&mut c_int>,
) -> Status {
    // SAFETY: the contract is the same.
    unsafe { find(name, out, result) }
}
