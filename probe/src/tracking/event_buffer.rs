//! The event queue's entries. A stack is written out once, and named by its slot for as long as it keeps that.

use vramlens_ledger::{CapturedStack, Detail};
use vramlens_protocol::place::Device;

use crate::cpython::frames::RawFrame;

pub const SLOTS: usize = 2048;
/// For all deep stacks, which bounds the memory of the slots. Each is written as a change to the one before.
pub const DEEP_SLOT: usize = SLOTS;

#[derive(Clone, Copy)]
pub enum Event {
    /// A free has no size. Only a GPU has reserved bytes.
    Memory {
        device: Device,
        address: usize,
        size: u64,
        reserved: u64,
    },
    Line,
    JumpBack {
        from: i32,
        to: i32,
    },
    EnterBackward {
        retains_graph: bool,
        is_traced: bool,
    },
    LeaveBackward,
    Collecting(bool),
    /// The time of the entry before it.
    Position(u64),
}

pub struct Entry {
    pub event: Event,
    pub slot: u16,
    /// Whether the buffer's next stack takes over the slot.
    pub is_fresh: bool,
}

/// A stack that takes over a slot.
pub struct NewStack {
    pub thread: usize,
    /// How many of the slot's outermost frames stay, and how many of the buffer's are added to them.
    pub kept: usize,
    pub added: usize,
}

#[derive(Default)]
pub struct EventBuffer {
    pub entries: Vec<Entry>,
    pub stacks: Vec<NewStack>,
    /// Each stack's, innermost first.
    pub frames: Vec<RawFrame>,
    /// One for each allocation.
    pub details: Vec<Detail>,
}

/// The stack of an entry.
pub struct Stack<'a> {
    pub thread: usize,
    /// Outermost first.
    pub frames: &'a [RawFrame],
    /// How many of them the latest captured stack is known to have had too.
    pub unchanged: usize,
}

/// The stack that the entries with one number have, until a fresh one takes over.
#[derive(Default)]
pub struct Slot {
    pub thread: usize,
    /// Outermost first.
    pub frames: Vec<RawFrame>,
    /// What the ledger wants to know of them, once they have come twice.
    pub captured: Option<Box<CapturedStack>>,
    /// That holds for as long as the probe has this epoch.
    pub epoch: u64,
}

impl Slot {
    /// Takes the stack's own frames from the front of `frames`. Returns how many were kept.
    pub fn replace(&mut self, stack: &NewStack, frames: &mut &[RawFrame]) -> usize {
        self.thread = stack.thread;
        self.frames.truncate(stack.kept);
        self.frames.extend(frames.split_off(..stack.added).unwrap_or_default().iter().rev());
        stack.kept
    }

    pub fn stack(&self, unchanged: usize) -> Stack<'_> {
        Stack { thread: self.thread, frames: &self.frames, unchanged }
    }
}

impl EventBuffer {
    pub fn clear(&mut self) {
        self.entries.clear();
        self.stacks.clear();
        self.frames.clear();
        self.details.clear();
    }
}
