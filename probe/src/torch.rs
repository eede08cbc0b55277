//! Asks PyTorch's CUDA allocator for what its events leave out, without ever importing it or starting CUDA.

use std::ffi::{c_int, c_void};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use vramlens_protocol::probe::Device;

use crate::{hooks, slots, state};

/// A module, if the program has imported it.
pub fn imported<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
    // SAFETY: it returns a borrowed reference to `sys.modules`.
    let modules = unsafe { Bound::from_borrowed_ptr(py, pyo3::ffi::PyImport_GetModuleDict()) };
    modules.cast::<PyDict>()?.get_item(name)
}

/// Holds off the garbage collector, which would run the user's finalizers at a moment of the probe's choosing.
pub fn without_collection<T>(_holds_gil: Python<'_>, work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            if self.0 {
                // SAFETY: the GIL is held.
                unsafe { pyo3::ffi::PyGC_Enable() };
            }
        }
    }
    // SAFETY: the GIL is held.
    let _restore = Restore(unsafe { pyo3::ffi::PyGC_Disable() } != 0);
    work()
}

/// `torch._C`, once the program has initialised CUDA.
fn with_cuda(py: Python<'_>) -> PyResult<Option<Bound<'_, PyAny>>> {
    match imported(py, "torch.cuda")?.map(|cuda| cuda.getattr("__dict__")?.get_item("_initialized")) {
        Some(Ok(initialised)) if initialised.is_truthy()? => imported(py, "torch._C"),
        _ => Ok(None),
    }
}

/// Reads reserved bytes afresh, since `empty_cache()` raises no event; and all totals where there is no hook.
pub fn refresh_totals(py: Python<'_>) -> PyResult<()> {
    let Some(torch) = with_cuda(py)? else { return Ok(()) };
    let backend: String = torch.call_method0("_cuda_getAllocatorBackend")?.extract()?;
    let Some((is_sampled, known)) = state::with(|probe| {
        let sampled_because = &mut probe.ledger.status.sampled_because;
        if backend != "native" {
            sampled_because.get_or_insert_with(|| format!("PyTorch's {backend} allocator reports no events"));
        }
        (sampled_because.is_some(), probe.ledger.devices())
    }) else {
        return Ok(());
    };
    let mut in_use: Vec<Device> = known.iter().map(|totals| totals.device).collect();
    if is_sampled {
        in_use.clear();
        for index in 0..torch.call_method0("_cuda_getDeviceCount")?.extract()? {
            if torch.call_method1("_cuda_hasPrimaryContext", (index,))?.is_truthy()? {
                in_use.push(Device::Cuda(index));
            }
        }
    }
    for device in in_use {
        let Device::Cuda(index) = device else { continue };
        let stats = torch.call_method1("_cuda_memoryStats", (index,))?;
        let stat = |name: &str, which: &str| stats.get_item(name)?.get_item("all")?.get_item(which)?.extract::<u64>();
        let reserved = stat("reserved_bytes", "current")?;
        let (allocated, peak) = (stat("allocated_bytes", "current")?, stat("allocated_bytes", "peak")?);
        let is_new = state::with(|probe| {
            probe.ledger.set_reserved(device, reserved);
            if is_sampled {
                probe.ledger.set_sampled(device, allocated, peak);
            }
            !probe.ledger.uuids.contains_key(&device)
        });
        if is_new == Some(true) {
            let uuid = uuid(index);
            state::with(|probe| probe.ledger.uuids.insert(device, uuid));
        }
    }
    Ok(())
}

/// From the CUDA runtime, because older PyTorch does not pass it on.
fn uuid(index: u8) -> Option<String> {
    /// Room for any version's `cudaDeviceProp`, all of which begin like this.
    #[repr(C, align(16))]
    struct Properties {
        name: [u8; 256],
        uuid: [u8; 16],
        rest: [u8; 4096],
    }
    type GetProperties = unsafe extern "C" fn(*mut Properties, c_int) -> c_int;
    let function = slots::resolve(hooks::CUDA_LIBRARY, c"cudaGetDeviceProperties")?;
    let mut properties = Properties { name: [0; 256], uuid: [0; 16], rest: [0; 4096] };
    // SAFETY: that is the function's signature, and the buffer is larger than what it writes.
    let error = unsafe { std::mem::transmute::<*mut c_void, GetProperties>(function)(&mut properties, index.into()) };
    let hex = format!("{:032x}", u128::from_be_bytes(properties.uuid));
    (error == 0).then(|| format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]))
}
