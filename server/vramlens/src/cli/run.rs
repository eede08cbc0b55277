//! `vramlens run`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};

use anyhow::{Result, bail, ensure};
use vramlens_analysis::diagnosis::Diagnosed;
use vramlens_protocol::probe::Origin;
use vramlens_protocol::recording::{End, Exit};
use vramlens_protocol::simulation::{Contrast, ReadKind};
use vramlens_report::coverage::Unseen;
use vramlens_report::coverage::kinds::NOT_MEASURED;
use vramlens_report::process::of_launch;
use vramlens_report::run_status::RunStatus;
use vramlens_session::Session;

use super::conclusion::conclude;
use super::gates::{Gates, parse_card_size};
use super::output::{Format, Output, Reporting, is_among};
use super::recorder::Recorder;
use super::supervisor::Supervisor;
use super::target::{self, Target};
use crate::collect::hub::Hub;
use crate::fit::{self, Job, Watcher};
use crate::os::exit::shell_status;
use crate::simulation::plan::{Plan, Trial};
use crate::simulation::{Begun, Simulation};

const SPARE_STEPS: u64 = 100;

#[derive(clap::Args)]
#[command(override_usage = "vramlens run [OPTIONS] TARGET [ARG]...\n       vramlens run [OPTIONS] -m MODULE [ARG]...")]
pub struct Options {
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    gates: Gates,
    /// Save what is measured as the run goes, for `vramlens report`; editors open names that end in .vramlens
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Show no live line at the foot of the terminal
    #[arg(long)]
    no_status: bool,
    /// Begin by saying which Python it is run with
    #[arg(long, hide = true)]
    show_python: bool,
    /// Run on a simulated card of this size, such as 24GiB; nothing is computed, written or sent
    #[arg(long, value_name = "SIZE", value_parser = parse_card_size)]
    simulate: Option<u64>,
    /// With --simulate, stop after this many optimizer steps, or calls of the model if there is no optimizer
    #[arg(long, value_name = "N", requires = "simulate", value_parser = clap::value_parser!(u64).range(1..))]
    steps: Option<u64>,
    /// For `vramlens fit`
    #[arg(long, hide = true, requires = "simulate", value_parser = |text: &str| serde_json::from_str::<Trial>(text))]
    trial: Option<Trial>,
    #[command(flatten)]
    target: target::Options,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let Options { reporting, gates, record, no_status, show_python, simulate, steps, trial, target: options } = options;
    let stand_in = trial.as_ref().and_then(|trial| Some(trial.replacement.as_ref()?.content.clone()));
    let (mut target, is_trial) = (Target::new(&options, stand_in.as_deref())?, trial.is_some());
    if show_python {
        eprintln!("vramlens: running {} with {}", options.title(), target.executable().display());
    }
    target.launch.simulated_bytes = simulate;
    if let Some(memory) = simulate {
        match Simulation::begin(memory, &Plan { steps, cells: target.cell_sources.clone(), trial })? {
            Begun::Inside(simulation) => target.simulation = Some(simulation),
            Begun::Over(status) => return Ok(status),
        }
    }
    let (launch, inputs) = (&target.launch, || options.typed().iter().map(Path::new));
    let output = reporting.open(inputs(), "the program")?;
    let open_recorder = |path: &PathBuf| {
        ensure!(!is_among(path, inputs()), "--record {} would overwrite the program", path.display());
        ensure!(!is_among(path, reporting.output.as_deref()), "--record and --output name the same file");
        let file = Output::for_recording(path)?;
        Ok(Recorder::new(path, launch, move || file.emptied()))
    };
    let mut recorder = record.as_ref().map(open_recorder).transpose()?;

    let hub = Hub::for_job(recorder.is_some());
    hub.open_nvml();
    let may_warn = reporting.format() == Format::Text || output.is_some();
    let supervisor = Supervisor { hub: &hub, launch, recorder: recorder.as_mut(), wants_status: !no_status, may_warn };
    let mut end = supervisor.run(&target)?;
    end.simulated = target.simulation.take().map(Simulation::end).unwrap_or_default();
    let to_contrast = simulate.filter(|_| !is_trial && needs_other_values(&end, &gates, recorder.is_some()));
    let contrasts = to_contrast.map(|memory| try_other_values(&options, memory, steps, &hub)).transpose();
    end.contrasts = contrasts.as_ref().ok().cloned().flatten();
    let lost_recording = recorder.and_then(|recorder| recorder.finish(&hub, &end));
    if let Some(refusal) = end.simulated.iter().find_map(|facts| facts.refusal.as_ref()) {
        bail!("{refusal}");
    }

    let mut sessions = hub.sessions.all_diagnosed();
    if sessions.is_empty() {
        sessions.push(Session::unmeasured().into());
    }
    let processes = of_launch(&sessions, launch);
    let mut run_status = RunStatus::of(&sessions, &processes, launch, Some(&end));
    run_status.notes.extend(lost_recording.into_iter().chain(unused_inclusions(&target.included, &sessions)));
    let untried =
        |error| Unseen::because(NOT_MEASURED, format!("other values than zeros could not be tried ({error:#})"));
    run_status.coverage.extend(contrasts.err().map(untried));
    let conclusion = conclude(&options.title(), &processes, run_status, &reporting, &gates)?;
    reporting.write(output, io::stderr(), &conclusion.rendered)?;
    Ok(ExitCode::from(if conclusion.has_tripped { 1 } else { end.exit_of(end.pid).map_or(0, shell_status) }))
}

/// A gate cannot go by zeros alone, and a recording may be given to one later. Nearly every program reads a loss, so only
/// a gate is worth the runs for that. A selection is a gap whatever they show.
fn needs_other_values(end: &End, gates: &Gates, is_recorded: bool) -> bool {
    let has_read = |kind| end.simulated.iter().flat_map(|facts| &facts.reads).any(|read| read.kind == kind);
    let is_wanted = has_read(ReadKind::Count) && is_recorded
        || gates.are_set() && [ReadKind::Count, ReadKind::Real, ReadKind::Branch].into_iter().any(has_read);
    is_wanted && !has_read(ReadKind::Selection) && end.exit_of(end.pid) == Some(Exit::Status(0))
}

fn try_other_values(target: &target::Options, memory: u64, steps: Option<u64>, hub: &Hub) -> Result<Vec<Contrast>> {
    // A loop that ended on zeros may not end on ones.
    let taken = hub.sessions.all().iter().map(|session| session.steps).max().unwrap_or(0);
    let (words, directory, steps) = (target.words(), env::current_dir()?, steps.or(Some(2 * taken + SPARE_STEPS)));
    let job = Job { words, directory, source: None, memory, steps, variable: None, prices_options: false };
    eprintln!("vramlens: the program read values from the GPU, so it is run again with other values than zeros");
    fit::contrasts(&job, &Watcher::until_signal(|_| ())?)
}

/// A mistyped name would otherwise go unnoticed.
fn unused_inclusions(included: &[String], sessions: &[Diagnosed]) -> impl Iterator<Item = String> {
    let has_run = |package: &str| {
        let folder = format!("/{}", package.replace('.', "/"));
        let is_in = |path: &str| path.contains(&format!("{folder}/")) || path.ends_with(&format!("{folder}.py"));
        let mut modules = sessions.iter().flat_map(|session| session.modules.values());
        modules.any(|module| matches!(&module.origin, Origin::File(path) if is_in(path)))
    };
    let unused = included.iter().filter(move |package| !has_run(package));
    unused.map(|package| format!("No code of the included package {package} was seen to run."))
}
