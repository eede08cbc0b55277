//! The probe's one lock.
//!
//! Whoever holds it never waits for the GIL and runs no Python code: the allocator hook takes it with PyTorch's
//! own lock held.

pub mod failure;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use vramlens_ledger::{Frame, Ledger, Sighting};
use vramlens_protocol::peaks::{Maker, Phase};
use vramlens_protocol::probe::Device;

use self::failure::contained;
use crate::codes::{Codes, UserCode};
use crate::frames::{CodeFacts, Layout, RawFrame, this_thread};
use crate::phases::{Part, Reading};

/// Checked before the lock, which a forked child may have inherited held.
static ACTIVE: AtomicBool = AtomicBool::new(false);
static PROBE: Mutex<Option<Probe>> = Mutex::new(None);

pub struct Probe {
    pub ledger: Ledger,
    pub codes: Codes,
    /// `None` where frames can only be read through Python's API.
    pub layout: Option<Layout>,
    /// The thread that runs the script or the current cell.
    pub main_thread: usize,
    /// The latest sighting, and the frames it was made from; reused so that events do not allocate.
    pub seen: Sighting,
    raw: Vec<RawFrame>,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn is_active() -> bool {
    ACTIVE.load(Ordering::Relaxed)
}

pub fn activate(codes: Codes, layout: Option<Layout>) {
    failure::watch();
    let (ledger, main_thread) = (Ledger::new(), this_thread());
    *lock(&PROBE) = Some(Probe { ledger, codes, layout, main_thread, seen: Sighting::default(), raw: Vec::new() });
    ACTIVE.store(true, Ordering::Relaxed);
}

pub extern "C" fn deactivate() {
    ACTIVE.store(false, Ordering::Relaxed);
}

/// Drops the state, which waits for any thread that is still reading frames.
pub fn discard() {
    *lock(&PROBE) = None;
}

/// Runs `work` if the probe is on. A panic in it switches the probe off and leaves the program running.
pub fn with<T>(work: impl FnOnce(&mut Probe) -> T) -> Option<T> {
    if !is_active() {
        return None;
    }
    let mut probe = lock(&PROBE);
    let probe = probe.as_mut()?;
    contained(|| work(probe))
}

/// The ledger, even after measuring has stopped.
pub fn read<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    lock(&PROBE).as_mut().and_then(|probe| contained(|| work(&mut probe.ledger)))
}

impl Probe {
    /// Sights the calling thread. Returns its innermost frame.
    pub fn sight_this_thread(&mut self) -> Option<RawFrame> {
        // SAFETY: a thread may read its own frames.
        unsafe { self.sight_thread(this_thread()) }
    }

    /// # Safety
    /// As for `Layout::frames`.
    pub unsafe fn sight_thread(&mut self, thread: usize) -> Option<RawFrame> {
        let layout = self.layout?;
        let mut raw = std::mem::take(&mut self.raw);
        raw.clear();
        // SAFETY: the caller's promise.
        raw.extend(unsafe { layout.frames(thread) });
        self.sight(thread, &raw, |frame| layout.facts(frame));
        self.raw = raw;
        self.raw.first().copied()
    }

    /// Fills `seen` from a thread's frames, innermost first.
    pub fn sight(&mut self, thread: usize, frames: &[RawFrame], facts: impl Fn(&RawFrame) -> CodeFacts) {
        let seen = &mut self.seen;
        seen.frames.clear();
        let (mut reading, mut called_by_library) = (Reading::new(thread == self.main_thread), false);
        for frame in frames.iter().rev() {
            let code = self.codes.get(&mut self.ledger, frame, || facts(frame));
            reading.enter(code.part);
            let Some(code) = &mut code.user else {
                called_by_library = true;
                continue;
            };
            let Some(statement) = code.statement(frame, frame.offset) else { continue };
            seen.frames.push(Frame {
                address: frame.address,
                code: code.id,
                definition: code.definition,
                statement,
                offset: frame.offset,
                bindings: self.layout.map_or(0, |layout| layout.bindings(frame, code.is_function)),
                called_by_library: std::mem::take(&mut called_by_library),
                inside_model: reading.inside_model,
                in_hook: reading.phase == Phase::Hook,
            });
        }
        (seen.thread, seen.is_worker, seen.inside_model) = (thread, reading.is_worker, reading.inside_model);
        let place = frames.first().map_or((0, 0), |frame| (frame.code, frame.offset));
        (seen.phase, seen.place, seen.maker) = (reading.phase, place, None);
    }

    /// Adds to the latest sighting the library line that is allocating: another's in preference to PyTorch's.
    pub fn trace_maker(&mut self) {
        let Some(layout) = self.layout else { return };
        for frame in &self.raw {
            let code = self.codes.get(&mut self.ledger, frame, || layout.facts(frame));
            let is_another_library = matches!(code.part, Part::Other | Part::Step);
            if code.user.is_none() && (is_another_library || self.seen.maker.is_none()) {
                self.seen.maker = Some(code.maker(frame, || layout.facts(frame)));
            }
            if code.user.is_some() || is_another_library {
                return;
            }
        }
    }

    /// Tells the statements for which the block just allocated is the largest how they led to it.
    pub fn trace_beneath(&mut self, device: Device, size: u64) {
        let Some(layout) = self.layout else { return };
        for address in self.ledger.outdone_by(&self.seen, device, size) {
            let mut frames = Vec::new();
            for frame in self.raw.iter().take_while(|frame| frame.address != address) {
                let code = self.codes.get(&mut self.ledger, frame, || layout.facts(frame));
                if code.user.is_none() && !matches!(code.part, Part::ModuleCall | Part::Wrapper) {
                    frames.push(Maker::clone(&code.maker(frame, || layout.facts(frame))));
                }
            }
            frames.reverse();
            self.ledger.set_beneath(&self.seen, address, device, size, frames);
        }
    }

    /// The user's part of code that is alive.
    pub fn user_code(&mut self, frame: &RawFrame) -> Option<&mut UserCode> {
        let layout = self.layout?;
        self.codes.get(&mut self.ledger, frame, || layout.facts(frame)).user.as_deref_mut()
    }
}
