//! Where a report goes, and in which form.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anstream::stream::{AsLockedWrite, RawStream};
use anstream::{AutoStream, StripStream};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use vramlens_protocol::report::{Place, Report};

use super::file::CodeFile;
use super::fix::Fixing;
use crate::present::sarif;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Html,
    Sarif,
}

/// The options that `run`, `report` and `check` share.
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

impl Reporting {
    /// Done first, so that a long run is not lost to a mistyped folder. `inputs` are called `what`.
    pub fn open<'a>(&self, inputs: impl IntoIterator<Item = &'a Path>, what: &str) -> Result<Option<Output>> {
        let Some(path) = &self.output else { return Ok(None) };
        ensure!(!is_among(path, inputs), "--output {} would overwrite {what}", path.display());
        Output::open(path).map(Some)
    }

    pub fn write(&self, output: Option<Output>, otherwise: impl RawStream + AsLockedWrite, report: &str) -> Result<()> {
        let mut stream: Box<dyn Write> = match (output, self.format) {
            (Some(output), Format::Text) => Box::new(StripStream::new(output.emptied())),
            (Some(output), _) => Box::new(output.emptied()),
            (None, Format::Text) => Box::new(AutoStream::auto(otherwise)),
            (None, _) => Box::new(otherwise),
        };
        match stream.write_all(report.as_bytes()) {
            // As in `vramlens check . | head`.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write the report"),
        }
    }
}

pub fn is_among<'a>(path: &Path, others: impl IntoIterator<Item = &'a Path>) -> bool {
    fs::canonicalize(path)
        .is_ok_and(|path| others.into_iter().any(|it| fs::canonicalize(it).is_ok_and(|it| it == path)))
}

/// A file that keeps its old content until the new is ready.
pub struct Output(File);

impl Output {
    pub fn open(path: &Path) -> Result<Output> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Output(file.with_context(|| format!("cannot write {}", path.display()))?))
    }

    pub fn emptied(self) -> File {
        // Pipes and devices have no length to set.
        let _ = self.0.set_len(0);
        self.0
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub fn sarif(report: &Report) -> Result<String> {
    let stored_line = |place: &Place| CodeFile::open(Path::new(&place.file)).ok()?.stored_line(place.cell?, place.line);
    json(&sarif::log(report, &stored_line))
}
