//! Whether the job's work ran. A pass needs evidence of that, and not only the absence of a finding.

use vramlens_protocol::probe::{CaughtError, Exception, Progress};
use vramlens_protocol::recording::End;
use vramlens_protocol::report::Place;

use super::Unseen;
use super::kinds::{ERROR_CAUGHT, NO_STEP, NO_TENSORS, THREAD_FAILED};
use crate::json::place;
use crate::name::place_label;
use crate::process::Process;

pub fn place_of(process: &Process, raised: &Exception) -> Option<Place> {
    place(&|source| process.name(source), raised.site?)
}

/// Such as `ValueError at train.py:7 (no labels)`.
fn describe(process: &Process, raised: &Exception) -> String {
    let at = place_of(process, raised).map(|place| format!(" at {}", place_label(&place))).unwrap_or_default();
    let detail = if raised.message.is_empty() { String::new() } else { format!(" ({})", raised.message) };
    format!("{}{at}{detail}", raised.class)
}

pub fn dead_thread(process: &Process, who: Option<&str>) -> Option<Unseen> {
    let (raised, whose) = (process.session.status.thread_exception.as_ref()?, who.unwrap_or("the program"));
    let reason = format!("a thread of {whose} stopped at {}", describe(process, raised));
    Some(Unseen::because(THREAD_FAILED, reason).at(place_of(process, raised)))
}

/// For a job in which nothing is known to have failed. One process may make what another uses.
pub fn undone(all: &[&Process], end: &End) -> Option<Unseen> {
    let any = |has: fn(&Progress) -> bool| all.iter().any(|it| has(&it.session.status.progress));
    let never_steps = end.simulated.iter().any(|it| it.counts_steps) && end.simulated.iter().all(|it| it.steps == 0);
    let cut_short = |process: &&Process| {
        let own = &process.session.status.progress;
        let CaughtError { exception, has_ended_loop, has_skipped_use } = own.last_error.as_ref()?;
        // The main process may have made the model only for its workers.
        let done = |has: fn(&Progress) -> bool| if process.session.hello.pid == end.pid { any(has) } else { has(own) };
        let outcome = if *has_ended_loop {
            "it ended the loop that was making steps"
        } else if *has_skipped_use && own.has_optimizer && (!done(|it| it.has_trained) || never_steps) {
            "no training step was completed"
        } else if *has_skipped_use && !done(|it| it.has_stepped) {
            "the model was never called"
        } else {
            return None;
        };
        let reason = format!("{} was caught, and {outcome}", describe(process, exception));
        Some(Unseen::because(ERROR_CAUGHT, reason).at(place_of(process, exception)))
    };
    let has_tensors = |it: &&Process| it.session.totals.iter().any(|totals| totals.peak > 0);
    let is_sampled = |it: &&Process| it.session.sampled_because().is_some();
    if let Some(unseen) = all.iter().find_map(cut_short) {
        Some(unseen)
    } else if all.iter().any(is_sampled) {
        None
    } else if !(end.has_small_tensors || all.iter().any(has_tensors)) {
        Some(Unseen::because(NO_TENSORS, "no process made a tensor").worded("No process made a tensor."))
    } else {
        let reason = "an optimizer was made, but no model was called and no backward pass ran";
        (any(|it| it.has_optimizer) && !any(|it| it.has_stepped)).then(|| Unseen::because(NO_STEP, reason))
    }
}
