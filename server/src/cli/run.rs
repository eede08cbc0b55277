//! `vramlens run`.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use vramlens_protocol::recording::Launch;

use super::conclusion::conclude;
use super::gates::Gates;
use super::notebook::{Cell, code_cells, is_notebook};
use super::output::{Output, Reporting, is_among};
use super::status_line::StatusLine;
use super::supervisor::Supervisor;
use super::{file, python};
use crate::measure::{Hub, Session, lock};
use crate::present::process::of_launch;
use crate::recording::Recorder;
use crate::settings::{Settings, folder_of};

/// Modules and commands that only start workers.
const LAUNCHERS: [&str; 3] = ["torch.distributed.run", "torch.distributed.launch", "torchrun"];

#[derive(clap::Args)]
#[command(override_usage = "vramlens run [OPTIONS] TARGET [ARG]...\n       vramlens run [OPTIONS] -m MODULE [ARG]...")]
pub struct Options {
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    gates: Gates,
    /// The Python to run it with
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Save what is measured as the run goes, for `vramlens report`; editors open names that end in .vramlens
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Show no live line at the foot of the terminal
    #[arg(long)]
    no_status: bool,
    /// Run a module, as `python -m` does; all that follows is the module's
    #[arg(short, value_name = "MODULE", num_args = 1.., allow_hyphen_values = true)]
    module: Vec<OsString>,
    /// A .py or .ipynb file; all that follows is the script's
    #[arg(trailing_var_arg = true, required_unless_present = "module")]
    target: Vec<OsString>,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let python = python::interpreter(options.python.clone())?;
    let (mut command, cells, _folder) = command(&options, &python)?;
    let typed = if options.target.is_empty() { &options.module } else { &options.target };
    if Path::new(&typed[0]).file_name().is_some_and(|name| LAUNCHERS.iter().any(|launcher| name == *launcher)) {
        command.env("VRAMLENS_LAUNCHER", "1");
    }
    // Under a launcher or another module, the program is among the arguments.
    let inputs = || typed.iter().map(Path::new);
    let output = options.reporting.open(inputs(), "the program")?;
    let launch = launch(options.target.first().map(Path::new), &cells)?;
    let open_recorder = |path: &PathBuf| {
        ensure!(!is_among(path, inputs()), "--record {} would overwrite the program", path.display());
        ensure!(!is_among(path, options.reporting.output.as_deref()), "--record and --output name the same file");
        let file = Output::open(path)?;
        Ok(Recorder::new(path, &launch, move || file.emptied()))
    };
    let mut recorder = options.record.as_ref().map(open_recorder).transpose()?;

    let hub = Hub::for_command(recorder.is_some());
    hub.open_nvml();
    let shows_status = !options.no_status && StatusLine::is_possible();
    let status = Supervisor { hub: &hub, launch: &launch, recorder: recorder.as_mut(), shows_status }
        .run(command)
        .with_context(|| format!("cannot run {}", python.display()))?;
    let notes = recorder.and_then(|recorder| recorder.finish(&hub)).into_iter().collect();

    let mut sessions = lock(&hub.sessions);
    if sessions.is_empty() {
        sessions.push(Session::unmeasured());
    }
    let title = typed.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let conclusion = conclude(&title, &of_launch(&sessions, &launch), notes, &options.reporting, &options.gates)?;
    options.reporting.write(output, io::stderr(), &conclusion.rendered)?;
    let status = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
    Ok(ExitCode::from(if conclusion.has_tripped { 1 } else { status }))
}

fn launch(target: Option<&Path>, cells: &[Cell]) -> Result<Launch> {
    let text = |path: &Path| path.display().to_string();
    Ok(Launch {
        target: target.map(text),
        target_path: target.and_then(|target| fs::canonicalize(target).ok()).as_deref().map(text),
        directory: env::current_dir().ok().as_deref().map(text),
        cells: cells.iter().map(|cell| (cell.id.clone(), cell.index)).collect(),
        ignore: Settings::of_folder(&folder_of(target.unwrap_or(Path::new(".")))?)?.ignore,
    })
}

/// A notebook comes with its cells, and a folder for its kernel's sockets.
fn command(options: &Options, python: &Path) -> Result<(Command, Vec<Cell>, Option<TempDir>)> {
    let Some((target, arguments)) = options.target.split_first() else {
        let mut command = python::probed(python)?;
        command.arg("-m").args(&options.module);
        return Ok((command, Vec::new(), None));
    };
    let path = Path::new(target);
    fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    if !is_notebook(path) {
        let mut command = python::probed(python)?;
        command.args(&options.target);
        return Ok((command, Vec::new(), None));
    }
    ensure!(arguments.is_empty(), "a notebook takes no arguments; options for vramlens go before {}", path.display());
    // Not in TMPDIR, whose name may be too long for a socket's.
    let folder = tempfile::Builder::new()
        .prefix("vramlens-run-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir_in("/tmp")?;
    let (cells, plan) = (code_cells(path, &file::read(path)?)?, folder.path().join("cells.json"));
    fs::write(&plan, serde_json::to_vec(&cells)?)?;
    let mut command = Command::new(python);
    command.arg(python::bootstrap_folder()?.join("run_notebook.py")).arg(plan).arg(fs::canonicalize(path)?);
    Ok((command, cells, Some(folder)))
}
