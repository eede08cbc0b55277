//! Calls that thread pools, servers and event loops make. Each is an iteration, although no loop is in sight.

use std::sync::Arc;

use vramlens_protocol::heap::{Growth, LoopKind};

use crate::frame::CapturedStack;
use crate::iterations::{Iteration, LoopRun};
use crate::ledger::Ledger;

impl Ledger {
    /// The iteration of an allocation in a thread that runs only a library's model, as after `pool.submit(model, x)`.
    /// A call has begun when the place that allocated first does so again.
    pub(crate) fn iteration_of_model(&mut self, captured: &CapturedStack) -> Option<Arc<Iteration>> {
        let known = self.threads.get(&captured.thread)?.model_call.clone();
        if let Some((_, iteration)) = known.filter(|(first_place, _)| *first_place != captured.place) {
            return Some(iteration);
        }
        self.tables.work.model_calls += 1;
        let iteration = match &self.tables.calls.models {
            Some(latest) => latest.next(self.tables.work),
            None => {
                let waiting = self.threads.values().find_map(|thread_state| thread_state.activations.first())?;
                self.tables.begin_calls(waiting.frame.statement, LoopKind::Library, true)
            }
        };
        self.tables.calls.models = Some(iteration.clone());
        self.threads.get_mut(&captured.thread)?.model_call = Some((captured.place, iteration.clone()));
        self.note_step();
        Some(iteration)
    }

    /// No more calls than this can be under way: one in each thread, and each task that waits.
    pub(crate) fn most_under_way(&self) -> u64 {
        self.threads.values().map(|thread_state| 1 + thread_state.waiting_tasks() as u64).sum()
    }

    /// How many iterations of a loop run may have begun and still have their work to do, beside the latest.
    pub(crate) fn overlap(&self, loop_run: &LoopRun) -> u64 {
        if loop_run.is_concurrent { self.most_under_way() } else { 0 }
    }

    /// Whether each thread may have made its part just once, as it does its cuBLAS workspace.
    pub fn may_be_once_a_thread(&self, growth: &Growth) -> bool {
        growth.in_loop.is_concurrent && growth.iterations <= self.most_threads.max(self.threads.len()) as u64
    }
}
