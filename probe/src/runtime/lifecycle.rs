//! Starts and stops the probe and its two threads.
//!
//! A job may have hundreds of workers that never use a tensor. So a worker's probe sleeps, with no thread and no socket,
//! until its first tensors.

use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pyo3::prelude::*;
use vramlens_ledger::Ledger;
use vramlens_protocol::place::Device;
use vramlens_protocol::probe::{Notice, ProcessRole};

use super::ticker::Ticker;
use super::{clock, job, monitoring, progress, rank, termination};
use crate::allocators::hooks;
use crate::cpython::code_hook::on_code_death;
use crate::cpython::layout::Layout;
use crate::heap::{labels, schedule, stress, suspects};
use crate::os::fork::{self, Forked, PerProcess};
use crate::os::lock::lock;
use crate::os::{marker, memory, socket};
use crate::tracking::codes::Codes;
use crate::tracking::probe::Callbacks;
use crate::tracking::switch::catching_panics;
use crate::tracking::{event_queue, state, switch};
use crate::transport::notices;
use crate::transport::publisher::Publisher;

/// Fewer bytes of CPU tensors show in no report.
const WAKING_BYTES: u64 = 1 << 20;
/// Between the sender's ticks, once one has panicked.
const AFTER_PANIC: Duration = Duration::from_millis(500);

/// Taken before the probe's lock, and never with the GIL held.
static PUBLISHER: PerProcess<Mutex<Option<Publisher>>> = PerProcess::new(Mutex::new(None));
/// May be taken under the probe's lock. Nothing is waited for under it.
static TICKERS: PerProcess<Mutex<Vec<Ticker>>> = PerProcess::new(Mutex::new(Vec::new()));
static IS_ASLEEP: AtomicBool = AtomicBool::new(false);
static HAS_RUNNER: AtomicBool = AtomicBool::new(false);

fn after_fork(forked: &Forked) {
    state::after_fork(forked);
    event_queue::after_fork(forked);
    schedule::after_fork(forked);
    suspects::after_fork(forked);
    labels::after_fork();
    socket::close_all(forked);
    PUBLISHER.renew(forked);
    TICKERS.renew(forked);
    termination::after_fork();
    IS_ASLEEP.store(false, Ordering::SeqCst);
}

#[derive(FromPyObject)]
pub struct Options {
    is_kernel: bool,
    is_worker: bool,
    is_loader: bool,
    /// Whether it sleeps until it is woken, though it is no worker.
    is_deferred: bool,
    libraries: Vec<PathBuf>,
    included: Vec<String>,
    runner: Option<PathBuf>,
}

#[pyfunction]
fn start(py: Python<'_>, options: Options) -> PyResult<()> {
    fork::in_each_child(after_fork);
    let mut publisher = Publisher::new(options.is_kernel, rank::variable("RANK"), options.runner.clone());
    let sleeps = options.is_worker || options.is_deferred;
    if !sleeps {
        publisher.open()?;
    }
    if let Some(runner) = &options.runner {
        marker::leave(runner);
        termination::catch(py);
    }
    progress::begin(options.runner.clone().filter(|_| !options.is_loader));
    HAS_RUNNER.store(options.runner.is_some(), Ordering::SeqCst);
    let layout = match std::env::var_os("VRAMLENS_SAMPLED").filter(|value| !value.is_empty()) {
        Some(_) => Err("VRAMLENS_SAMPLED is set".to_owned()),
        None => Layout::verified(py)?,
    };
    stress::start(py)?;
    on_code_death(py, state::forget_code);
    hooks::count_cpu(!options.is_loader);
    let callbacks =
        Callbacks { on_allocation, on_growth: schedule::request_for_growth, on_unlabelled: labels::request };
    state::activate(Codes::new(options.libraries, options.included), layout.clone().ok(), callbacks);
    let sees_lines = layout.is_ok() && monitoring::start_monitoring(py)?;
    let host_limit = memory::limit();
    state::with(|probe| {
        (probe.ledger.status.sees_lines, probe.ledger.status.host_limit) = (sees_lines, host_limit);
        probe.ledger.status.sampled_because = layout.err();
        probe.ledger.status.role = role(options.is_worker, options.is_loader);
    });
    rank::begin(None);
    py.detach(|| *lock(&PUBLISHER) = Some(publisher));
    IS_ASLEEP.store(true, Ordering::SeqCst);
    Ok(if sleeps { Ok(()) } else { start_threads() }?)
}

