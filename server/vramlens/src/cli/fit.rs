//! `vramlens fit`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use vramlens_report::fit::render;
use vramlens_report::text::printable;

use super::gates::parse_card_size;
use super::output::{self, Output};
use super::target;
use crate::collect::nvml::Sampler;
use crate::fit::variable::Variable;
use crate::fit::{self, Job, Watcher};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(override_usage = "vramlens fit [OPTIONS] TARGET [ARG]...\n       vramlens fit [OPTIONS] -m MODULE [ARG]...")]
pub struct Options {
    /// The card's size, such as 24GiB [default: that of this machine's first GPU]
    #[arg(long, value_name = "SIZE", value_parser = parse_card_size)]
    memory: Option<u64>,
    /// Find the largest value that fits: of {NAME} among the arguments, or of an integer that the target calls NAME
    #[arg(long, value_name = "NAME")]
    vary: Option<String>,
    /// Stop each run after this many optimizer steps [default: once the steps are alike]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    steps: Option<u64>,
    /// Do not try checkpointing, bfloat16 and a fused optimizer
    #[arg(long)]
    no_options: bool,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write the answer to this file
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    target: target::Options,
}

pub fn run(Options { memory, vary, steps, no_options, format, output, target }: Options) -> Result<ExitCode> {
    ensure!(steps != Some(1), "--steps must be 2 or more: an optimizer's state adds to the peak from its second step");
    let memory = memory.or_else(|| Sampler::open().ok()?.first_capacity());
    let memory = memory.context("this machine has no GPU to take the size from: give one, such as --memory 24GiB")?;
    let (words, file) = (target.words(), target.source());
    let variable = vary.map(|name| Variable::find(&name, &words, file.as_deref())).transpose()?;
    let edited = file.filter(|_| matches!(variable, Some(Variable::Literal(_))));
    let source = edited.map(|file| fs::read(&file).map(|bytes| (file, bytes))).transpose()?;
    let inputs = target.typed().iter().map(Path::new);
    let output = output.map(|path| Output::for_report(&path, inputs, "the program")).transpose()?;
    let job =
        Job { words, directory: env::current_dir()?, source, memory, steps, variable, prices_options: !no_options };

    let watcher = Watcher::until_signal(|news| eprintln!("vramlens: {}", printable(&news)))?;
    let answer = fit::answer(&job, &watcher)?;
    if let Some(printed) = answer.output.as_ref().filter(|printed| !printed.is_empty()) {
        eprintln!("vramlens: the program's output ended with:\n{}\n", printable(&printed.replace('\t', " ")));
    }
    let text = match format {
        Format::Text => render(&answer.fit, &target.title(), answer.peak.as_ref()),
        Format::Json => output::json(&answer.fit)?,
    };
    if let Some(reason) = answer.fit.reason.as_ref().filter(|_| output.is_some() || format == Format::Json) {
        eprintln!("vramlens: cannot tell. {}", printable(reason));
    }
    output::write(output, io::stdout(), &text, format == Format::Text)?;
    Ok(answer.fits().map_or(2, |fits| u8::from(!fits)).into())
}
