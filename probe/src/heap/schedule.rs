//! Decides when a heap snapshot is taken, and on which thread.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use pyo3::panic::PanicException;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use vramlens_protocol::heap::{Failure, HeapSnapshot};

use super::plan::Plan;
use super::scan::scan;
use super::search_cache::SearchCache;
use super::time_budget::{self, HEAP_BUDGET, VARIABLE_BUDGET, time_worked};
use crate::cpython::objects::{call_at_safe_point, without_collection};
use crate::os::fork::{Forked, PerProcess};
use crate::os::lock::lock;
use crate::tracking::probe::Probe;
use crate::tracking::state;
use crate::tracking::switch::{self, catching_panics};

static IS_PENDING: AtomicBool = AtomicBool::new(false);
/// Whether it need not wait for the main thread, which may itself be waiting for the thread that has called for it.
static IS_WANTED_ANYWHERE: AtomicBool = AtomicBool::new(false);
/// What the pending snapshot is for, if not for growth.
static PENDING_FOR: PerProcess<Mutex<Option<Reason>>> = PerProcess::new(Mutex::new(None));
/// Held during a heap snapshot, which may let other threads run.
static SEARCH_CACHE: PerProcess<Mutex<Option<SearchCache>>> = PerProcess::new(Mutex::new(None));

pub fn after_fork(forked: &Forked) {
    IS_PENDING.store(false, Ordering::Relaxed);
    PENDING_FOR.renew(forked);
    SEARCH_CACHE.renew(forked);
    time_budget::after_fork(forked);
}

pub enum Reason {
    /// The user wants to know.
    Question,
    Failure(Box<Failure>),
}

/// Asks for a heap snapshot at the main thread's next safe point: for growth, if for no other reason. Needs no GIL.
/// Returns whether there is time for one.
pub fn request(reason: Option<Reason>) -> bool {
    match reason {
        Some(reason) => {
            *lock(&PENDING_FOR) = Some(reason);
            allow_any_thread();
        }
        None if VARIABLE_BUDGET.is_left() => {}
        None => return false,
    }
    if IS_PENDING.swap(true, Ordering::Relaxed) {
        return true;
    }
    if !call_at_safe_point(at_safe_point) {
        IS_PENDING.store(false, Ordering::Relaxed);
    }
    true
}

pub fn request_for_growth(by_any_thread: bool) -> bool {
    let has_time = request(None);
    if has_time && by_any_thread {
        allow_any_thread();
    }
    has_time
}

fn allow_any_thread() {
    IS_WANTED_ANYWHERE.store(true, Ordering::Relaxed);
}

pub fn is_wanted_anywhere() -> bool {
    IS_WANTED_ANYWHERE.load(Ordering::Relaxed)
}

/// For the clock, and for any thread's line events. Not in a backward pass, which replaces gradients without the GIL.
pub fn take_if_wanted(py: Python<'_>) {
    if is_wanted_anywhere() && state::with(|probe| probe.ledger.is_in_backward()) != Some(true) {
        take_pending(py);
    }
}

extern "C" fn at_safe_point(_: *mut c_void) -> c_int {
    IS_PENDING.store(false, Ordering::Relaxed);
    Python::try_attach(take_pending);
    0
}

fn take_pending(py: Python<'_>) {
    IS_WANTED_ANYWHERE.store(false, Ordering::Relaxed);
    let reason = switch::is_active().then(|| lock(&PENDING_FOR).take()).flatten();
    if reason.is_some() || state::with(|probe| probe.ledger.take_growth_signal()) == Some(true) {
        take(py, reason, None);
    }
}

/// Takes a heap snapshot from the running frames, or from `namespace` once a cell or script has ended.
pub fn take(
    py: Python<'_>,
    reason: Option<Reason>,
    namespace: Option<&Bound<'_, PyDict>>,
) -> Option<Arc<HeapSnapshot>> {
    catching_panics(|| take_unguarded(py, reason, namespace))?
}

fn take_unguarded(
    py: Python<'_>,
    reason: Option<Reason>,
    namespace: Option<&Bound<'_, PyDict>>,
) -> Option<Arc<HeapSnapshot>> {
    // PyO3 makes this class when it first meets an error, and lets go of the GIL to do so.
    py.get_type::<PanicException>();
    let start = time_worked();
    let (level, is_in_backward, is_in_cell, steps) = state::with(|Probe { ledger, .. }| {
        (ledger.level(), ledger.is_in_backward(), ledger.is_in_cell(), ledger.steps())
    })?;
    // A program that retries after each failure must not be slowed down by the account of it.
    let has_time = level > 0 && (VARIABLE_BUDGET.is_left() || !matches!(reason, Some(Reason::Failure(_))));
    let (cache, is_for_growth) = (SEARCH_CACHE.try_lock().ok(), reason.is_none() && namespace.is_none());
    // Another thread is taking one. An empty snapshot would pass for an explanation of all growth so far.
    if cache.is_none() && is_for_growth {
        return None;
    }
    let scan = cache.filter(|_| has_time).and_then(|mut cache| {
        let may_take_long = reason.is_some() || namespace.is_some() && !is_in_cell;
        let failure = if let Some(Reason::Failure(failure)) = &reason { Some(&**failure) } else { None };
        let plan = Plan { namespace, is_in_backward, may_take_long, failure, cache: cache.get_or_insert_default() };
        without_collection(py, || catching_panics(|| scan(py, plan).ok())?)
    });
    time_budget::note_pause(time_worked() - start);
    // The user is not waiting for the program between two cells.
    if namespace.is_none() {
        let searching = scan.as_ref().map_or(0, |scan| scan.search_microseconds);
        HEAP_BUDGET.spend(searching);
        VARIABLE_BUDGET.spend(time_worked() - start - searching);
    }
    // If the GIL was let go of after all, a holder would seem to have stopped growing.
    if is_for_growth && state::with(|probe| probe.ledger.has_run_since(steps))? {
        request(None);
        allow_any_thread();
        return None;
    }
    let (holders, partition, is_partial) =
        scan.map_or_else(Default::default, |scan| (scan.holders, scan.partition, scan.is_partial));
    let mut failure = if let Some(Reason::Failure(failure)) = reason { Some(*failure) } else { None };
    if let Some((failure, partition)) = failure.as_mut().zip(partition.as_ref()).filter(|_| !is_partial) {
        let on_device = partition.roles.iter().filter(|((device, _), _)| *device == failure.device);
        failure.roles = on_device.map(|(&(_, role), &bytes)| (role, bytes)).collect();
    }
    let holdings = partition.map(|partition| partition.holdings).or((level == 0).then(Vec::new));
    let snapshot = HeapSnapshot {
        is_between_runs: namespace.is_some(),
        holders,
        holdings,
        is_partial,
        failure,
        ..HeapSnapshot::default()
    };
    state::with(|probe| probe.ledger.add_snapshot(snapshot))
}
