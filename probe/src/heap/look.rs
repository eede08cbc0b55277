//! The one way to look at the program's objects: in a copy of the process, while the program waits with the GIL held.

use std::ops::Range;
use std::time::Duration;

use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::time_budget::{self, LOSS_BUDGET, time_worked};
use crate::allocators::numpy;
use crate::autograd::internals::Autograd;
use crate::cpython::gil::{InCopy, Slots};
use crate::os::copy::{Loss, Prepared, Side};
use crate::os::memory;
use crate::tracking::probe::Probe;
use crate::tracking::state;
use crate::tracking::switch::catching_panics;

const MAX_ATTEMPTS: u32 = 4;
/// In which other threads come to the end of what they can do without the GIL.
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(1);
/// A copy may take half of the RAM that the process has left, within these bounds.
const MEMORY: Range<u64> = 256 << 20..2 << 30;
/// CPU tensors of this size are left out of the copy. Each splits a mapping, of which a process may have 65,530.
const MIN_OMITTED_BYTES: u64 = 1 << 20;
const MAX_OMITTED: usize = 4096;

pub struct Look<T> {
    pub outcome: Result<T, Loss>,
    /// In microseconds: the work itself, and what Linux has done for it.
    pub working: u64,
    pub copying: u64,
}

/// Nothing that `work` changes is left afterwards, in the probe either.
pub fn look<'py, T: Serialize + DeserializeOwned>(py: Python<'py>, mut work: impl FnMut(InCopy<'py>) -> T) -> Look<T> {
    let (mut attempts, mut working, mut copying) = (0, 0, 0);
    let outcome = loop {
        let start = time_worked();
        let (outcome, [in_work, in_kernel]) =
            catching_panics(|| attempt(py, &mut work)).unwrap_or((Err(Loss::Panicked), [0; 2]));
        let in_kernel = in_kernel + time_worked() - start;
        (attempts, working, copying) = (attempts + 1, working + in_work, copying + in_kernel);
        if outcome.is_err() {
            LOSS_BUDGET.spend(in_work + in_kernel);
        }
        match outcome {
            Ok((_, unread)) if read_users_files(&unread) && attempts < MAX_ATTEMPTS => {}
            Err(loss) if loss.may_pass() && attempts < MAX_ATTEMPTS => std::thread::sleep(BETWEEN_ATTEMPTS),
            outcome => break outcome.map(|(found, _)| found),
        }
    };
    time_budget::note_pause(working + copying, outcome.is_err());
    Look { outcome, working, copying }
}

/// With the result come the source files that the copy has met and could not read.
type Answer<T> = (T, Vec<String>);

fn attempt<'py, T: Serialize + DeserializeOwned>(
    py: Python<'py>,
    work: &mut impl FnMut(InCopy<'py>) -> T,
) -> (Result<Answer<T>, Loss>, [u64; 2]) {
    // What a copy finds out is lost with it.
    let (slots, _) = (Slots::get(py), Autograd::get(py));
    let fork = |prepared: Prepared| {
        let fork = |omitted: &[_]| prepared.fork(omitted);
        state::frozen(large_cpu_blocks, fork).unwrap_or(Err(Loss::Panicked))
    };
    match Prepared::new(spare_memory()).and_then(fork) {
        Ok(Side::Original(copy)) => copy.wait(),
        Ok(Side::Copy(inside)) => inside.finish(|| {
            let found = work(slots.keep_gil(py));
            (found, state::with(|probe| std::mem::take(&mut probe.codes.unread)).unwrap_or_default())
        }),
        Err(loss) => (Err(loss), [0; 2]),
    }
}

fn spare_memory() -> u64 {
    let limit = state::with(|probe| probe.ledger.status.host_limit).flatten();
    let left = limit.zip(memory::resident()).map_or(0, |(limit, resident)| limit.saturating_sub(resident.bytes));
    (left / 2).clamp(MEMORY.start, MEMORY.end)
}

/// No value of a tensor is ever read. The size of a block that is NumPy's can reach past its memory.
fn large_cpu_blocks(probe: &Probe) -> Vec<Range<usize>> {
    let of_numpy = numpy::addresses();
    let blocks =
        probe.ledger.cpu_blocks().filter(|(address, size)| *size >= MIN_OMITTED_BYTES && !of_numpy.contains(address));
    let mut ranges: Vec<_> = blocks.map(|(address, size)| address..address + size as usize).collect();
    ranges.sort_unstable_by_key(|range| std::cmp::Reverse(range.len()));
    ranges.truncate(MAX_OMITTED);
    ranges
}

/// Returns whether any is the user's, so that the copy has taken some of the user's code for a library's.
fn read_users_files(files: &[String]) -> bool {
    let read = |probe: &mut Probe| files.iter().filter(|file| probe.codes.is_users(&mut probe.ledger, file)).count();
    state::with(read).is_some_and(|count| count > 0)
}