fn role(is_worker: bool, is_loader: bool) -> ProcessRole {
    match (is_worker, is_loader) {
        (_, true) => ProcessRole::Loader,
        (true, _) => ProcessRole::Worker,
        _ => ProcessRole::Program,
    }
}

/// Needs no GIL. If there is no thread to be had, `stop` still sends all.
#[pyfunction]
pub fn wake() {
    is_asleep().then(|| notices::give(Notice::Awake));
    let _ = start_threads();
}

fn start_threads() -> io::Result<()> {
    let mut tickers = lock(&TICKERS);
    if IS_ASLEEP.swap(false, Ordering::SeqCst) {
        let mut rank = HAS_RUNNER.load(Ordering::SeqCst).then(rank::Watch::default);
        tickers.push(Ticker::spawn("vramlens-clock", move || {
            rank.iter_mut().for_each(rank::Watch::tick);
            clock::tick()
        })?);
        tickers.push(Ticker::spawn("vramlens-send", send)?);
        termination::set_sending(true);
    }
    Ok(())
}

fn on_allocation(ledger: &Ledger, device: Device) {
    stress::request();
    if IS_ASLEEP.load(Ordering::Relaxed) {
        let is_used = device != Device::Cpu || ledger.level() >= WAKING_BYTES || ledger.has_stepped();
        if is_used { wake() } else { progress::note_small_tensor() }
    }
}

#[pyfunction]
fn is_asleep() -> bool {
    IS_ASLEEP.load(Ordering::SeqCst)
}

fn send() -> Duration {
    let is_last = termination::is_dying();
    let mut publisher = lock(&PUBLISHER);
    if is_last {
        state::with(|probe| {
            probe.ledger.end_run();
            probe.ledger.status.signal = termination::signal();
        });
    }
    let tick = |it: &mut Publisher| catching_panics(|| if is_last { it.send_all() } else { it.tick() });
    let interval = publisher.as_mut().and_then(tick).unwrap_or(AFTER_PANIC);
    if is_last {
        termination::pass_on();
    }
    interval
}

/// Sends the last figures and ends the probe's threads. The hooks stay in place, and only forward.
#[pyfunction]
fn stop(py: Python<'_>) -> PyResult<()> {
    switch::deactivate();
    py.detach(|| {
        let mut tickers = lock(&TICKERS);
        let (was_asleep, running) = (IS_ASLEEP.swap(false, Ordering::SeqCst), std::mem::take(&mut *tickers));
        drop(tickers);
        termination::set_sending(false);
        running.into_iter().for_each(Ticker::stop);
        if let Some(mut publisher) = lock(&PUBLISHER).take().filter(|_| !was_asleep) {
            publisher.tick();
        }
        state::discard();
        termination::pass_on();
    });
    monitoring::stop_monitoring(py)
}

/// Marks the start or end of a run on the timeline, and tells the servers at once.
pub fn announce(py: Python<'_>) {
    let visible = std::env::var("CUDA_VISIBLE_DEVICES").ok();
    if state::with(|probe| probe.ledger.status.visible_devices = visible).is_none() {
        return;
    }
    rank::refresh(py);
    if is_asleep() {
        return;
    }
    clock::mark_position(py);
    py.detach(|| {
        lock(&PUBLISHER).iter_mut().for_each(Publisher::pause);
        lock(&TICKERS).iter().for_each(Ticker::wake);
    });
    // The sample taken during the pause must have a position on either side.
    clock::mark_position(py);
}

/// Why nobody can see the figures for now, if that is so.
#[pyfunction]
fn unreachable_because(py: Python<'_>) -> Option<String> {
    py.detach(|| lock(&PUBLISHER).as_ref()?.unreachable_because())
}

/// The process is a DataLoader's worker, so what it has made so far is of no interest.
#[pyfunction]
fn mark_as_loader_worker() {
    state::with(|probe| {
        probe.ledger.status.role = ProcessRole::Loader;
        probe.ledger.end_run();
    });
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let functions = [
        wrap_pyfunction!(start, module)?,
        wrap_pyfunction!(wake, module)?,
        wrap_pyfunction!(is_asleep, module)?,
        wrap_pyfunction!(termination::await_last_update, module)?,
        wrap_pyfunction!(stop, module)?,
        wrap_pyfunction!(unreachable_because, module)?,
        wrap_pyfunction!(mark_as_loader_worker, module)?,
        wrap_pyfunction!(rank::set_spawn_index, module)?,
    ];
    functions.into_iter().try_for_each(|function| module.add_function(function))?;
    module.add_class::<termination::SetSignal>()?;
    progress::export(module)?;
    job::export(module)
}
