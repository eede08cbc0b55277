//! Names the modules, parameters and optimizer state of a peak. It is far less work than a heap snapshot.

mod models;
mod variables;

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::look::{Look, look};
use super::time_budget::{COPY_BUDGET, LABEL_BUDGET, LOSS_BUDGET};
use crate::autograd::tensors::Tensors;
use crate::cpython::objects::call_at_safe_point;
use crate::tracking::state;

static IS_WANTED: AtomicBool = AtomicBool::new(false);
static IS_PENDING: AtomicBool = AtomicBool::new(false);

pub fn after_fork() {
    IS_WANTED.store(false, Ordering::Relaxed);
    IS_PENDING.store(false, Ordering::Relaxed);
}

/// Needs no GIL. The main thread's next safe point, any line event or the clock sees to it, whichever is first.
pub fn request() {
    IS_WANTED.store(true, Ordering::Relaxed);
    if !IS_PENDING.swap(true, Ordering::Relaxed) && !call_at_safe_point(at_safe_point) {
        IS_PENDING.store(false, Ordering::Relaxed);
    }
}

extern "C" fn at_safe_point(_: *mut c_void) -> c_int {
    IS_PENDING.store(false, Ordering::Relaxed);
    Python::try_attach(take_if_wanted);
    0
}

pub fn is_wanted() -> bool {
    IS_WANTED.load(Ordering::Relaxed)
}

/// Not in a backward pass, which replaces gradients without the GIL.
pub fn take_if_wanted(py: Python<'_>) {
    if is_wanted() && state::with(|probe| probe.ledger.is_in_backward()) != Some(true) {
        take_if_time(py);
    }
}

pub fn take_if_time(py: Python<'_>) {
    IS_WANTED.store(false, Ordering::Relaxed);
    if LABEL_BUDGET.is_left() && COPY_BUDGET.is_left() {
        let [working, copying] = take(py, None);
        LABEL_BUDGET.spend(working);
        COPY_BUDGET.spend(copying);
    }
}

/// For when figures are about to be read. `namespace` is that of a cell or script that has ended.
pub fn take_if_lacking(py: Python<'_>, namespace: Option<&Bound<'_, PyDict>>) {
    if state::with(|probe| probe.ledger.lacks_labels() && !probe.ledger.is_in_backward()) == Some(true) {
        take(py, namespace);
    }
}

/// Returns the microseconds of working and of copying.
fn take<'py>(py: Python<'py>, namespace: Option<&Bound<'py, PyDict>>) -> [u64; 2] {
    if !LOSS_BUDGET.is_left() {
        return [0; 2];
    }
    let Look { outcome, working, copying } =
        look(py, |copy| Some(models::label(&Tensors::new(copy).ok()?, variables::search(copy, namespace).ok()?)));
    outcome.ok().flatten().map(|labels| state::with(|probe| probe.ledger.add_labels(labels)));
    [working, copying]
}
