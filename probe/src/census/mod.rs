//! Finds out which variables hold the memory.
//!
//! It runs with the GIL, between two bytecodes or in a failed allocation. It runs none of the user's code, and keeps
//! no reference.

mod barrier;
mod bearing;
mod classes;
mod garbage;
mod graph;
mod heap;
mod holders;
mod holdings;
mod members;
mod names;
mod roots;
mod survey;
mod tensors;

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use vramlens_protocol::census::{Census, Failure};
use vramlens_protocol::host::now;

use self::survey::{Plan, survey};
use crate::state::lock;
use crate::{state, torch};

type Object<'py> = Bound<'py, PyAny>;

/// Censuses may take one part in this many of the time, after a first burst.
const TIME_SHARE: u64 = 100;
const BURST_MICROSECONDS: u64 = 3_000_000;

static IS_PENDING: AtomicBool = AtomicBool::new(false);
/// What the pending census is for, if not for growth.
static PENDING_FOR: Mutex<Option<Reason>> = Mutex::new(None);
/// When the time taken so far will have been earned.
static PAID_AT: AtomicU64 = AtomicU64::new(0);
/// Held during a census, which may let other threads run. It guards `Plan::searched_bytes`.
static SEARCHED_BYTES: Mutex<u64> = Mutex::new(0);

pub enum Reason {
    /// The user wants to know.
    Question,
    Failure(Failure),
}

fn is_affordable() -> bool {
    PAID_AT.load(Ordering::Relaxed) <= now() + BURST_MICROSECONDS * TIME_SHARE
}

/// Asks for a census at the main thread's next safe point: for growth, if for no other reason. Needs no GIL.
pub fn request(reason: Option<Reason>) {
    match reason {
        Some(reason) => *lock(&PENDING_FOR) = Some(reason),
        None if is_affordable() => {}
        None => return,
    }
    if IS_PENDING.swap(true, Ordering::Relaxed) {
        return;
    }
    // SAFETY: any thread may call it, with or without the GIL.
    if unsafe { pyo3::ffi::Py_AddPendingCall(Some(at_safe_point), std::ptr::null_mut()) } != 0 {
        IS_PENDING.store(false, Ordering::Relaxed);
    }
}

extern "C" fn at_safe_point(_: *mut c_void) -> c_int {
    IS_PENDING.store(false, Ordering::Relaxed);
    let reason = state::is_active().then(|| lock(&PENDING_FOR).take()).flatten();
    let has_grown = || state::with(|probe| probe.ledger.has_growth() && !probe.ledger.is_in_backward()) == Some(true);
    if reason.is_some() || has_grown() {
        Python::try_attach(|py| take(py, reason, None));
    }
    0
}

/// Takes a census from the running frames, or from `namespace` once a cell or script has ended.
pub fn take(py: Python<'_>, reason: Option<Reason>, namespace: Option<&Bound<'_, PyDict>>) -> Option<Arc<Census>> {
    let start = now();
    let (level, is_in_backward) = state::with(|probe| (probe.ledger.level(), probe.ledger.is_in_backward()))?;
    // A program that retries after each failure must not be slowed down by the account of it.
    let looks = level > 0 && (is_affordable() || !matches!(reason, Some(Reason::Failure(_))));
    let survey = SEARCHED_BYTES.try_lock().ok().filter(|_| looks).and_then(|mut searched_bytes| {
        let plan = Plan { namespace, is_in_backward, searched_bytes: &mut searched_bytes };
        torch::without_collection(py, || catch_unwind(AssertUnwindSafe(|| survey(py, plan).ok())).ok()?)
    });
    let (holders, division) = survey.map_or_else(Default::default, |survey| (survey.holders, survey.division));
    let mut failure = if let Some(Reason::Failure(failure)) = reason { Some(failure) } else { None };
    if let Some((failure, division)) = failure.as_mut().zip(division.as_ref()) {
        let on_device = division.roles.iter().filter(|((device, _), _)| *device == failure.device);
        failure.roles = on_device.map(|(&(_, role), &bytes)| (role, bytes)).collect();
    }
    let holdings = division.map(|division| division.holdings).or((level == 0).then(Vec::new));
    let census = Census { is_at_rest: namespace.is_some(), holders, holdings, failure, ..Census::default() };
    // The user is not waiting for the program between two cells.
    if namespace.is_none() {
        PAID_AT.store(PAID_AT.load(Ordering::Relaxed).max(start) + (now() - start) * TIME_SHARE, Ordering::Relaxed);
    }
    state::with(|probe| probe.ledger.add_census(census))
}
