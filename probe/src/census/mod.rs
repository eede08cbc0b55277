//! Finds out which variables hold the blocks of growing stacks.
//!
//! It runs on the main thread between two bytecodes, runs none of the user's code, and keeps no reference.

mod graph;
mod tensors;
mod walk;

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use vramlens_protocol::census::Holder;
use vramlens_protocol::host::now;

use crate::frames::{RawFrame, this_thread};
use crate::{state, torch};

/// Censuses may take one part in this many of the time, after a first burst.
const TIME_SHARE: u64 = 100;
const BURST_MICROSECONDS: u64 = 1_000_000;
/// How long one census may spend on objects, and then on graphs.
const WALK_MICROSECONDS: u64 = 60_000;
const GRAPH_MICROSECONDS: u64 = 140_000;

static REQUESTED: AtomicBool = AtomicBool::new(false);
/// When the time taken so far will have been earned.
static PAID_AT: AtomicU64 = AtomicU64::new(0);

/// Asks for a census at the main thread's next safe point. Needs no GIL.
pub fn request() {
    if PAID_AT.load(Ordering::Relaxed) > now() + BURST_MICROSECONDS * TIME_SHARE
        || REQUESTED.swap(true, Ordering::Relaxed)
    {
        return;
    }
    // SAFETY: any thread may call it, with or without the GIL.
    if unsafe { pyo3::ffi::Py_AddPendingCall(Some(at_safe_point), std::ptr::null_mut()) } != 0 {
        REQUESTED.store(false, Ordering::Relaxed);
    }
}

extern "C" fn at_safe_point(_: *mut c_void) -> c_int {
    if state::is_active() {
        Python::try_attach(|py| take_if_grown(py, None));
    }
    REQUESTED.store(false, Ordering::Relaxed);
    0
}

/// Takes a census from the running frames, and from `namespace` after a cell or script.
pub fn take_if_grown(py: Python<'_>, namespace: Option<&Bound<'_, PyDict>>) {
    // The engine's threads free saved tensors as they go.
    if state::with(|probe| probe.ledger.has_growth() && !probe.ledger.is_in_backward()) != Some(true) {
        return;
    }
    let start = now();
    let holders = torch::without_collection(py, || catch_unwind(AssertUnwindSafe(|| holders(py, namespace).ok())));
    state::with(|probe| probe.ledger.add_census(holders.ok().flatten().unwrap_or_default()));
    PAID_AT.store(PAID_AT.load(Ordering::Relaxed).max(start) + (now() - start) * TIME_SHARE, Ordering::Relaxed);
}

fn holders<'py>(py: Python<'py>, namespace: Option<&Bound<'py, PyDict>>) -> PyResult<Vec<Holder>> {
    let tensors = tensors::Tensors::new(py)?;
    let mut walk = walk::Walk::new(&tensors)?;
    add_frames(py, &mut walk)?;
    namespace.into_iter().for_each(|namespace| walk.add_namespace(namespace));
    let found = walk.finish(now() + WALK_MICROSECONDS);
    let mut graphs = graph::Graphs::new(&tensors, now() + GRAPH_MICROSECONDS);
    let mut holders = Vec::new();
    for (mut holder, held) in found {
        // A partial count would be a wrong figure; an earlier, smaller census stands instead.
        let Some((reached, has_graph)) = graphs.reach(&held) else { break };
        holder.has_graph = has_graph;
        holder.growth = state::with(|probe| probe.ledger.growth(&reached)).unwrap_or_default();
        if !holder.growth.is_empty() {
            holders.push(holder);
        }
    }
    Ok(holders)
}

/// Starts the walk at the variables of the user's running functions, and at their modules'.
fn add_frames<'py>(py: Python<'py>, walk: &mut walk::Walk<'_, 'py>) -> PyResult<()> {
    let Some(layout) = state::with(|probe| probe.layout).flatten() else { return Ok(()) };
    // SAFETY: the thread reads its own frames, all of which wait for this call to return.
    let frames: Vec<RawFrame> = unsafe { layout.frames(this_thread()) }.collect();
    for frame in frames {
        let Some(is_function) = state::with(|probe| probe.user_code(&frame).map(|code| code.is_function)).flatten()
        else {
            continue;
        };
        if is_function {
            layout.locals(py, &frame)?.into_iter().for_each(|(name, value)| walk.add_variable(name, value));
        }
        if let Ok(globals) = layout.globals(py, &frame).cast() {
            walk.add_namespace(globals);
        }
    }
    Ok(())
}
