//! For testing: with `VRAMLENS_STRESS=PERCENT`, looks at every opportunity, for up to that share of the time.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use pyo3::prelude::*;
use vramlens_protocol::host::now;

use super::time_budget::lift_budgets;
use super::{labels, schedule};
use crate::cpython::objects::call_at_safe_point;
use crate::tracking::state;

/// Python's smallest, in seconds.
const SWITCH_INTERVAL: f64 = 1e-6;

static PERCENT: AtomicU64 = AtomicU64::new(0);
static DUE_AT: AtomicU64 = AtomicU64::new(0);
static IS_PENDING: AtomicBool = AtomicBool::new(false);

pub fn start(py: Python<'_>) -> PyResult<()> {
    let percent = std::env::var("VRAMLENS_STRESS").ok().and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
    PERCENT.store(percent.min(100), Relaxed);
    IS_PENDING.store(false, Relaxed);
    if is_on() {
        lift_budgets();
        py.import("sys")?.call_method1("setswitchinterval", (SWITCH_INTERVAL,))?;
    }
    Ok(())
}

pub fn is_on() -> bool {
    PERCENT.load(Relaxed) > 0
}

/// Needs no GIL.
pub fn request() {
    if is_on() && !IS_PENDING.swap(true, Relaxed) && !call_at_safe_point(at_safe_point) {
        IS_PENDING.store(false, Relaxed);
    }
}

extern "C" fn at_safe_point(_: *mut c_void) -> c_int {
    IS_PENDING.store(false, Relaxed);
    Python::try_attach(take_if_due);
    0
}

pub fn take_if_due(py: Python<'_>) {
    if !is_on() || now() < DUE_AT.load(Relaxed) || state::with(|probe| probe.ledger.level() > 0) != Some(true) {
        return;
    }
    let (start, percent) = (now(), PERCENT.load(Relaxed));
    labels::take_if_time(py);
    schedule::take(py, None, None);
    DUE_AT.store(start + (now() - start) * 100 / percent, Relaxed);
}
