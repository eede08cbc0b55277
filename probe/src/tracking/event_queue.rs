//! Where the program's threads note what they do, each time with their frames, for the ledger to take in later.
//!
//! Between two allocations PyTorch pushes the ledger out of the processor's caches, and the ledger would do the same
//! to PyTorch. So once a program has settled into a steady state, entries wait for the clock's thread. Until then, and
//! whenever it does something new, each is taken in at once, so that a heap snapshot finds the frames that caused it.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashSet};
use spin::mutex::SpinMutex;
use spin::relax::Yield;
use vramlens_ledger::Detail;
use vramlens_protocol::host::now;
use vramlens_protocol::place::Device;

use super::event_buffer::{DEEP_SLOT, Entry, Event, EventBuffer, NewStack, SLOTS};
use super::switch;
use crate::allocators::forms;
use crate::cpython::fingerprint::{OwnThread, Receivers, Trail};
use crate::cpython::frames::RawFrame;
use crate::cpython::layout::Layout;
use crate::os::copy;
use crate::os::fork::{Forked, PerProcess};

/// This many entries with nothing new in them make a steady state.
const STEADY_EVENTS: usize = 2048;
/// Entries wait for no more than one part in this many of the steady state so far.
const DELAY_SHARE: usize = 8;
/// A steady state ends when PyTorch's reserved bytes grow by one part in this many.
const GROWTH_SHARE: u64 = 8;
/// For the entries and frames that wait, together.
const MAX_QUEUED: usize = 16_384;
/// How many line and jump events get a considered answer, after one that should have been muted.
const ANSWERS: u32 = 256;
/// Deeper stacks share one slot.
const DEEPEST: usize = 128;
/// How many slots a stack may be in.
const WAYS: usize = 4;
const KNOWN_STACK_WORDS: usize = 1024;

/// Unlike the standard lock, it is let go of without waiting for the entry to reach the cache.
static QUEUE: PerProcess<SpinMutex<Option<EventQueue>, Yield>> = PerProcess::new(SpinMutex::new(None));

pub struct EventQueue {
    layout: Layout,
    buffer: EventBuffer,
    /// Entries since the last that was new or called for a heap snapshot.
    steady_events: usize,
    usual_reserved: u64,
    answers_due: u32,
    /// Whether the clock waits for an entry to note the time of.
    is_position_due: bool,
    has_gpu: bool,
    /// The fingerprint of the stack in each of the probe's slots.
    slots: Box<[u64; SLOTS]>,
    evictions: usize,
    /// The stack in the deep slot, and its thread for as long as that stays deep.
    trail: Trail,
    deep_thread: Option<usize>,
    /// The code through which each `nn.Module` is called.
    pub module_call: usize,
    /// A bit for each stack that has allocated, whatever its frames' addresses and variables.
    known_stacks: Box<[u64; KNOWN_STACK_WORDS]>,
    /// Code whose variables need no watching, on versions without line events.
    pub libraries: FxHashSet<usize>,
}

pub fn after_fork(forked: &Forked) {
    QUEUE.renew(forked);
}

pub fn open(layout: Option<Layout>) {
    *QUEUE.lock() = layout.map(|layout| EventQueue {
        layout,
        buffer: EventBuffer::default(),
        slots: Box::new([0; SLOTS]),
        evictions: 0,
        trail: Trail::default(),
        deep_thread: None,
        module_call: usize::MAX,
        steady_events: 0,
        usual_reserved: 0,
        answers_due: 0,
        known_stacks: Box::new([0; KNOWN_STACK_WORDS]),
        libraries: FxHashSet::default(),
        is_position_due: false,
        has_gpu: false,
    });
}

/// Its lock may be taken under the probe's, and nothing is waited for under it.
pub fn with<T>(work: impl FnOnce(&mut EventQueue) -> T) -> Option<T> {
    switch::is_active().then(|| QUEUE.lock().as_mut().map(work))?
}

/// See `state::frozen`. A free is noted before it is done, so one that is not in the queue cannot happen meanwhile.
pub(super) fn frozen<T>(mut blocks: Vec<Range<usize>>, fork: impl FnOnce(&[Range<usize>]) -> T) -> T {
    let mut queue = QUEUE.lock();
    for entry in queue.iter().flat_map(|queue| &queue.buffer.entries) {
        if let Event::Memory { address, .. } = entry.event {
            blocks.retain(|block| block.start != address);
        }
    }
    let outcome = fork(&blocks);
    // A copy has no threads to wake, and no files to read.
    if copy::is_inside() {
        std::mem::forget(queue.take());
    }
    outcome
}

/// Returns whether the entry may wait. It is inlined, so that each kind of event gets only its own part.
#[inline(always)]
pub fn add(event: Event) -> Option<bool> {
    if switch::is_active() { Some(QUEUE.lock().as_mut()?.add(event)) } else { None }
}

