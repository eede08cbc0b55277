//! Keeps each thread's state up to date with its captured stacks.

use crate::actor::Actor;
use crate::frame::CapturedStack;
use crate::ids::{EMPTY, ThreadId};
use crate::ledger::Ledger;

/// Nothing tells a thread that has ended from one that waits, so all thread states begin afresh at this number.
const MAX_THREADS: usize = 4096;

impl Ledger {
    pub(crate) fn end_threads(&mut self) {
        self.most_threads = self.most_threads.max(self.threads.len());
        for (_, mut thread_state) in self.threads.drain(..) {
            thread_state.truncate(&mut self.tables, 0);
        }
    }

    /// The thread that a captured stack counts for, and how many of its user frames lie under those captured.
    pub(crate) fn owner(&self, captured: &CapturedStack) -> (ThreadId, usize) {
        self.in_backward.last().copied().filter(|_| captured.is_worker).unwrap_or((captured.thread, 0))
    }

    /// Brings the state of the thread, or of the one that it works for, up to date. Returns its index.
    pub(crate) fn follow(&mut self, captured: &CapturedStack, at_line_event: bool) -> usize {
        self.forget_actor();
        let (thread, base) = self.owner(captured);
        if self.threads.len() > MAX_THREADS && self.in_backward.is_empty() {
            self.end_threads();
        }
        let index = self.index_of(thread);
        let thread_state = &mut self.threads[index];
        let is_new_call = self.in_backward.is_empty()
            && thread_state.note_model_call(&mut self.tables, &captured.frames, captured.inside_model);
        thread_state.advance(&mut self.tables, base, &captured.frames, at_line_event);
        if is_new_call {
            self.note_step();
        }
        index
    }

    fn index_of(&mut self, thread: ThreadId) -> usize {
        match self.threads.get_index(self.actor.index) {
            Some((&latest, _)) if latest == thread => self.actor.index,
            _ => {
                let entry = self.threads.entry(thread);
                let index = entry.index();
                entry.or_default();
                index
            }
        }
    }

    /// Must follow a series of allocations and frees, before anything is read.
    pub fn settle(&mut self) {
        self.forget_actor();
        self.tables.settle_live();
        self.tables.settle_rise();
    }

    /// As `follow`, for an allocation, free or failure.
    #[inline]
    pub(crate) fn find_actor(&mut self, captured: &CapturedStack) {
        if !self.actor.is_of(captured) {
            self.change_actor(captured);
        }
    }

    #[inline(never)]
    pub(crate) fn change_actor(&mut self, captured: &CapturedStack) {
        let (thread, index) = (self.owner(captured).0, self.follow(captured, false));
        let state = &self.threads[index];
        let (stack, since) = state.activations.last().map_or((EMPTY, 0), |top| (top.stack, top.execution.first_event));
        self.actor = Actor {
            serial: Some(captured.serial),
            thread,
            index,
            counting: state.innermost_counting(),
            pass: state.pass,
            stack,
            since,
            is_in_backward: self.is_waiting_in_backward(thread),
            rises_on: None,
        };
        self.take_turn(captured);
    }

    /// Before a thread's state changes.
    #[inline]
    pub(crate) fn forget_actor(&mut self) {
        if self.actor.serial.take().is_some() {
            for active in self.threads[self.actor.index].counting() {
                self.throttle.note_activity(active.frame.statement, active.frame.code);
            }
        }
    }
}
