//! The probe's one lock.
//!
//! Whoever holds it never waits for the GIL and runs no Python code: the allocator hook takes it with PyTorch's
//! own lock held.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use vramlens_ledger::{Frame, Ledger, Sighting};

use crate::codes::{Code, Codes};
use crate::frames::{CodeFacts, Layout, RawFrame, this_thread};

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
    let outcome = catch_unwind(AssertUnwindSafe(|| work(probe)));
    if outcome.is_err() {
        deactivate();
        probe.ledger.status.failure = Some("the probe met an internal error and switched itself off".to_owned());
    }
    outcome.ok()
}

/// The ledger, even after measuring has stopped.
pub fn read<T>(work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
    lock(&PROBE).as_mut().map(|probe| work(&mut probe.ledger))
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
        (seen.thread, seen.is_worker, seen.inside_model) = (thread, thread != self.main_thread, false);
        let mut called_by_library = false;
        for frame in frames.iter().rev() {
            match self.codes.get(&mut self.ledger, frame, || facts(frame)) {
                Code::User(code) => {
                    let Some(statement) = code.statement(frame, frame.offset) else { continue };
                    seen.frames.push(Frame {
                        address: frame.address,
                        code: code.id,
                        definition: code.definition,
                        statement,
                        offset: frame.offset,
                        bindings: self.layout.map_or(0, |layout| layout.bindings(frame, code.is_function)),
                        called_by_library: std::mem::take(&mut called_by_library),
                        inside_model: seen.inside_model,
                    });
                    continue;
                }
                Code::ModuleCall => seen.inside_model = true,
                Code::ThreadStart => seen.is_worker = false,
                Code::Library => {}
            }
            called_by_library = true;
        }
    }

    /// The user's part of a frame that has been sighted or that this thread is running.
    pub fn user_code(&mut self, frame: &RawFrame) -> Option<&mut crate::codes::UserCode> {
        let layout = self.layout?;
        match self.codes.get(&mut self.ledger, frame, || layout.facts(frame)) {
            Code::User(code) => Some(code),
            _ => None,
        }
    }
}
