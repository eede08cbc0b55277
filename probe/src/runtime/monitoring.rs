//! What Python calls as the program runs. All native, so that tracebacks, debuggers and Dynamo never see them.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyTuple};

use super::progress;
use crate::cpython::frames::RawFrame;
use crate::heap::suspects::{gradients, stores};
use crate::heap::{labels, schedule, stress};
use crate::tracking::event_buffer::Event;
use crate::tracking::state;
use crate::tracking::switch::catching_panics;

/// The ids that CPython leaves unassigned.
const FREE_TOOL_IDS: [u8; 2] = [4, 3];
const TOOL_NAME: &str = "vramlens";

struct Monitoring {
    module: Py<PyAny>,
    disable: Py<PyAny>,
    tool: u8,
    global_events: u32,
    local_events: u32,
}

static MONITORING: PyOnceLock<Option<Monitoring>> = PyOnceLock::new();

fn monitoring(py: Python<'_>) -> Option<&'static Monitoring> {
    MONITORING.get(py)?.as_ref()
}

/// Starts line and jump events in user code, on Python 3.12 and later. Without them the ledger infers executions.
/// Returns whether there are any.
pub fn start_monitoring(py: Python<'_>) -> PyResult<bool> {
    let Some(monitoring) = MONITORING.get_or_try_init(py, || claim_tool(py))? else { return Ok(false) };
    monitoring.module.call_method1(py, "set_events", (monitoring.tool, monitoring.global_events))?;
    Ok(true)
}

pub fn stop_monitoring(py: Python<'_>) -> PyResult<()> {
    if let Some(monitoring) = monitoring(py) {
        monitoring.module.call_method1(py, "set_events", (monitoring.tool, 0))?;
    }
    Ok(())
}

fn claim_tool(py: Python<'_>) -> PyResult<Option<Monitoring>> {
    let Some(module) = py.import("sys")?.getattr_opt("monitoring")? else { return Ok(None) };
    let claim = |&tool: &u8| module.call_method1("use_tool_id", (tool, TOOL_NAME)).is_ok();
    let Some(tool) = FREE_TOOL_IDS.into_iter().find(claim) else { return Ok(None) };
    let register = |name: &str, callback| {
        let event: u32 = module.getattr("events")?.getattr(name)?.extract()?;
        module.call_method1("register_callback", (tool, event, callback)).map(|_| event)
    };
    let global_events = register("PY_START", wrap_pyfunction!(on_start, py)?)?
        | register("EXCEPTION_HANDLED", wrap_pyfunction!(progress::on_handled, py)?)?
        | register("PY_UNWIND", wrap_pyfunction!(progress::on_unwind, py)?)?;
    let local_events =
        register("LINE", wrap_pyfunction!(on_line, py)?)? | register("JUMP", wrap_pyfunction!(on_jump, py)?)?;
    Ok(Some(Monitoring {
        disable: module.getattr("DISABLE")?.unbind(),
        module: module.unbind(),
        tool,
        global_events,
        local_events,
    }))
}

/// Turns a code object's events on, those that were muted too.
fn arm(code: &Bound<'_, PyAny>) {
    let Some(monitoring) = monitoring(code.py()) else { return };
    for events in [0, monitoring.local_events] {
        let _ = monitoring.module.call_method1(code.py(), "set_local_events", (monitoring.tool, code, events));
    }
}

/// For the calls that had begun before the probe was attached, which will not report their start.
pub fn arm_running(py: Python<'_>) {
    let running = state::with(|probe| {
        let mut frames = probe.layout.map(|layout| layout.running_frames(py, probe.main_thread)).unwrap_or_default();
        frames.retain(|frame| probe.user_code(frame).is_some());
        frames
    });
    running.into_iter().flatten().for_each(|frame| arm(&frame.code_object(py)));
}

pub fn rearm(py: Python<'_>) {
    let codes = state::with(|probe| {
        probe.ledger.take_rearms().into_iter().filter_map(|id| probe.codes.with_id(id)).collect::<Vec<_>>()
    });
    // All are referenced before any Python code can run and free one.
    codes.into_iter().flatten().map(|code| code.code_object(py)).collect::<Vec<_>>().iter().for_each(arm);
}

fn keep_if(py: Python<'_>, is_wanted: bool) -> Option<Py<PyAny>> {
    if is_wanted { None } else { monitoring(py).map(|monitoring| monitoring.disable.clone_ref(py)) }
}

#[pyfunction]
fn on_start(code: &Bound<'_, PyAny>, _offset: &Bound<'_, PyAny>) -> Option<Py<PyAny>> {
    if state::with(|probe| probe.user_code(&RawFrame::of_code(code)).is_some()) == Some(true) {
        arm(code);
    }
    keep_if(code.py(), false)
}

#[pyfunction]
fn on_line(code: &Bound<'_, PyAny>, _line: &Bound<'_, PyAny>) -> Option<Py<PyAny>> {
    let is_wanted = state::note(Event::Line);
    let is_watching = stores::is_watching();
    if is_watching {
        catching_panics(|| watch_stores(code.py()));
    }
    schedule::take_if_wanted(code.py());
    labels::take_if_wanted(code.py());
    stress::take_if_due(code.py());
    keep_if(code.py(), is_wanted || is_watching || stress::is_on())
}

/// A line that stores a tensor often allocates nothing, and so has been muted.
fn watch_stores(py: Python<'_>) {
    if stores::take_new() {
        let codes = state::with(|probe| {
            probe.ledger.unmute_lines();
            probe.codes.users()
        });
        codes.into_iter().flatten().map(|code| code.code_object(py)).collect::<Vec<_>>().iter().for_each(arm);
    }
    stores::note_line();
}

#[pyfunction]
fn on_jump(code: &Bound<'_, PyAny>, from: i32, to: i32) -> Option<Py<PyAny>> {
    keep_if(code.py(), to <= from && state::note(Event::JumpBack { from, to }))
}

/// For `gc.callbacks`.
#[pyfunction]
pub fn on_collection(phase: &str, _info: &Bound<'_, PyAny>) {
    state::note(Event::Collecting(phase == "start"));
}

/// `torch.compile` traces a backward pass on stand-ins for tensors, whether or not the program trains.
fn is_traced(arguments: &Bound<'_, PyTuple>) -> Option<bool> {
    let root = arguments.get_item(0).ok()?.cast_into::<PyTuple>().ok()?.get_item(0).ok()?;
    let (class, name) = (root.get_type(), root.get_type().name().ok()?);
    let is_named_so = name == "FunctionalTensor" || name == "FakeTensor";
    Some(is_named_so && class.module().ok()?.to_str().ok()?.starts_with("torch._subclasses."))
}

/// Wraps the autograd engine's `run_backward`, so that its threads' allocations go to the line that waits for them.
#[pyclass(frozen)]
pub struct RunBackward(Py<PyAny>);

#[pymethods]
impl RunBackward {
    #[new]
    fn new(original: Py<PyAny>) -> Self {
        Self(original)
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(&self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<Py<PyAny>> {
        let is_set = |position| args.get_item(position).is_ok_and(|flag| flag.is(PyBool::new(args.py(), true)));
        // The engine takes the roots, their gradients, `retain_graph`, `create_graph` and the inputs.
        let is_usual = args.len() > 4;
        let has_inputs =
            || args.get_item(4).is_ok_and(|inputs| inputs.cast::<PyTuple>().is_ok_and(|it| !it.is_empty()));
        let retains_graph = is_usual && is_set(2) && !(is_set(3) && has_inputs());
        state::note(Event::EnterBackward { retains_graph, is_traced: is_traced(args) == Some(true) });
        if is_usual && gradients::is_watching() {
            let (roots, inputs) = (args.get_item(0)?, args.get_item(4)?);
            catching_panics(|| gradients::note_backward(&roots, &inputs));
        }
        let outcome = self.0.call(args.py(), args, kwargs);
        state::note(Event::LeaveBackward);
        outcome
    }
}
