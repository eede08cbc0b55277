//! Notes which line is executing, fifty times a second, so that the server can place its samples.
//! Its thread also takes the snapshots that the main thread may be too long in coming to.

use std::time::Duration;

use pyo3::prelude::*;
use vramlens_ledger::Ledger;

use super::{allocator_totals, monitoring};
use crate::cpython::frames::{CodeFacts, RawFrame};
use crate::cpython::objects::{imported, without_collection};
use crate::heap::{labels, schedule, stress};
use crate::tracking::event_buffer::Stack;
use crate::tracking::event_queue::{self, EventQueue};
use crate::tracking::state;
use crate::tracking::switch::catching_panics;

const WHILE_RUNNING: Duration = Duration::from_millis(20);
/// The start of a cell wakes the clock.
const WHILE_IDLE: Duration = Duration::from_secs(3600);
const TIMEOUT: Duration = Duration::from_millis(1);

pub fn tick() -> Duration {
    let is_running = state::with(|probe| {
        probe.clock.get_or_insert_with(std::thread::current);
        probe.ledger.status.running
    });
    if schedule::is_wanted_anywhere() {
        Python::try_attach(schedule::take_if_wanted);
    }
    if labels::is_wanted() && state::with(|probe| probe.ledger.is_in_backward()) == Some(false) {
        Python::try_attach(labels::take_if_wanted);
    }
    if is_running != Some(true) {
        return WHILE_IDLE;
    }
    if stress::is_on() {
        Python::try_attach(stress::take_if_due);
    }
    if !await_position() {
        Python::try_attach(|py| {
            mark_position(py);
            monitoring::rearm(py);
        });
    }
    WHILE_RUNNING
}

/// Lets the next allocation or free give the position, which spares a busy loop the handing over of the GIL.
fn await_position() -> bool {
    let ask = |ledger: &Ledger| {
        let has_gpu = ledger.has_gpu();
        ledger.events_give_position()
            && !ledger.has_rearms()
            && event_queue::with(|it| it.ask_position(has_gpu)) == Some(true)
    };
    if state::with(|probe| ask(&probe.ledger)) != Some(true) {
        return false;
    }
    std::thread::sleep(TIMEOUT);
    event_queue::with(EventQueue::cancel_position);
    state::with(|probe| std::mem::take(&mut probe.has_position)) == Some(true)
}

pub fn mark_position(py: Python<'_>) {
    without_collection(py, || {
        // An allocator that keeps no statistics leaves the figures to NVML.
        catching_panics(|| allocator_totals::refresh_totals(py));
        let has_layout = state::with(|probe| probe.layout.is_some());
        let mut frames =
            if has_layout == Some(false) { main_frames_by_api(py).unwrap_or_default() } else { Vec::new() };
        state::with(|probe| {
            // Between cells, the thread that ran the last one may have ended.
            let thread = if probe.ledger.status.running { probe.main_thread } else { 0 };
            if let Some(layout) = probe.layout {
                probe.capture_now(thread, layout.running_frames(py, thread));
            } else {
                let unknown =
                    |_| CodeFacts { filename: String::new(), name: String::new(), first_line: 0, is_function: false };
                frames.reverse();
                probe.capture(Stack { thread, frames: &frames, unchanged: 0 }, |frame| {
                    frame.facts_by_api(py).unwrap_or_else(unknown)
                });
            }
            probe.ledger.mark_position(&probe.captured);
        });
    });
}

fn main_frames_by_api(py: Python<'_>) -> PyResult<Vec<RawFrame>> {
    let member = |module, name| imported(py, module)?.map(|module| module.getattr(name)).transpose();
    let (Some(main), Some(frames)) = (member("threading", "_main_thread")?, member("sys", "_current_frames")?) else {
        return Ok(Vec::new());
    };
    RawFrame::chain(frames.call0()?.get_item(main.getattr("_ident")?)?)
}
