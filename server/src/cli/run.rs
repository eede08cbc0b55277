//! `vramlens run`.

use std::ffi::OsString;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::OnceLock;
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use vramlens_protocol::probe::{Origin, SourceId};

use super::notebook::{Cell, code_cells, is_notebook};
use super::output::{self, Format, Output, Reporting};
use super::{file, python};
use crate::finding::Finding;
use crate::measure::{Hub, Session, lock};
use crate::present::{report, text};
use crate::rules::ignore::is_ignored;
use crate::settings::{Settings, folder_of};

#[derive(clap::Args)]
#[command(override_usage = "vramlens run [OPTIONS] TARGET [ARG]...\n       vramlens run [OPTIONS] -m MODULE [ARG]...")]
pub struct Options {
    #[command(flatten)]
    reporting: Reporting,
    /// The Python to run it with
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Run a module, as `python -m` does; all that follows is the module's
    #[arg(short, value_name = "MODULE", num_args = 1.., allow_hyphen_values = true)]
    module: Vec<OsString>,
    /// A .py or .ipynb file; all that follows is the script's
    #[arg(trailing_var_arg = true, required_unless_present = "module")]
    target: Vec<OsString>,
}

pub fn run(options: Options) -> Result<ExitCode> {
    // Not in TMPDIR, whose name may be too long for a socket's.
    let folder = tempfile::Builder::new()
        .prefix("vramlens-run-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir_in("/tmp")?;
    let python = python::interpreter(options.python.clone())?;
    let (command, cells) = command(&options, &python, folder.path())?;
    let target = options.target.first().map(Path::new);
    // Opened first, so that a long run is not lost to a mistyped folder.
    let output = options.reporting.output.as_deref().map(|path| Output::open(path, target)).transpose()?;
    let settings = Settings::of_folder(&folder_of(target.unwrap_or(Path::new(".")))?)?;

    let hub = Hub::start(|| {});
    hub.open_nvml();
    let status = supervise(command, &hub, &folder.path().join("probe"))
        .with_context(|| format!("cannot run {}", python.display()))?;
    let mut session = lock(&hub.sessions).pop().unwrap_or_else(|| {
        let mut unmeasured = Session::default();
        unmeasured.status.failure = Some("the probe did not start".to_owned());
        unmeasured
    });
    silence(&mut session, &settings);

    let name = |source| source_name(&session, source, target, &cells);
    let mut report = report::build(&session, &name, hub.no_nvml());
    report.notes.extend(options.reporting.fixing.after_run(&session, &name));
    let rendered = match options.reporting.format {
        Format::Text => text::render(&session, &report, &name),
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
    };
    output::write(output, io::stderr(), &rendered)?;
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

fn command(options: &Options, python: &Path, folder: &Path) -> Result<(Command, Vec<Cell>)> {
    let Some((target, arguments)) = options.target.split_first() else {
        let mut command = python::probed(python)?;
        command.arg("-m").args(&options.module);
        return Ok((command, Vec::new()));
    };
    let path = Path::new(target);
    fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    if !is_notebook(path) {
        let mut command = python::probed(python)?;
        command.args(&options.target);
        return Ok((command, Vec::new()));
    }
    ensure!(arguments.is_empty(), "a notebook takes no arguments; options for vramlens go before {}", path.display());
    let (cells, plan) = (code_cells(path, &file::read(path)?)?, folder.join("cells.json"));
    fs::write(&plan, serde_json::to_vec(&cells)?)?;
    let mut command = Command::new(python);
    command.arg(python::bootstrap_folder()?.join("run_notebook.py")).arg(plan).arg(fs::canonicalize(path)?);
    Ok((command, cells))
}

/// Drops the findings that a comment or the settings silence.
fn silence(session: &mut Session, settings: &Settings) {
    let modules = &session.modules;
    session.findings.retain(|Finding { place, rule, .. }| {
        !modules.get(&place.source).is_some_and(|module| is_ignored(module, place.line, rule, &settings.ignore))
    });
}

/// Runs the program to its end, following its probe.
fn supervise(mut command: Command, hub: &Hub, socket: &Path) -> Result<ExitStatus> {
    let listener = UnixListener::bind(socket)?;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let mut child = command.env("VRAMLENS_RUNNER", socket).spawn()?;
    let (pid, signal_handle, probe) = (child.id() as libc::pid_t, signals.handle(), OnceLock::new());
    thread::scope(|scope| {
        // The terminal sends Ctrl-C to the program too. Either way it ends first, and the report follows.
        scope.spawn(move || {
            for _ in signals.forever().filter(|&signal| signal == SIGTERM) {
                // SAFETY: `kill` touches no memory.
                unsafe { libc::kill(pid, SIGTERM) };
            }
        });
        scope.spawn(|| {
            let Ok((stream, _)) = listener.accept() else { return };
            if let Err(error) = hub.follow(probe.get_or_init(|| stream)) {
                eprintln!("vramlens: {error:#}");
            }
        });
        let status = child.wait();
        signal_handle.close();
        // Frees the follower if no probe ever connected, or if forked children still hold its socket.
        let _ = UnixStream::connect(socket);
        probe.get().map(|stream| stream.shutdown(Shutdown::Read));
        Ok(status?)
    })
}

/// The target as it was typed, and other files relative to the working directory where they are in it.
fn source_name(
    session: &Session,
    source: SourceId,
    target: Option<&Path>,
    cells: &[Cell],
) -> Option<(String, Option<u32>)> {
    let module = session.program().0.into_iter().find(|module| module.id == source)?;
    match &module.origin {
        Origin::Cell(id) => {
            let cell = cells.iter().find(|cell| Some(&cell.id) == id.as_ref())?;
            Some((target?.display().to_string(), Some(cell.index)))
        }
        Origin::File(path) => {
            let path = Path::new(path);
            let typed = target.filter(|target| fs::canonicalize(target).is_ok_and(|target| target == path));
            let relative = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
            Some((typed.or(relative).unwrap_or(path).display().to_string(), None))
        }
    }
}
