//! Keeps each loop's iteration peaks up to date, and publishes their summaries.

use std::sync::Arc;

use vramlens_protocol::heap::LoopKind;
use vramlens_protocol::place::Device;

use crate::activation::Activation;
use crate::ids::StatementId;
use crate::iteration_peaks::{Allocations, LoopRises, PendingRise, Turn};
use crate::iterations::LoopRun;
use crate::tables::Tables;

impl Tables {
    /// Makes the pending rise that of `caller`, which has called the model or hook. Returns false if it is in no loop.
    pub fn begin_rise(&mut self, caller: &Activation, device: Device, turn: Turn) -> bool {
        let (Some(innermost), stack, work) = (caller.iteration(), caller.stack, self.work) else { return false };
        let is_same = |it: &PendingRise| {
            Arc::ptr_eq(&it.innermost, innermost)
                && (it.stack, it.work.steps(), it.device, it.turn) == (stack, work.steps(), device, turn)
        };
        if !self.pending_rise.as_ref().is_some_and(is_same) {
            self.settle_rise();
            let (innermost, allocations) = (innermost.clone(), Allocations::NONE);
            self.pending_rise = Some(PendingRise { innermost, device, stack, work, turn, allocations });
        }
        true
    }

    pub fn settle_rise(&mut self) {
        let Some(PendingRise { innermost, device, stack, work, turn, allocations }) = self.pending_rise.take() else {
            return;
        };
        // How far memory rises in a call that others overlap says nothing about that call.
        let counts = |loop_run: &LoopRun| {
            !loop_run.inside_model && !loop_run.is_concurrent && loop_run.loop_kind != LoopKind::Cell
        };
        for iteration in innermost.outwards().filter(|iteration| counts(&iteration.loop_run)) {
            let key = (iteration.loop_run.header, iteration.loop_run.loop_kind, device);
            let rises = self.rises.entry(key).or_default();
            if rises.run != self.run {
                *rises = LoopRises::of_run(self.run);
            }
            let has_moved_on = rises.note(iteration, allocations, stack, work, turn);
            // Each summary makes the server judge again, so they come ever more rarely.
            if has_moved_on && (rises.count > rises.published.0 * 2 || rises.largest.rise > rises.published.1) {
                rises.published = (rises.count, rises.largest.rise);
                self.publish_loop(key);
            }
        }
    }

    /// Sums up the loops of the current run as they stand.
    pub fn publish_iteration_peaks(&mut self) {
        self.settle_rise();
        let current = self.rises.iter().filter(|(_, rises)| rises.run == self.run).map(|(key, _)| *key);
        current.collect::<Vec<_>>().into_iter().for_each(|key| self.publish_loop(key));
    }

    fn publish_loop(&mut self, key @ (header, _, device): (StatementId, LoopKind, Device)) {
        if let Some(iteration_peaks) = self.rises[&key].summary(|stack| self.sites(stack).collect()) {
            self.line(header).figures.at(device).iteration_peaks = Some(Arc::new(iteration_peaks));
        }
    }
}
