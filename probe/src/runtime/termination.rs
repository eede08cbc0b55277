//! Holds the end of the process back until its last figures are sent, and never for long.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::os::signals;

/// How long a process that is about to die waits for its last figures to be sent.
const TIMEOUT: Duration = Duration::from_millis(500);

/// The process whose sending thread runs. A forked child can be sent a signal before any of its code has run.
static SENDER: AtomicU32 = AtomicU32::new(0);
/// Set by a thread that is about to end the process, and cleared once the last figures are sent.
static IS_DYING: AtomicBool = AtomicBool::new(false);
static IS_TERMINATED: AtomicBool = AtomicBool::new(false);

pub fn after_fork() {
    [&IS_DYING, &IS_TERMINATED].into_iter().for_each(|flag| flag.store(false, SeqCst));
}

pub fn set_sending(is_sending: bool) {
    SENDER.store(if is_sending { std::process::id() } else { 0 }, SeqCst);
}

fn is_sending() -> bool {
    SENDER.load(SeqCst) == std::process::id()
}

/// The GIL keeps the program from setting a handler of its own meanwhile.
pub fn catch(_holds_gil: Python<'_>) {
    signals::catch_termination(on_termination);
}

/// The signal may have interrupted a thread that holds one of the locks. Then that thread goes on after the wait, and
/// the sender ends the process as soon as it is done.
fn on_termination() {
    if !is_sending() {
        return signals::terminate();
    }
    signals::terminate_after(2 * TIMEOUT);
    IS_TERMINATED.store(true, SeqCst);
    await_last_update();
    if !is_dying() {
        pass_on();
    }
}

pub fn is_dying() -> bool {
    IS_DYING.load(SeqCst)
}

pub fn signal() -> Option<i32> {
    IS_TERMINATED.load(SeqCst).then_some(libc::SIGTERM)
}

/// Once the last figures are sent.
pub fn pass_on() {
    if IS_TERMINATED.swap(false, SeqCst) {
        signals::terminate();
    }
    IS_DYING.store(false, SeqCst);
}

/// Takes no lock, so that a signal handler may call it, or a thread that ends a program which has hung.
#[pyfunction]
pub fn await_last_update() {
    let deadline = Instant::now() + TIMEOUT;
    IS_DYING.store(is_sending(), SeqCst);
    while is_dying() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Wraps `_signal.signal`, since a program that puts the default action back removes the probe's handler. It is native,
/// so that tracebacks do not have it.
#[pyclass(frozen, dict)]
pub struct SetSignal(Py<PyAny>);

#[pymethods]
impl SetSignal {
    #[new]
    fn new(original: Py<PyAny>) -> Self {
        Self(original)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(&self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<Py<PyAny>> {
        self.0.call(args.py(), args, kwargs).inspect(|_| catch(args.py()))
    }
}
