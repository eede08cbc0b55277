//! Allocations, frees and failures.

use std::collections::hash_map::Entry;

use vramlens_protocol::heap::{Failure, LoopKind};
use vramlens_protocol::peaks::Phase;
use vramlens_protocol::place::Device;

use crate::actor::Actor;
use crate::block::{Block, LARGE_BLOCK, SearchResult};
use crate::frame::CapturedStack;
use crate::ids::{EMPTY, ThreadId};
use crate::iteration_peaks::Turn;
use crate::ledger::Ledger;
use crate::retractions::Operation;
use crate::tag::{Detail, Tag};
use crate::tops::Life;

/// Smaller blocks are not worth following from one iteration to the next.
const FOLLOWED_BLOCK: u64 = 16 << 10;

impl Ledger {
    /// Returns whether a heap snapshot is due.
    #[inline(always)]
    pub fn allocate(
        &mut self,
        captured: &CapturedStack,
        device: Device,
        address: usize,
        size: u64,
        detail: &Detail,
    ) -> bool {
        self.find_actor(captured);
        let Actor { thread, index, counting, stack, .. } = self.actor;
        let (tag, is_tracked) = (self.tag(captured, detail), self.is_tracked(device));
        let iteration = match self.threads[index].activations.last_mut() {
            Some(top) => {
                top.note_work(&mut self.tables);
                top.iteration().cloned()
            }
            None => (captured.in_thread && captured.inside_model).then(|| self.iteration_of_model(captured)).flatten(),
        };
        let entry = loop {
            match self.blocks.entry(address) {
                Entry::Vacant(entry) => break entry,
                Entry::Occupied(_) => self.free_unseen(captured, address),
            }
        };
        let event = self.tables.events;
        let block = entry.insert(Block {
            tag,
            size,
            device,
            stack,
            thread,
            event,
            steps: self.tables.work.steps() as u32,
            phase: captured.phase,
            library_frame: if size >= LARGE_BLOCK { captured.library_frame.clone() } else { None },
            search_result: SearchResult::Never,
            iteration,
        });
        self.tables.events += 1;
        let totals = self.totals.at(device);
        let (level, known_top) = (totals.rise(size, stack), totals.known_top);
        if let Some(counting) = counting {
            self.threads[index].activations[counting].execution.device_totals.at(device).allocate(size, event, level);
        }
        let of_stack = self.tables.stacks.count(stack, device, size as i64, 1);
        if is_tracked {
            if let Some(iteration) = &block.iteration {
                if size >= FOLLOWED_BLOCK {
                    of_stack.concat_growth.note(iteration, event, of_stack.live_bytes - size);
                }
                if iteration.loop_run.loop_kind != LoopKind::Cell && of_stack.signals_growth(iteration, size) {
                    self.has_growth_signal = true;
                }
            }
            if size >= FOLLOWED_BLOCK {
                self.note_rise(captured, device, level - size, size);
            }
            if self.retractions.is_waiting() || self.within_calls.is_waiting() {
                self.note_retractions(captured, address);
            }
        }
        self.steps.note_level(level);
        if level > known_top {
            self.note_top(device, level, stack, tag.phase);
        }
        self.is_snapshot_due | self.has_growth_signal
    }

    /// A block whose free went unseen must not be counted twice.
    #[cold]
    fn free_unseen(&mut self, captured: &CapturedStack, address: usize) {
        self.free(captured, address);
    }

    #[inline(always)]
    fn note_rise(&mut self, captured: &CapturedStack, device: Device, from: u64, size: u64) {
        if self.actor.rises_on != Some(device) {
            self.actor.rises_on = self.begin_rise(device).then_some(device);
        }
        if let Some(pending) = self.tables.pending_rise.as_mut().filter(|_| self.actor.rises_on.is_some()) {
            pending.allocations.add(from, size, captured.phase);
        }
    }

    /// Returns whether the actor is in a loop.
    #[inline(never)]
    fn begin_rise(&mut self, device: Device) -> bool {
        let mut activations = self.threads[self.actor.index].activations.iter().rev();
        let caller = activations.find(|active| !active.frame.inside_model && !active.frame.in_hook);
        let turn = Turn { thread: self.actor.thread, others: self.others_share(device) };
        caller.is_some_and(|caller| self.tables.begin_rise(caller, device, turn))
    }

