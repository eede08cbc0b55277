//! The probe's one lock.
//!
//! Whoever holds it never waits for the GIL and runs no Python code: the allocator hook takes it with PyTorch's
//! own lock held.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use vramlens_ledger::Ledger;

use super::codes::Codes;
use super::event_buffer::Event;
use super::event_queue;
use super::probe::{Callbacks, Probe};
use super::switch::{self, catching_panics, deactivate, is_active};
use crate::cpython::frames::{RawFrame, this_thread};
use crate::cpython::layout::Layout;
use crate::os::fork::{Forked, PerProcess};
use crate::os::lock::lock;

static HAS_STATE: AtomicBool = AtomicBool::new(false);
static PROBE: PerProcess<Mutex<Option<Probe>>> = PerProcess::new(Mutex::new(None));

pub fn activate(codes: Codes, layout: Option<Layout>, callbacks: Callbacks) {
    switch::watch();
    let (ledger, main_thread) = (Ledger::new(), this_thread());
    let (captured, levels, buffer, slots, is_wanted, has_position, clock) = Default::default();
    *lock(&PROBE) = Some(Probe {
        ledger,
        codes,
        layout,
        main_thread,
        captured,
        levels,
        epoch: 0,
        buffer,
        slots,
        is_wanted,
        has_position,
        clock,
        callbacks,
    });
    event_queue::open(layout);
    HAS_STATE.store(true, Ordering::Relaxed);
    switch::activate();
}

pub fn after_fork(forked: &Forked) {
    deactivate();
    PROBE.renew(forked);
    switch::REASON.renew(forked);
    HAS_STATE.store(false, Ordering::Relaxed);
}

/// Drops the state, which waits for any thread that is still reading frames.
pub fn discard() {
    *lock(&PROBE) = None;
    event_queue::open(None);
    HAS_STATE.store(false, Ordering::Relaxed);
}

/// Even once the probe is off, a code object must outlive a thread that is still taking in entries.
pub fn forget_code(address: usize) {
    if HAS_STATE.load(Ordering::Relaxed) {
        caught_up(|probe| probe.forget_code(address));
    }
}

/// Runs `work` if the probe is on. A panic in it switches the probe off and leaves the program running.
pub fn with<T>(work: impl FnOnce(&mut Probe) -> T) -> Option<T> {
    is_active().then(|| caught_up(work))?
}

/// The ledger, even after measuring has stopped.
pub fn read<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    caught_up(|probe| work(&mut probe.ledger))
}

fn caught_up<T>(work: impl FnOnce(&mut Probe) -> T) -> Option<T> {
    let mut probe = lock(&PROBE);
    let probe = probe.as_mut()?;
    catching_panics(|| {
        probe.catch_up();
        work(probe)
    })
}

/// Runs `fork` while no other thread can note an event, so that a copy gets the ledger whole. `fork` is given those of
/// the `blocks` that are certain to stay allocated.
pub fn frozen<T>(
    blocks: impl FnOnce(&Probe) -> Vec<Range<usize>>,
    fork: impl FnOnce(&[Range<usize>]) -> T,
) -> Option<T> {
    with(|probe| event_queue::frozen(blocks(probe), fork))
}

/// Notes an event of the calling thread. For a line or jump, returns whether more of them are wanted.
#[inline(always)]
pub fn note(event: Event) -> bool {
    event_queue::add(event).is_some_and(|may_wait| may_wait || take_in_now())
}

#[inline(never)]
fn take_in_now() -> bool {
    with(|probe| probe.is_wanted) == Some(true)
}

pub fn is_user_code(frame: &RawFrame) -> bool {
    with(|probe| probe.user_code(frame).is_some()) == Some(true)
}
