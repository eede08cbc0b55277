//! The start and end of each script and cell.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use vramlens_protocol::place::SourceId;
use vramlens_protocol::probe::Origin;

use super::lifecycle::announce;
use super::{clock, monitoring};
use crate::cpython::frames;
use crate::heap::labels;
use crate::heap::schedule::{self, Reason};
use crate::tracking::event_queue::{self, EventQueue};
use crate::tracking::state;

#[pyfunction]
pub fn begin_script(py: Python<'_>) {
    state::with(|probe| probe.ledger.status.running = true);
    monitoring::arm_running(py);
    announce(py);
}

#[pyfunction]
pub fn begin_cell(py: Python<'_>, id: Option<String>, text: &str, number: Option<u64>) -> Option<SourceId> {
    let source = state::with(|probe| {
        probe.main_thread = frames::this_thread();
        probe.forget_captures();
        event_queue::with(EventQueue::forget_stacks);
        probe.ledger.begin_cell(probe.main_thread, id, text, number)
    });
    announce(py);
    source
}

#[pyfunction]
pub fn end_run(py: Python<'_>, namespace: &Bound<'_, PyDict>) {
    let thread = frames::this_thread();
    let has_others = || state::with(|probe| probe.ledger.turn_to_cell(thread)) == Some(true);
    let is_stopped = state::with(|probe| probe.ledger.status.is_stopped) == Some(true);
    labels::take_if_lacking(py, Some(namespace).filter(|_| !is_stopped));
    // Beside another cell, or stopped in its middle, the program is not at rest, and the running frames count.
    schedule::take(py, is_stopped.then_some(Reason::Question), (!has_others() && !is_stopped).then_some(namespace));
    clock::mark_position(py);
    let goes_on = has_others();
    state::with(|probe| {
        if goes_on {
            probe.ledger.end_cell(thread)
        } else {
            probe.ledger.end_run()
        }
        probe.main_thread = probe.ledger.cell_threads().next_back().unwrap_or(probe.main_thread);
        probe.forget_captures();
    });
    announce(py);
}

/// Registers a cell that ran before the probe was attached.
#[pyfunction]
pub fn add_cell(text: &str) -> Option<SourceId> {
    state::with(|probe| probe.ledger.add_source(Origin::Cell(None), text))
}

/// Code compiled under `filename` from now on is `compiled`, made from the cell's lines after the first `skipped`.
#[pyfunction]
pub fn name_cell_code(filename: String, source: SourceId, skipped: usize, compiled: &str) {
    state::with(|probe| probe.codes.name_cell(&mut probe.ledger, filename, source, skipped, compiled));
}

#[pyfunction]
pub fn unname_cell_code(filename: &str) {
    state::with(|probe| probe.codes.cells.remove(filename));
}

/// For each device in use, the bytes that the ledger counts.
#[pyfunction]
pub fn allocated() -> Vec<(String, u64)> {
    let devices = state::with(|probe| probe.ledger.devices()).unwrap_or_default();
    devices.into_iter().map(|totals| (totals.device.to_string(), totals.allocated)).collect()
}

#[pyfunction]
pub fn sampled_because() -> Option<String> {
    state::with(|probe| probe.ledger.status.sampled_because.clone()).flatten()
}