    #[cold]
    fn note_retractions(&mut self, captured: &CapturedStack, address: usize) {
        self.retractions.note_allocation(&self.blocks[&address], self.operation(captured), self.tables.revision);
        self.retract_within_calls(u64::MAX);
    }

    #[cold]
    fn retract_within_calls(&mut self, most_under_way: u64) {
        for retraction in self.within_calls.retractions(most_under_way) {
            self.retractions.issued.push(self.tables.revision, retraction);
        }
    }

    fn operation(&self, captured: &CapturedStack) -> Operation {
        (self.threads[self.actor.index].activations.last().map_or(0, |top| top.execution.serial), captured.place)
    }

    /// Counts a block that is older than the probe.
    pub fn adopt(&mut self, device: Device, address: usize, size: u64) {
        if !self.blocks.contains_key(&address) {
            let (event, steps, phase, library_frame, search_result, iteration) =
                (self.tables.events, 0, Phase::Other, None, SearchResult::Never, None);
            let thread = ThreadId::MAX;
            self.totals.at(device).rebase(size);
            self.tables.stacks.count(EMPTY, device, size as i64, 1);
            self.blocks.insert(
                address,
                Block {
                    tag: Tag::default(),
                    size,
                    device,
                    stack: EMPTY,
                    thread,
                    event,
                    steps,
                    phase,
                    library_frame,
                    search_result,
                    iteration,
                },
            );
            self.tables.events += 1;
            self.steps.note_level(self.totals.get(device).allocated);
            self.note_top(device, self.totals.get(device).allocated, EMPTY, phase);
        }
    }

    #[inline(always)]
    pub fn free(&mut self, captured: &CapturedStack, address: usize) {
        // The free of a block that was never seen is no activity.
        if !self.actor.is_of(captured) && self.blocks.contains_key(&address) {
            self.change_actor(captured);
        }
        let Entry::Occupied(entry) = self.blocks.entry(address) else { return };
        // It is read where it is, since to move it would cost as much as the rest.
        let block = entry.get();
        let (&Block { size, device, event, thread: maker, .. }, actor) = (block, &self.actor);
        let (thread, index, counting) = (actor.thread, actor.index, actor.counting);
        self.names.note_free(&block.tag);
        let fate = actor.fate_of(block, captured);
        self.tops.note_free(Life { device, size, from: event, to: self.tables.events, tag: block.tag, fate });
        self.tables.events += 1;
        self.totals.at(device).fall(size);
        let is_released = (self.retractions.is_watching() || self.within_calls.is_watching()) && {
            self.retractions.note_free(block, !self.in_backward.is_empty(), self.tables.revision);
            self.within_calls.note_free(block, !self.in_backward.is_empty())
        };
        self.tables.stacks.count(block.stack, device, -(size as i64), -1).concat_growth.note_free(event, size);
        if block.is_extra_temporary(&self.tables)
            && let Some(maker) = self.threads.get_mut(&maker)
        {
            maker.add_temporary(&mut self.tables, block);
        }
        entry.remove();
        if is_released {
            self.retract_within_calls(self.most_under_way());
        }
        let (thread_state, mut next) = (&mut self.threads[index], None);
        if let Some(active) = counting.map(|counting| &mut thread_state.activations[counting]) {
            let totals = active.execution.device_totals.at(device);
            totals.free(size, self.collecting);
            if maker == thread && active.execution.first_event <= event {
                totals.alive -= size;
                return;
            }
            next = active.counting_caller;
        }
        if maker == thread {
            thread_state.lose(next, event, device, size);
        } else if let Some(maker) = self.threads.get_mut(&maker) {
            maker.lose(maker.innermost_counting(), event, device, size);
        }
    }

    /// Notes a failed allocation. A heap snapshot completes the account of it.
    pub fn fail(&mut self, captured: &CapturedStack, device: Device, request: u64) -> Failure {
        self.find_actor(captured);
        let (block, allocated) = (self.tables.events, self.totals.at(device).allocated);
        self.tables.events += 1;
        self.note_rise(captured, device, allocated, request);
        self.tables.publish_iteration_peaks();
        self.retractions.note_failure(self.operation(captured), block);
        self.settle();
        let stack = self.tables.sites(self.actor.stack).collect();
        let library_frame = captured.library_frame.as_deref().cloned();
        Failure {
            block,
            device,
            request,
            stack,
            phase: captured.phase,
            library_frame,
            allocated,
            roles: Vec::new(),
            room: None,
            split: None,
        }
    }
}
