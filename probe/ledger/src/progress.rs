//! How far the program has got with its work, and whether an error that it caught was the end of that.

use vramlens_protocol::probe::{CaughtError, Exception, Progress};

use crate::frame::CapturedStack;
use crate::ids::StatementId;
use crate::latest_error::LatestError;
use crate::ledger::Ledger;

/// An exception, as it reaches a handler in a frame of the user's or leaves that frame.
pub struct ErrorEvent {
    /// The same for all events of one exception.
    pub id: usize,
    pub class: String,
    pub message: String,
    /// Whether it is of a kind that also tells a `while` loop that its input is used up.
    pub may_mean_no_more: bool,
    pub handler: Option<StatementId>,
}

impl Ledger {
    /// The innermost frame of `captured` is the one that the event is of.
    pub fn note_exception(&mut self, captured: &CapturedStack, event: ErrorEvent) {
        let (index, work) = (self.follow(captured, false), self.tables.work);
        let Some(active) = self.threads[index].activations.last() else { return };
        let (statement, site) = (active.frame.statement, self.site(active.frame.statement));
        let is_while = |header| {
            let site = self.site(header);
            let line = self.source(site.source).text.lines().nth(site.line as usize - 1);
            line.is_some_and(|line| line.trim_start().starts_with("while"))
        };
        let (left, goes_on) = active.stepping_loops_left(&self.tables, event.handler);
        let has_ended_loop = left.into_iter().any(|header| !(event.may_mean_no_more && is_while(header)));
        let has_skipped = event.class == "RuntimeError" || event.handler.is_none_or(|it| it > statement + 1);

        let known = self.latest_error.take().filter(|known| !known.is_overcome(work));
        let is_same = |known: &LatestError| known.id == event.id && known.caught.exception.class == event.class;
        let mut error = match known {
            Some(known) if is_same(&known) => known,
            Some(known) if known.caught.has_ended_loop => return self.latest_error = Some(known),
            known => {
                let exception = Exception { class: event.class, message: event.message, site: Some(site) };
                let new = CaughtError { exception, has_ended_loop: false, has_skipped_use: false };
                // What is caught while an error is being logged must not hide that error.
                let caught = known.map(|known| known.caught).filter(|known| known.has_skipped_use).unwrap_or(new);
                LatestError { id: event.id, caught, work }
            }
        };
        error.caught.has_ended_loop = (error.caught.has_ended_loop || has_ended_loop) && !goes_on;
        error.caught.has_skipped_use |= has_skipped && self.status.progress.has_model;
        self.latest_error = Some(error);
    }

    /// Whether a model has been called, or a backward pass has run.
    pub fn has_stepped(&self) -> bool {
        self.steps.counts() != [0, 0] || self.tables.work.model_calls > 0
    }

    pub(crate) fn progress(&self) -> Progress {
        let error = self.latest_error.as_ref().filter(|error| !error.is_overcome(self.tables.work));
        let error = error.filter(|error| error.caught.has_ended_loop || error.caught.has_skipped_use);
        Progress {
            has_stepped: self.has_stepped(),
            has_trained: self.steps.counts()[0] > 0,
            // While the program runs it may yet go on, and its errors are no news.
            last_error: error.filter(|_| !self.status.running).map(|error| error.caught.clone()),
            ..self.status.progress.clone()
        }
    }
}
