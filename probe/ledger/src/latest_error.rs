//! An error of the user's code, kept until later steps show that the program has got over it.

use vramlens_protocol::probe::CaughtError;

use crate::iterations::Work;

pub struct LatestError {
    /// As its events have it.
    pub id: usize,
    pub caught: CaughtError,
    /// What had been done by then.
    pub work: Work,
}

impl LatestError {
    /// Evaluating does not make up for a training loop that has died.
    pub fn is_overcome(&self, now: Work) -> bool {
        match self.caught.has_ended_loop && self.work.backwards > 0 {
            true => now.backwards > self.work.backwards,
            false => now.steps() > self.work.steps(),
        }
    }
}