impl EventQueue {
    #[inline(always)]
    fn add(&mut self, event: Event) -> bool {
        let allocates = matches!(event, Event::Memory { size: 1.., .. });
        let (thread, module_call) = (OwnThread::get(), allocates.then_some(self.module_call));
        let (slot, is_fresh, modules) = if self.deep_thread == Some(thread.id()) {
            (DEEP_SLOT, true, self.add_deep_stack(thread.id(), allocates))
        } else {
            let (hash, modules) = self.layout.fingerprint(thread, module_call, |code| !self.libraries.contains(&code));
            let first = (hash >> (u64::BITS - SLOTS.ilog2())) as usize;
            let (slot, is_fresh) =
                if self.slots[first] == hash { (first, false) } else { self.find_slot(first, hash, allocates) };
            (slot, is_fresh, modules)
        };
        if let Event::Memory { device, size: 1.., .. } = event {
            self.buffer.details.push(Detail { form: forms::current(device), modules });
        }
        self.buffer.entries.push(Entry { event, slot: slot as u16, is_fresh });
        self.steady_events += 1;
        if let Event::Memory { reserved, .. } = event
            && reserved > self.usual_reserved
        {
            (self.usual_reserved, self.steady_events) = (reserved + reserved / GROWTH_SHARE, 0);
        }
        match event {
            // Only at a GPU's own events are its reserved bytes known.
            Event::Memory { device, .. } if self.is_position_due && self.has_gpu == (device != Device::Cpu) => {
                self.add_position(slot);
            }
            Event::Line | Event::JumpBack { .. } if self.answers_due > 0 => {
                self.answers_due -= 1;
                return false;
            }
            _ => {}
        }
        let waiting = self.buffer.entries.len();
        self.is_steady()
            && waiting * DELAY_SHARE <= self.steady_events
            && waiting + self.buffer.frames.len() < MAX_QUEUED
    }

    /// Returns the stack's slot, and whether it has just taken that over.
    #[cold]
    fn find_slot(&mut self, first: usize, hash: u64, allocates: bool) -> (usize, bool) {
        let holding = |wanted| (0..WAYS).map(|way| first ^ way).find(|&slot| self.slots[slot] == wanted);
        if let Some(slot) = holding(hash) {
            return (slot, false);
        }
        // Otherwise in turn, so that two stacks do not push each other out for ever.
        let slot = holding(0).unwrap_or(first ^ (self.evictions % WAYS));
        let start = self.buffer.frames.len();
        let thread = self.layout.read_own_frames(&mut self.buffer.frames, |code| !self.libraries.contains(&code));
        if self.buffer.frames.len() - start > DEEPEST {
            self.buffer.frames.truncate(start);
            self.trail.clear();
            self.add_deep_stack(thread, allocates);
            return (DEEP_SLOT, true);
        }
        self.add_stack(thread, 0, start, allocates);
        (self.slots[slot], self.evictions) = (hash, self.evictions + 1);
        (slot, true)
    }

    #[cold]
    fn add_deep_stack(&mut self, thread: usize, allocates: bool) -> Receivers {
        let module_call = allocates.then_some(self.module_call);
        let (start, is_watched) = (self.buffer.frames.len(), |code| !self.libraries.contains(&code));
        let (kept, modules) =
            self.layout.follow_own_frames(&mut self.trail, &mut self.buffer.frames, module_call, is_watched);
        self.deep_thread = (self.trail.depth() > DEEPEST).then_some(thread);
        self.add_stack(thread, kept, start, allocates);
        modules
    }

    /// Its own frames are the buffer's from `start` on.
    fn add_stack(&mut self, thread: usize, kept: usize, start: usize, allocates: bool) {
        let added = &self.buffer.frames[start..];
        self.buffer.stacks.push(NewStack { thread, kept, added: added.len() });
        if allocates {
            let add = |hash, frame: &RawFrame| FxBuildHasher.hash_one((hash, frame.code, frame.offset));
            let hash = added.iter().take(DEEPEST).fold(0, add);
            let (word, bit) = (&mut self.known_stacks[(hash >> 6) as usize % KNOWN_STACK_WORDS], 1 << (hash % 64));
            if *word & bit == 0 {
                (*word, self.steady_events) = (*word | bit, 0);
            }
        }
    }

    #[cold]
    fn add_position(&mut self, slot: usize) {
        self.is_position_due = false;
        self.buffer.entries.push(Entry { event: Event::Position(now()), slot: slot as u16, is_fresh: false });
    }

    /// Hands over the entries that wait, for an empty buffer.
    pub fn swap_buffer(&mut self, buffer: &mut EventBuffer) {
        std::mem::swap(&mut self.buffer, buffer);
    }

    /// Has the next allocation or free note the time, if the program is in a steady state.
    pub fn ask_position(&mut self, has_gpu: bool) -> bool {
        (self.is_position_due, self.has_gpu) = (self.is_steady(), has_gpu);
        self.is_position_due
    }

    pub fn cancel_position(&mut self) {
        self.is_position_due = false;
    }

    fn is_steady(&self) -> bool {
        self.steady_events >= STEADY_EVENTS
    }

    pub fn end_steady_state(&mut self) {
        self.steady_events = 0;
    }

    /// Makes each stack count as new again.
    pub fn forget_stacks(&mut self) {
        self.slots.fill(0);
        self.known_stacks.fill(0);
    }

    pub fn answer_lines(&mut self) {
        self.answers_due = ANSWERS;
    }
}
