//! Evidence of whether the program's work ran: what it made, which errors it met, and how the process ended.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::{
    PyArithmeticError, PyAssertionError, PyAttributeError, PyBaseException, PyException, PyLookupError, PyMemoryError,
    PyNameError, PyOSError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};
use vramlens_ledger::ErrorEvent;
use vramlens_protocol::probe::{Exception, Notice};

use crate::cpython::frames::{RawFrame, this_thread};
use crate::os::{exit, symbols};
use crate::tracking::state;
use crate::transport::notices;

const LONGEST_MESSAGE: usize = 200;

/// Reading the whole stack for each frame that an error leaves would take the square of its depth.
const DEEPEST_STACK: usize = 256;

thread_local! {
    /// An error, and how many more of its events are passed over.
    static TOO_DEEP: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

static HAS_TOLD_OF_TENSORS: AtomicBool = AtomicBool::new(false);

/// `runner` is `None` where nobody is to be told.
pub fn begin(runner: Option<PathBuf>) {
    runner.iter().for_each(|_| exit::observe(note_exit));
    notices::address_to(runner);
    HAS_TOLD_OF_TENSORS.store(false, Ordering::Relaxed);
}

/// For each allocation of a worker whose probe sleeps on.
pub fn note_small_tensor() {
    if !HAS_TOLD_OF_TENSORS.swap(true, Ordering::Relaxed) {
        notices::give(Notice::SmallTensors);
    }
}

#[pyfunction]
fn note_exit(status: i32) {
    if status & 0xff != 0 && symbols::loaded("libc10.so").is_some() {
        notices::give(Notice::Failed(status & 0xff));
    }
}

#[pyfunction]
fn note_optimizer() {
    state::with(|probe| probe.ledger.status.progress.has_optimizer = true);
}

/// `--steps` is about to end the process.
#[pyfunction]
fn note_stop() {
    state::with(|probe| probe.ledger.status.is_stopped = true);
}

/// Only the first that passed through the user's code counts. `frames` are file names and lines, outermost first.
#[pyfunction]
fn note_thread_death(class: String, message: String, frames: Vec<(String, i32)>) -> bool {
    let is_noted = state::with(|probe| {
        let site = frames.iter().rev().find_map(|(file, line)| probe.codes.site(&mut probe.ledger, file, *line))?;
        let status = Some(&mut probe.ledger.status).filter(|status| !status.is_stopped)?;
        status.thread_exception.get_or_insert(Exception { class, message, site: Some(site) });
        Some(())
    });
    is_noted.flatten().is_some()
}

/// For `sys.monitoring`. `offset` is the handler's.
#[pyfunction]
pub fn on_handled(code: &Bound<'_, PyAny>, offset: i32, error: &Bound<'_, PyAny>) {
    note_error(code, Some(offset), error);
}

/// For `sys.monitoring`.
#[pyfunction]
pub fn on_unwind(code: &Bound<'_, PyAny>, _offset: &Bound<'_, PyAny>, error: &Bound<'_, PyAny>) {
    note_error(code, None, error);
}

fn note_error(code: &Bound<'_, PyAny>, handler: Option<i32>, error: &Bound<'_, PyAny>) -> Option<()> {
    let (py, frame) = (code.py(), RawFrame::of_code(code));
    let (id, (deep_id, left)) = (error.as_ptr().addr(), TOO_DEEP.take());
    if id == deep_id && left > 0 {
        TOO_DEEP.set((id, left - 1));
        return None;
    }
    let may_mean_no_more = error.is_instance_of::<PyLookupError>() || error.is_instance_of::<PyOSError>();
    ((may_mean_no_more || is_fault(error)) && state::is_user_code(&frame)).then_some(())?;
    let (class, message) = (class_name(error)?, first_words(error));
    let message = message.unwrap_or_default();
    state::with(|probe| {
        let handler = match handler {
            // An `except` has its line from its second instruction. Python's own handlers, which raise again, have none.
            Some(offset) => {
                Some([offset, offset + 2].iter().find_map(|&at| probe.user_code(&frame)?.statement(&frame, at))?)
            }
            None => None,
        };
        let frames = probe.layout?.running_frames(py, this_thread());
        TOO_DEEP.set((id, frames.len().saturating_sub(DEEPEST_STACK)));
        probe.capture_now(this_thread(), frames);
        probe.ledger.note_exception(&probe.captured, ErrorEvent { id, class, message, may_mean_no_more, handler });
        Some(())
    })?
}

/// Other classes, such as `StopIteration`, `queue.Empty` and a program's own `EarlyStop`, are ways to leave a loop.
fn is_fault(error: &Bound<'_, PyAny>) -> bool {
    error.is_exact_instance_of::<PyException>()
        || error.is_instance_of::<PyRuntimeError>()
        || error.is_instance_of::<PyValueError>()
        || error.is_instance_of::<PyTypeError>()
        || error.is_instance_of::<PyAttributeError>()
        || error.is_instance_of::<PyAssertionError>()
        || error.is_instance_of::<PyNameError>()
        || error.is_instance_of::<PyArithmeticError>()
        || error.is_instance_of::<PyMemoryError>()
}

/// Read through `type`, past any metaclass.
fn class_name(error: &Bound<'_, PyAny>) -> Option<String> {
    let getter = error.py().get_type::<PyType>().getattr("__dict__").ok()?.get_item("__name__").ok()?;
    getter.call_method1("__get__", (error.get_type(),)).ok()?.extract().ok()
}

/// Read through the base class, as `str()` could run the user's code.
fn first_words(error: &Bound<'_, PyAny>) -> Option<String> {
    let getter = error.py().get_type::<PyBaseException>().getattr("args").ok()?;
    let arguments = getter.call_method1("__get__", (error,)).ok()?.cast_into::<PyTuple>().ok()?;
    let text = arguments.iter().find_map(|argument| argument.cast_into::<PyString>().ok())?;
    Some(text.to_string_lossy().lines().next()?.chars().take(LONGEST_MESSAGE).collect())
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let functions = [
        wrap_pyfunction!(note_exit, module)?,
        wrap_pyfunction!(note_optimizer, module)?,
        wrap_pyfunction!(note_stop, module)?,
        wrap_pyfunction!(note_thread_death, module)?,
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function))
}
