//! Decides when a heap snapshot is taken, and on which thread.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use vramlens_ledger::Ledger;
use vramlens_protocol::heap::{Failure, HeapSnapshot};

use super::look::{Look, look};
use super::plan::Plan;
use super::scan::{Scan, scan};
use super::search_cache::SearchCache;
use super::time_budget::{self, COPY_BUDGET, FAILURE_BUDGET, HEAP_BUDGET, LOSS_BUDGET, VARIABLE_BUDGET};
use crate::cpython::objects::call_at_safe_point;
use crate::os::copy::Loss;
use crate::os::fork::{Forked, PerProcess};
use crate::os::lock::lock;
use crate::tracking::probe::Probe;
use crate::tracking::state;
use crate::tracking::switch::{self, catching_panics};

const NO_TIME: &str = "heap snapshots had used up their time";

static IS_PENDING: AtomicBool = AtomicBool::new(false);
/// Whether it need not wait for the main thread, which may itself be waiting for the thread that has called for it.
static IS_WANTED_ANYWHERE: AtomicBool = AtomicBool::new(false);
/// What the pending snapshot is for, if not for growth.
static PENDING_FOR: PerProcess<Mutex<Option<Reason>>> = PerProcess::new(Mutex::new(None));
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
        None if VARIABLE_BUDGET.is_left() && COPY_BUDGET.is_left() => {}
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

pub fn request_for_growth(ledger: &mut Ledger, by_any_thread: bool) -> bool {
    let has_time = request(None);
    if !has_time {
        ledger.note_missed_snapshot(NO_TIME);
    } else if by_any_thread {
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
    let (level, is_in_backward, is_in_cell) =
        state::with(|Probe { ledger, .. }| (ledger.level(), ledger.is_in_backward(), ledger.is_in_cell()))?;
    let is_for_growth = reason.is_none() && namespace.is_none();
    let may_take_long = reason.is_some() || namespace.is_some() && !is_in_cell;
    let mut failure = if let Some(Reason::Failure(failure)) = reason { Some(*failure) } else { None };
    let has_time = if failure.is_some() { FAILURE_BUDGET.is_left() } else { may_take_long || LOSS_BUDGET.is_left() };
    let mut snapshot = HeapSnapshot { is_between_runs: namespace.is_some(), ..HeapSnapshot::default() };
    let cache = lock(&SEARCH_CACHE).clone().unwrap_or_default();
    let plan = Plan { namespace, is_in_backward, may_take_long, failure: failure.as_ref(), cache };
    let scan = || if has_time { scan_a_copy(py, plan) } else { Err(NO_TIME.to_owned()) };
    match (level > 0).then(scan) {
        None => snapshot.holdings = Some(Vec::new()),
        Some(Ok(scan)) => take_in(scan, &mut snapshot, failure.as_mut()),
        Some(Err(because)) => {
            state::with(|probe| probe.ledger.note_missed_snapshot(&because));
            // An empty snapshot would pass for an explanation of all growth so far.
            (!is_for_growth).then_some(())?;
        }
    }
    state::with(|probe| probe.ledger.add_snapshot(HeapSnapshot { failure, ..snapshot }))
}

fn take_in(scan: Scan, snapshot: &mut HeapSnapshot, failure: Option<&mut Failure>) {
    *lock(&SEARCH_CACHE) = Some(scan.cache);
    scan.suspects.watch();
    scan.searched.map(|it| state::with(|probe| probe.ledger.mark_searched(&it.unreached, &it.hopeless)));
    if let Some((failure, partition)) = failure.zip(scan.partition.as_ref()).filter(|_| !scan.is_partial) {
        let on_device = partition.roles.iter().filter(|((device, _), _)| *device == failure.device);
        failure.roles = on_device.map(|&((_, role), bytes)| (role, bytes)).collect();
    }
    (snapshot.holders, snapshot.is_partial) = (scan.holders, scan.is_partial);
    snapshot.holdings = scan.partition.map(|partition| partition.holdings);
}

fn scan_a_copy<'py>(py: Python<'py>, mut plan: Plan<'_, 'py>) -> Result<Scan, String> {
    let Look { outcome, working, copying } = look(py, |copy| scan(copy, plan.clone()).ok());
    let of_heap = outcome.as_ref().ok().and_then(Option::as_ref).map_or(0, |scan| scan.heap_microseconds);
    HEAP_BUDGET.spend(of_heap);
    if plan.failure.is_some() {
        FAILURE_BUDGET.spend(working + copying);
    } else if plan.namespace.is_none() {
        // The user is not waiting for the program between two cells.
        VARIABLE_BUDGET.spend(working.saturating_sub(of_heap));
        COPY_BUDGET.spend(copying);
    }
    match outcome {
        Err(Loss::TooLong | Loss::TooLarge) if !plan.cache.is_heap_too_large => {
            plan.cache.is_heap_too_large = true;
            scan_a_copy(py, plan)
        }
        outcome => outcome.and_then(|scan| scan.ok_or(Loss::Panicked)).map_err(|loss| loss.to_string()),
    }
}
