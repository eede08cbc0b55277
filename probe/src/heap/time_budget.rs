//! Rations the time that snapshots take from a running program.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use pyo3::prelude::*;
use vramlens_protocol::host::{microseconds, now};

use crate::os::fork::{Forked, PerProcess};
use crate::os::lock::lock;

/// One part in this many of the time is allowed, after a first burst.
const TIME_SHARE: u64 = 200;

pub struct TimeBudget {
    burst_seconds: u64,
    /// When the time taken so far will have been earned.
    paid_at: AtomicU64,
}

/// For looking through variables, and for searching the rest of the heap: the second must not starve the first.
pub static VARIABLE_BUDGET: TimeBudget = TimeBudget::new(2);
pub static HEAP_BUDGET: TimeBudget = TimeBudget::new(2);
/// For naming the modules and tensors of a peak.
pub static LABEL_BUDGET: TimeBudget = TimeBudget::new(2);
/// For the snapshots of failed allocations: a program that retries after each must not be slowed down.
pub static FAILURE_BUDGET: TimeBudget = TimeBudget::new(2);
/// For what Linux does to copy a running program. Each leak needs some twenty copies, and most take 15 ms.
pub static COPY_BUDGET: TimeBudget = TimeBudget::new(10);
/// For copies that give no answer. It holds between cells too.
pub static LOSS_BUDGET: TimeBudget = TimeBudget::new(2);
/// For watching growing holders between snapshots.
pub static SUSPECT_BUDGET: TimeBudget = TimeBudget::new(2);

static ARE_LIFTED: AtomicBool = AtomicBool::new(false);

pub fn lift_budgets() {
    ARE_LIFTED.store(true, Ordering::Relaxed);
}

impl TimeBudget {
    const fn new(burst_seconds: u64) -> Self {
        Self { burst_seconds, paid_at: AtomicU64::new(0) }
    }

    pub fn is_left(&self) -> bool {
        ARE_LIFTED.load(Ordering::Relaxed)
            || self.paid_at.load(Ordering::Relaxed) <= now() + self.burst_seconds * 1_000_000 * TIME_SHARE
    }

    pub fn spend(&self, microseconds: u64) {
        let paid_at = self.paid_at.load(Ordering::Relaxed).max(now());
        self.paid_at.store(paid_at + microseconds * TIME_SHARE, Ordering::Relaxed);
    }
}

/// Microseconds of this thread's own work, so that a busy machine gets the same findings as an idle one.
pub fn time_worked() -> u64 {
    microseconds(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn after_fork(forked: &Forked) {
    for budget in
        [&VARIABLE_BUDGET, &HEAP_BUDGET, &LABEL_BUDGET, &FAILURE_BUDGET, &COPY_BUDGET, &LOSS_BUDGET, &SUSPECT_BUDGET]
    {
        budget.paid_at.store(0, Ordering::Relaxed);
    }
    PAUSES.renew(forked);
}

static PAUSES: PerProcess<Mutex<Pauses>> = PerProcess::new(Mutex::new(NONE));
const NONE: Pauses = Pauses { count: 0, lost: 0, longest: 0, total: 0 };

/// The snapshots of this process, in microseconds of work.
#[derive(Clone, Copy, Default, IntoPyObject)]
pub struct Pauses {
    count: u64,
    lost: u64,
    longest: u64,
    total: u64,
}

pub fn note_pause(microseconds: u64, is_lost: bool) {
    let mut pauses = lock(&PAUSES);
    let Pauses { count, lost, longest, total } = *pauses;
    *pauses = Pauses {
        count: count + 1,
        lost: lost + u64::from(is_lost),
        longest: longest.max(microseconds),
        total: total + microseconds,
    };
}

/// For the benchmarks and the stress tests. Counting starts again after each call.
#[pyfunction]
pub fn take_pauses() -> Pauses {
    std::mem::replace(&mut lock(&PAUSES), NONE)
}
