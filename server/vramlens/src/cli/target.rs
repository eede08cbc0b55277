//! What `vramlens run` starts: a script, a module, a notebook or any command.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use vramlens_protocol::recording::Launch;

use crate::files::code_file;
use crate::files::notebook::{Cell, code_cells, is_notebook};
use crate::files::settings::{Settings, folder_of};
use crate::installation;
use crate::simulation::Simulation;

const CELLS_FILE: &str = "cells.json";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The Python to run it with; for a command, its folder goes first on PATH
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Measure an installed package line by line, as your own code; give several with commas
    #[arg(long, value_name = "PACKAGE", value_delimiter = ',')]
    include: Vec<String>,
    /// Run a module, as `python -m` does; all that follows is the module's
    #[arg(short, value_name = "MODULE", num_args = 1.., allow_hyphen_values = true)]
    module: Vec<OsString>,
    /// A .py file, an .ipynb file or any command; all that follows is its own
    #[arg(trailing_var_arg = true, required_unless_present = "module")]
    target: Vec<OsString>,
}

impl Options {
    pub fn typed(&self) -> &[OsString] {
        if self.target.is_empty() { &self.module } else { &self.target }
    }

    pub fn title(&self) -> String {
        self.typed().iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    /// As `vramlens run` takes them.
    pub fn words(&self) -> Vec<OsString> {
        let python = self.python.iter().flat_map(|python| ["--python".into(), python.into()]);
        let included = self.include.iter().map(|package| format!("--include={package}").into());
        let start = if self.target.is_empty() { "-m" } else { "--" };
        python.chain(included).chain([start.into()]).chain(self.typed().iter().cloned()).collect()
    }

    /// The script or notebook. In a command such as `torchrun train.py`, that is among the arguments.
    pub fn program(&self) -> Option<&Path> {
        let mut words = self.target.iter().map(Path::new);
        words.clone().next().filter(|first| is_notebook(first)).or(words.find(|word| word.is_file() && is_script(word)))
    }

    /// The program, or the file of a `-m` module in the working folder.
    pub fn source(&self) -> Option<PathBuf> {
        let module = || Some(PathBuf::from(self.module.first()?.to_str()?.replace('.', "/")));
        let files = module().into_iter().flat_map(|path| [path.with_extension("py"), path.join("__main__.py")]);
        self.program().map(Path::to_owned).or(files.into_iter().find(|file| file.is_file()))
    }
}

pub struct Target {
    pub launch: Launch,
    /// As Python imports them.
    pub included: Vec<String>,
    pub simulation: Option<Simulation>,
    /// The file that has a notebook's cells.
    pub cell_sources: Option<PathBuf>,
    words: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    /// For a notebook's cells and its kernel's sockets.
    _folder: Option<TempDir>,
}

impl Target {
    /// A notebook's cells are read from `stand_in`, if there is one.
    pub fn new(options: &Options, stand_in: Option<&Path>) -> Result<Target> {
        let python = || installation::interpreter(options.python.clone()).map(OsString::from);
        let mut variables = installation::probe_variables()?;
        let (mut cells, mut folder) = (Vec::new(), None);
        let words = match options.target.first().map(Path::new) {
            None => [&[python()?, "-m".into()], &options.module[..]].concat(),
            Some(script) if is_script(script) => {
                fs::metadata(script).with_context(|| format!("cannot read {}", script.display()))?;
                [&[python()?], &options.target[..]].concat()
            }
            Some(notebook) if is_notebook(notebook) => {
                let name = notebook.display();
                ensure!(
                    options.target.len() == 1,
                    "a notebook takes no arguments; options for vramlens go before {name}"
                );
                cells = code_cells(notebook, &code_file::read(stand_in.unwrap_or(notebook))?)?;
                let plan = folder.insert(private_folder()?).path().join(CELLS_FILE);
                fs::write(&plan, serde_json::to_vec(&cells)?)?;
                let runner = installation::bootstrap_folder()?.join("run_notebook.py");
                let whole = fs::canonicalize(notebook).or_else(|_| path::absolute(notebook))?;
                vec![python()?, runner.into(), plan.into(), whole.into()]
            }
            Some(_) => {
                let bin = options.python.as_deref().and_then(Path::parent).and_then(|bin| path::absolute(bin).ok());
                variables.extend(bin.map(|bin| ("PATH", installation::prepended(bin.into(), "PATH"))));
                options.target.clone()
            }
        };
        let program = options.program();
        let settings =
            Settings::of_folder(&folder_of(program.filter(|file| file.exists()).unwrap_or(Path::new(".")))?)?;
        let included: Vec<_> =
            options.include.iter().chain(&settings.include).map(|name| name.replace('-', "_")).collect();
        if let Some(name) = included.iter().find(|name| !is_module_name(name)) {
            bail!("cannot include {name:?}: give a package's name as Python imports it, such as transformers");
        }
        variables.push(("VRAMLENS_INCLUDE", included.join(",").into()));
        Ok(Target {
            launch: launch(program, &cells, settings),
            included,
            simulation: None,
            cell_sources: folder.as_ref().map(|folder| folder.path().join(CELLS_FILE)),
            words,
            variables,
            _folder: folder,
        })
    }

