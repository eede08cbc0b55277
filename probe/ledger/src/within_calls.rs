//! Watches the growth of a loop within a call. If it is let go of and calls come and go, it was one call's work.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use vramlens_protocol::heap::{Growth, Retraction};
use vramlens_protocol::place::Site;

use crate::block::Block;
use crate::iterations::{Iteration, LoopRun};

const MAX_RELEASED: usize = 64;

#[derive(Default)]
pub struct WithinCalls {
    /// By its first block: the loop, and whether it keeps mostly whole tensors.
    watched: FxHashMap<u64, Vec<(Site, bool)>>,
    /// Each with the calls that it was within, and the latest of them when it was freed.
    released: Vec<(Arc<LoopRun>, u64, Retraction)>,
}

impl WithinCalls {
    pub fn watch(&mut self, growth: &Growth) {
        if growth.in_loop.is_concurrent {
            let watched = (growth.in_loop.site, growth.per_iteration.tensors * 2 > growth.per_iteration.total());
            let loops = self.watched.entry(growth.first_block).or_default();
            loops.retain(|&(site, _)| site != growth.in_loop.site);
            loops.push(watched);
        }
    }

    #[inline]
    pub fn is_watching(&self) -> bool {
        !self.watched.is_empty()
    }

    #[inline]
    pub fn is_waiting(&self) -> bool {
        !self.released.is_empty()
    }

    /// Returns whether the block was watched.
    pub fn note_free(&mut self, block: &Block, is_in_backward: bool) -> bool {
        let Some(loops) = self.watched.remove(&block.event) else { return false };
        // Graphs that nothing uses, and the slack behind views, are wasted even within one call.
        for (in_loop, _) in loops.into_iter().filter(|&(_, is_whole)| is_whole || is_in_backward) {
            let mut around = block.iterations().skip_while(|iteration| iteration.loop_run.site != in_loop).skip(1);
            let Some(Iteration { loop_run, .. }) = around.find(|iteration| iteration.loop_run.is_concurrent) else {
                continue;
            };
            let retraction = Retraction::Emptied { first_block: block.event, in_loop };
            self.released.push((loop_run.clone(), loop_run.latest(), retraction));
            self.released.drain(..self.released.len().saturating_sub(MAX_RELEASED));
        }
        true
    }

    /// Those whose calls have gone on, or have been more than can be under way at once.
    pub fn retractions(&mut self, most_under_way: u64) -> impl Iterator<Item = Retraction> {
        let has_gone_on = move |(loop_run, then, _): &mut (Arc<LoopRun>, u64, _)| {
            loop_run.latest() > *then || *then >= most_under_way
        };
        self.released.extract_if(.., has_gone_on).map(|(.., retraction)| retraction)
    }
}
