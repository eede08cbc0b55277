//! The `vramlens` command.

#![deny(unsafe_code)]

mod cli;
mod collect;
mod files;
mod fit;
mod installation;
mod job;
mod lock;
mod log;
mod lsp;
mod os;
mod simulation;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Shows which line takes GPU memory, and which variable holds on to it.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the Language Server Protocol on standard input and output
    Server {
        /// What some clients pass; it is the only transport
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Run a script, a notebook or any command, measure every Python process in it, and report
    Run(cli::run::Options),
    /// Say whether a job fits on a card, and what would make it fit; needs no GPU
    Fit(cli::fit::Options),
    /// Report on saved recordings: one, several merged, or two compared
    Report(cli::report::Options),
    /// Look for leaks in scripts and notebooks without running them
    Check(cli::check::Options),
    /// Describe a rule, list the rules, or say why a recording's holders got their verdicts
    Explain(cli::explain::Options),
    /// Say what can be measured here, and the remedy for what cannot
    Doctor(cli::doctor::Options),
    #[command(hide = true)]
    Companion(cli::companion::Options),
    #[command(hide = true)]
    Markers(cli::markers::Options),
}

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let outcome = log::start().and_then(|()| match command {
        Command::Server { .. } => lsp::serve().map(|()| ExitCode::SUCCESS),
        Command::Run(options) => cli::run::run(options),
        Command::Fit(options) => cli::fit::run(options),
        Command::Report(options) => cli::report::run(options),
        Command::Companion(options) => cli::companion::run(options),
        Command::Markers(options) => cli::markers::run(options),
        Command::Check(options) => cli::check::run(options),
        Command::Explain(options) => cli::explain::run(options),
        Command::Doctor(options) => cli::doctor::run(options),
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("vramlens: {error:#}");
        ExitCode::from(2)
    })
}
