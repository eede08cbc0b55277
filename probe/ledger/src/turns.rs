//! Tells what one thread has done to a device's level from what others have. The work is done only where threads take
//! turns, and not at each allocation.

use vramlens_protocol::place::Device;

use crate::frame::CapturedStack;
use crate::ids::ThreadId;
use crate::ledger::Ledger;

impl Ledger {
    /// Counts the events from now on for the actor's thread.
    #[inline]
    pub(crate) fn take_turn(&mut self, captured: &CapturedStack) {
        if self.turn == self.actor.thread {
            return;
        }
        // A thread that runs only a model works for another, as those of `DataParallel` do.
        let outermost = self.threads[self.actor.index].activations.first();
        if !captured.inside_model || outermost.is_some_and(|active| !active.frame.inside_model) {
            for thread in [std::mem::replace(&mut self.turn, self.actor.thread), self.actor.thread] {
                self.flip_share(thread);
            }
        }
    }

    /// A thread keeps the part of each level that stands still: its own while it waits, and the others' in its turn.
    fn flip_share(&mut self, thread: ThreadId) {
        let Some(thread_state) = self.threads.get_mut(&thread) else { return };
        for (device, totals) in &self.totals.0 {
            let share = thread_state.still_share.at(*device);
            *share = totals.allocated as i64 - *share;
        }
    }

    /// The part of the level that is due to other threads than the actor's. Only its changes mean anything.
    pub(crate) fn others_share(&self, device: Device) -> i64 {
        self.threads[self.actor.index].still_share.get(device)
    }
}
