//! All that the probe's lock guards.

use std::thread::Thread;

use vramlens_ledger::phases::StackPhase;
use vramlens_ledger::{CapturedStack, Ledger};
use vramlens_protocol::place::Device;

use super::codes::Codes;
use super::event_buffer::{EventBuffer, Slot};
use crate::cpython::frames::RawFrame;
use crate::cpython::layout::Layout;

pub struct Probe {
    pub ledger: Ledger,
    pub codes: Codes,
    /// `None` where frames can only be read through Python's API.
    pub layout: Option<Layout>,
    /// The thread that runs the script or the current cell.
    pub main_thread: usize,
    /// The latest captured stack, and the frames it was made from.
    pub captured: CapturedStack,
    pub levels: Vec<Level>,
    /// Changes whenever the same frames may have come to mean something else.
    pub epoch: u64,
    /// The event queue's spare buffer, and the stacks that its entries name.
    pub buffer: EventBuffer,
    pub slots: Vec<Slot>,
    /// The ledger's answer to the latest line or jump event.
    pub is_wanted: bool,
    /// Whether an entry of the event queue has given the clock its position.
    pub has_position: bool,
    pub clock: Option<Thread>,
    pub callbacks: Callbacks,
}

/// How things stand once a stack has been read as far as one frame. Most of a stack is as it was the last time.
#[derive(Clone, Copy)]
pub struct Level {
    pub frame: RawFrame,
    pub stack_phase: StackPhase,
    pub user_frames: usize,
    pub is_library: bool,
    /// The index of the innermost level that is outside PyTorch, if that is a library's.
    pub third_party: Option<usize>,
}

/// How the layers above are told. They are called with the lock held.
#[derive(Clone, Copy)]
pub struct Callbacks {
    pub on_allocation: fn(&Ledger, Device),
    /// Is told whether any thread may take the snapshot. Returns whether there is time for one.
    pub on_growth: fn(&mut Ledger, bool) -> bool,
    /// A new peak has blocks whose modules are not known.
    pub on_unlabelled: fn(),
}
