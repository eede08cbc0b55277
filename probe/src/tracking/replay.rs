//! Takes the event queue's entries into the ledger.

use std::mem::{replace, take};
use std::thread::Thread;

use vramlens_ledger::{LARGE_BLOCK, TRACED_BLOCK};
use vramlens_protocol::place::Device;

use super::event_buffer::{DEEP_SLOT, Entry, Event, Slot};
use super::event_queue::{self, EventQueue};
use super::probe::Probe;
use crate::cpython::frames::RawFrame;
use crate::cpython::layout::Layout;

/// What a batch of entries has shown.
#[derive(Default)]
struct News {
    has_grown: bool,
    has_grown_in_thread: bool,
    has_idle_line: bool,
}

impl Probe {
    /// The entries' frames may be gone, but their code is not: its deallocator comes here first.
    pub fn catch_up(&mut self) {
        let Some(layout) = self.layout else { return };
        event_queue::with(|queue| queue.swap_buffer(&mut self.buffer));
        if self.buffer.entries.is_empty() {
            return;
        }
        let News { has_grown, has_grown_in_thread, has_idle_line } = self.replay(layout);
        self.ledger.settle();
        if has_grown && (self.callbacks.on_growth)(&mut self.ledger, has_grown_in_thread) {
            event_queue::with(EventQueue::end_steady_state);
            if has_grown_in_thread {
                self.clock.iter().for_each(Thread::unpark);
            }
        }
        if self.ledger.take_label_wish() {
            (self.callbacks.on_unlabelled)();
        }
        if has_idle_line {
            event_queue::with(EventQueue::answer_lines);
        }
        if !self.codes.new_libraries.is_empty() {
            event_queue::with(|queue| queue.libraries.extend(self.codes.new_libraries.drain(..)));
        }
    }

    fn replay(&mut self, layout: Layout) -> News {
        let (mut buffer, mut slots) = (take(&mut self.buffer), take(&mut self.slots));
        slots.resize_with(DEEP_SLOT + 1, Slot::default);
        let (mut stacks, mut frames, mut details) = (buffer.stacks.iter(), &buffer.frames[..], buffer.details.iter());
        // `latest` is the slot that was captured last.
        let (mut news, mut latest, mut latest_reserved) = (News::default(), None, (0, u64::MAX));
        for entry in &buffer.entries {
            let slot = &mut slots[usize::from(entry.slot)];
            let captured = match &slot.captured {
                Some(captured) if !entry.is_fresh && slot.epoch == self.epoch => captured,
                _ => {
                    let kept =
                        entry.is_fresh.then(|| stacks.next()).flatten().map(|new| slot.replace(new, &mut frames));
                    let is_latest = latest.replace(entry.slot) == Some(entry.slot);
                    self.capture_slot(layout, slot, kept.filter(|_| is_latest).unwrap_or(0), entry);
                    &self.captured
                }
            };
            let (mut has_grown, in_thread) = (false, captured.in_thread);
            match entry.event {
                Event::Memory { device, address, size, reserved } => {
                    // Most events leave it as it is.
                    if let Device::Cuda(index) = device
                        && replace(&mut latest_reserved, (index, reserved)) != (index, reserved)
                    {
                        self.ledger.set_reserved(device, reserved);
                    }
                    if size == 0 {
                        self.ledger.free(captured, address);
                    } else if let Some(detail) = details.next() {
                        has_grown = self.ledger.allocate(captured, device, address, size, detail);
                        (self.callbacks.on_allocation)(&self.ledger, device);
                        if size >= TRACED_BLOCK && self.ledger.take_largest(device, size) {
                            self.recapture(layout, slot, entry.slot, &mut latest);
                            self.trace_library_stack(device, size);
                        }
                    }
                }
                Event::Line => {
                    self.is_wanted = self.ledger.line_event(captured);
                    news.has_idle_line |= !self.is_wanted;
                }
                Event::JumpBack { from, to } => {
                    self.recapture(layout, slot, entry.slot, &mut latest);
                    self.is_wanted = self.jump_back(&slot.frames, from, to) == Some(true);
                    news.has_idle_line |= !self.is_wanted;
                }
                Event::EnterBackward { retains_graph, is_traced } => {
                    self.ledger.enter_backward(captured, retains_graph, is_traced)
                }
                Event::LeaveBackward => self.ledger.leave_backward(captured),
                Event::Collecting(collecting) => self.ledger.collecting = collecting,
                Event::Position(time) => {
                    self.has_position |= self.ledger.mark_position_of_event(captured, self.main_thread, time);
                }
            }
            let has_loop_ended = self.ledger.take_loop_end();
            if has_grown || has_loop_ended {
                news.has_grown = true;
                news.has_grown_in_thread |= in_thread && (has_loop_ended || !self.ledger.is_in_backward());
            }
        }
        buffer.clear();
        (self.buffer, self.slots) = (buffer, slots);
        news
    }

    /// Fills `captured`. A stack that has come twice is likely to come again, and its slot keeps a copy.
    #[inline(never)]
    fn capture_slot(&mut self, layout: Layout, slot: &mut Slot, unchanged: usize, entry: &Entry) {
        self.capture(slot.stack(unchanged), |frame| layout.facts(frame));
        self.trace_line();
        if !entry.is_fresh || matches!(entry.event, Event::Memory { size: LARGE_BLOCK.., .. }) {
            self.trace_library_frame();
        }
        (slot.captured, slot.epoch) = ((!entry.is_fresh).then(|| Box::new(self.captured.clone())), self.epoch);
    }

    /// Fills `captured` and `levels`, where the slot's copy has stood in for them.
    #[inline(never)]
    fn recapture(&mut self, layout: Layout, slot: &Slot, number: u16, latest: &mut Option<u16>) {
        let unchanged = if latest.replace(number) == Some(number) { slot.frames.len() } else { 0 };
        self.capture(slot.stack(unchanged), |frame| layout.facts(frame));
    }

    /// Returns whether this jump's events are still wanted.
    fn jump_back(&mut self, frames: &[RawFrame], from: i32, to: i32) -> Option<bool> {
        let frame = frames.last()?;
        let code = self.user_code(frame)?;
        let (origin, target) = (code.statement(frame, from)?, code.statement(frame, to)?);
        // Some versions have already moved the frame to the target.
        let top = self.captured.frames.last_mut().filter(|top| top.address == frame.address)?;
        (top.serial, top.statement, top.offset) = (0, origin, from);
        self.levels.pop();
        Some(self.ledger.jump_back(&self.captured, target, to))
    }

    /// Code objects are known by address, and addresses are soon reused.
    pub fn forget_code(&mut self, address: usize) {
        if self.codes.forget(address) {
            self.forget_captures();
            event_queue::with(|queue| queue.libraries.remove(&address));
        }
    }
}
