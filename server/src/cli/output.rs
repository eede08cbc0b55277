//! Where a report goes, and in which form.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::fix::Fixing;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The options that `run` and `check` share.
#[derive(clap::Args)]
pub struct Reporting {
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
    /// Write the report to this file
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub fixing: Fixing,
}

/// A file that keeps its old content until the report is ready.
pub struct Output(File);

impl Output {
    pub fn open<'a>(path: &Path, programs: impl IntoIterator<Item = &'a Path>) -> Result<Output> {
        let is_program = fs::canonicalize(path)
            .is_ok_and(|path| programs.into_iter().any(|program| fs::canonicalize(program).is_ok_and(|it| it == path)));
        ensure!(!is_program, "--output {} would overwrite the program", path.display());
        let file = File::options().create(true).append(true).open(path);
        Ok(Output(file.with_context(|| format!("cannot write {}", path.display()))?))
    }
}

pub fn write(output: Option<Output>, mut otherwise: impl Write, report: &str) -> Result<()> {
    let written = match output {
        Some(Output(mut file)) => {
            // Pipes and devices have no length to set.
            let _ = file.set_len(0);
            file.write_all(report.as_bytes())
        }
        None => otherwise.write_all(report.as_bytes()),
    };
    match written {
        // As in `vramlens check . | head`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report"),
    }
}

/// The user's text must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { char::REPLACEMENT_CHARACTER } else { c }).collect()
}