    /// Looked up on `PATH`, as a shell would.
    pub fn executable(&self) -> PathBuf {
        let (name, folders) = (Path::new(&self.words[0]), env::var_os("PATH").unwrap_or_default());
        let mut found = env::split_paths(&folders).map(|folder| folder.join(name)).filter(|file| file.is_file());
        found.next().filter(|_| name.parent() == Some(Path::new(""))).unwrap_or(name.to_owned())
    }

    pub fn spawn(&self, runner: &Path) -> Result<Child> {
        let spawn = |program: &OsStr, arguments: &[OsString]| {
            let mut command = Command::new(program);
            command.args(arguments).envs(self.variables.clone()).env("VRAMLENS_RUNNER", runner);
            self.simulation.iter().try_for_each(|simulation| simulation.confine(&mut command))?;
            command.spawn()
        };
        let (program, name) = (&self.words[0], self.words[0].display());
        match spawn(program, &self.words[1..]) {
            // A shell runs a script without a `#!` line itself.
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
                let by_shell = [&["-c".into(), r#""$0" "$@""#.into()], &self.words[..]].concat();
                spawn("sh".as_ref(), &by_shell)
            }
            Err(error) if error.kind() == ErrorKind::NotFound && !name.to_string().contains('/') => {
                let hint = Path::new(program).is_file().then(|| format!("; for the file here, write ./{name}"));
                bail!("cannot run {name}: there is no such command on PATH{}", hint.unwrap_or_default())
            }
            spawned => spawned,
        }
        .with_context(|| format!("cannot run {name}"))
    }
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("py"))
}

fn is_module_name(name: &str) -> bool {
    name.split('.').all(|part| !part.is_empty() && part.chars().all(|c| c == '_' || c.is_alphanumeric()))
}

/// Not in TMPDIR, whose name may be too long for a socket's.
fn private_folder() -> Result<TempDir> {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    Ok(tempfile::Builder::new().prefix("vramlens-run-").permissions(permissions).tempdir_in("/tmp")?)
}

fn launch(target: Option<&Path>, cells: &[Cell], settings: Settings) -> Launch {
    let text = |path: &Path| path.display().to_string();
    Launch {
        target: target.map(text),
        target_path: target.and_then(|target| fs::canonicalize(target).ok()).as_deref().map(text),
        directory: env::current_dir().ok().as_deref().map(text),
        cells: cells.iter().map(|cell| (cell.id.clone(), cell.index)).collect(),
        cell_names: cells.iter().map(|cell| (cell.id.clone(), cell.name.clone())).collect(),
        ignore: settings.ignore,
        simulated_bytes: None,
    }
}
