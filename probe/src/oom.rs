//! Looks at the memory when an allocation fails, before any frame has let go of it.

use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use vramlens_protocol::census::{Failure, Room};
use vramlens_protocol::probe::Device;

use crate::census::{self, Reason};
use crate::state::failure::contained;
use crate::{state, torch};

/// Has PyTorch call `on_failure` from now on. It starts CUDA, so it is queued for when the program does.
#[pyfunction]
pub fn observe_failures(py: Python<'_>) {
    static IS_ATTACHED: AtomicBool = AtomicBool::new(false);
    let attach = || {
        let native = torch::imported(py, "torch._C")?;
        let observer = wrap_pyfunction!(on_failure, py)?;
        native.map(|native| native.call_method1("_cuda_attach_out_of_memory_observer", (observer,))).transpose()
    };
    let is_first = !IS_ATTACHED.swap(true, Ordering::Relaxed);
    // An allocator that takes no observers refuses, and that must not stop CUDA from starting.
    let _: Option<PyResult<_>> = is_first.then(attach);
}

/// Called with the GIL, and with the allocator unlocked. An error here would replace the user's.
#[pyfunction]
fn on_failure(py: Python<'_>, index: u8, request: u64, limit: u64, free: u64) {
    let Some(mut failure) = note(Device::Cuda(index), request) else { return };
    let cache = contained(|| torch::without_collection(py, || cache(py, index).ok())).flatten().unwrap_or_default();
    failure.room = Some(Room { limit, free, ..cache });
    census::take(py, Some(Reason::Failure(failure)), None);
}

/// Needs no GIL.
pub fn note(device: Device, request: u64) -> Option<Failure> {
    state::with(|probe| {
        probe.sight_this_thread();
        probe.trace_maker();
        probe.ledger.fail(&probe.seen, device, request)
    })
}

fn cache(py: Python<'_>, index: u8) -> PyResult<Room> {
    let mut room = Room::default();
    let Some(native) = torch::imported(py, "torch._C")? else { return Ok(room) };
    // Later versions want to be told that no one memory pool is meant.
    let snapshot = native.getattr("_cuda_memorySnapshot")?;
    let snapshot = if takes_arguments(&snapshot) { snapshot.call1((py.None(),))? } else { snapshot.call0()? };
    for segment in snapshot.get_item("segments")?.try_iter()? {
        let segment = segment?;
        if segment.get_item("device")?.extract::<u8>()? != index {
            continue;
        }
        room.reserved += segment.get_item("total_size")?.extract::<u64>()?;
        for block in segment.get_item("blocks")?.try_iter()? {
            let block = block?;
            if block.get_item("state")?.eq("inactive")? {
                room.pieces += 1;
                room.largest_piece = room.largest_piece.max(block.get_item("size")?.extract()?);
            }
        }
    }
    Ok(room)
}

/// Trying a call would tell too, but wording its error swallows a pending Ctrl-C.
fn takes_arguments(function: &Bound<'_, PyAny>) -> bool {
    let Ok(function) = function.cast::<pyo3::types::PyCFunction>() else { return true };
    // SAFETY: it is a function written in C, and the GIL is held.
    unsafe { pyo3::ffi::PyCFunction_GetFlags(function.as_ptr()) & pyo3::ffi::METH_NOARGS == 0 }
}
