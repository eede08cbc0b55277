//! Runs the job under `vramlens run --simulate`, as many at a time as the machine has room for.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::num::NonZero;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tempfile::TempDir;
use vramlens_analysis::replay::Recording;
use vramlens_protocol::simulation::{Change, ReadKind};
use vramlens_protocol::size::precise;

use super::outcome::Outcome;
use super::variable::Variable;
use crate::lock::lock;
use crate::simulation::plan::{Replacement, Trial};

const POLL: Duration = Duration::from_millis(20);
const MOST_AT_ONCE: usize = 4;
const OUTPUT_LINES: usize = 20;

pub struct Job {
    /// What `vramlens run` is given after its own options.
    pub words: Vec<OsString>,
    pub directory: PathBuf,
    /// A file, and the bytes that stand for it.
    pub source: Option<(PathBuf, Vec<u8>)>,
    pub memory: u64,
    pub steps: Option<u64>,
    pub variable: Option<Variable>,
    pub prices_options: bool,
}

pub struct Watcher {
    pub on_progress: Box<dyn Fn(String) + Send + Sync>,
    pub is_cancelled: Arc<AtomicBool>,
}

impl Watcher {
    /// For a terminal.
    pub fn until_signal(on_progress: impl Fn(String) + Send + Sync + 'static) -> Result<Watcher> {
        let watcher = Watcher { on_progress: Box::new(on_progress), is_cancelled: Arc::default() };
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register(signal, watcher.is_cancelled.clone())?;
        }
        Ok(watcher)
    }
}

/// How one run differs from the job as it stands.
#[derive(Clone, Default)]
pub struct Setup {
    pub value: Option<u64>,
    pub changes: Vec<Change>,
    pub contrasted: Vec<ReadKind>,
}

pub struct Trials<'a> {
    job: &'a Job,
    watcher: &'a Watcher,
    folder: TempDir,
    begun: AtomicU64,
    /// By their descriptions.
    outcomes: Mutex<HashMap<String, Outcome>>,
    /// How many are running, and how many may.
    room: Mutex<(usize, usize)>,
}

impl<'a> Trials<'a> {
    pub fn new(job: &'a Job, watcher: &'a Watcher) -> Result<Self> {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("vramlens-fit-").permissions(permissions).tempdir_in("/tmp")?;
        fs::create_dir(folder.path().join("bytecode"))?;
        Ok(Trials {
            job,
            watcher,
            folder,
            begun: AtomicU64::new(0),
            outcomes: Mutex::default(),
            room: Mutex::new((0, 1)),
        })
    }

    pub fn run_all(&self, setups: impl IntoIterator<Item = Setup>) -> Result<Vec<Outcome>> {
        thread::scope(|scope| {
            let running: Vec<_> = setups.into_iter().map(|setup| scope.spawn(move || self.run(&setup))).collect();
            running.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }

    pub fn run(&self, setup: &Setup) -> Result<Outcome> {
        let what = self.describe(setup);
        if let Some(known) = lock(&self.outcomes).get(&what) {
            return Ok(known.clone());
        }
        while !self.takes_turn() {
            thread::sleep(POLL);
        }
        let outcome = self.run_now(setup, &what);
        let (running, most) = &mut *lock(&self.room);
        *running -= 1;
        let outcome = outcome?;
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        *most = outcome.copies_in_host_memory().clamp(1, cores.min(MOST_AT_ONCE));
        lock(&self.outcomes).insert(what, outcome.clone());
        Ok(outcome)
    }

    fn takes_turn(&self) -> bool {
        let (running, most) = &mut *lock(&self.room);
        let has_room = running < most;
        *running += usize::from(has_room);
        has_room
    }

    fn run_now(&self, setup: &Setup, what: &str) -> Result<Outcome> {
        let number = self.begun.fetch_add(1, Ordering::Relaxed) + 1;
        let [recording, output, source] =
            ["vramlens", "txt", "source"].map(|kind| self.folder.path().join(format!("{number}.{kind}")));
        (self.watcher.on_progress)(format!("run {number}, {what}"));
        let printed = File::create(&output)?;
        let mut command = self.command(setup, &recording, source)?;
        // In a group of its own, so that only this process hears Ctrl-C.
        command.stdin(Stdio::null()).stdout(printed.try_clone()?).stderr(printed).process_group(0);
        self.wait_for(command)?;
        let output = last_lines(&String::from_utf8_lossy(&fs::read(output)?));
        let recording = match Recording::open(&recording) {
            Ok(recording) if recording.end.is_some() => recording,
            _ => bail!("{}", output.trim_start_matches("vramlens: ")),
        };
        let outcome = Outcome::of(&recording, output)?;
        let result =
            outcome.failure().map_or(format!("needs {}", precise(outcome.price.needs_bytes)), |_| "failed".into());
        (self.watcher.on_progress)(format!("run {number}, {what}: {result}"));
        Ok(outcome)
    }

    fn command(&self, setup: &Setup, recording: &Path, content: PathBuf) -> Result<Command> {
        let Job { words, directory, source, memory, steps, variable, .. } = self.job;
        let (mut words, mut source) = (words.clone(), source.clone());
        if let Some((variable, value)) = variable.as_ref().zip(setup.value) {
            variable.set(value, &mut words, source.as_mut())?;
        }
        let write = |(file, bytes)| fs::write(&content, bytes).map(|()| Replacement { file, content: content.clone() });
        let trial = Trial {
            bytecode: self.folder.path().join("bytecode"),
            contrasted: setup.contrasted.clone(),
            changes: setup.changes.clone(),
            replacement: source.map(write).transpose()?,
        };
        let mut command = Command::new(env::current_exe()?);
        command.current_dir(directory).args(["run", "--format=json", "--output=/dev/null", "--record"]).arg(recording);
        command.arg(format!("--simulate={memory}")).args(steps.map(|steps| format!("--steps={steps}")));
        command.arg("--trial").arg(serde_json::to_string(&trial)?).args(words);
        Ok(command)
    }

    fn wait_for(&self, mut command: Command) -> Result<()> {
        let is_cancelled = || self.watcher.is_cancelled.load(Ordering::Relaxed);
        ensure!(!is_cancelled(), "cancelled");
        let mut child = command.spawn().context("cannot start a simulated run")?;
        while child.try_wait()?.is_none() {
            if is_cancelled() {
                let _ = kill_process(Pid::from_child(&child), Signal::TERM);
                child.wait()?;
                bail!("cancelled");
            }
            thread::sleep(POLL);
        }
        Ok(())
    }

    fn describe(&self, setup: &Setup) -> String {
        let value = self.job.variable.as_ref().zip(setup.value).map(|(it, value)| format!("{} = {value}", it.name()));
        let changes = setup.changes.iter().map(|change| change.id.clone());
        let contrast = setup.contrasted.iter().map(|kind| match kind {
            ReadKind::Selection => "full masks",
            ReadKind::Branch => "true conditions",
            ReadKind::Count => "integers read as 1",
            ReadKind::Real => "floats read as 1",
        });
        let contrast = contrast.map(str::to_owned);
        let parts: Vec<_> = value.into_iter().chain(changes).chain(contrast).collect();
        if parts.is_empty() { "as it stands".to_owned() } else { format!("with {}", parts.join(", ")) }
    }
}

fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n")
}
