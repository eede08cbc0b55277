//! Runs a job on the simulated GPU, where it leaves no trace.

mod card;
mod overlay;
pub mod plan;
mod sandbox;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use anyhow::{Context, Result};
use rustix::mount::{UnmountFlags, unmount};
use vramlens_protocol::simulation::Facts;

use self::card::Card;
use self::overlay::Overlay;
use self::plan::Plan;
use self::sandbox::Side;
use crate::os::namespaces;

pub struct Simulation {
    card: Card,
    overlay: Overlay,
}

pub enum Begun {
    /// This process goes on, in the sandbox. It still sees the real files; the commands that it confines do not.
    Inside(Simulation),
    /// The process in the sandbox has done all.
    Over(ExitCode),
}

impl Simulation {
    /// Forks, so it must come before any thread.
    pub fn begin(memory: u64, plan: &Plan) -> Result<Begun> {
        let library = card::library()?;
        let (scratch, process) = match sandbox::enter(plan.trial.is_some())? {
            Side::Outside(status) => return Ok(Begun::Over(status)),
            Side::Inside(scratch, process) => (scratch, process),
        };
        let overlay = Overlay::build(&scratch).map_err(sandbox::refusal)?;
        let card = Card::install(scratch.join("card"), &library, memory, plan, &process)?;
        overlay.share(card.folder())?;
        if let Some(trial) = &plan.trial {
            overlay.share(&trial.bytecode)?;
            if let Some(replacement) = &trial.replacement {
                overlay.replace(&replacement.file, &replacement.content)?;
            }
        }
        Ok(Begun::Inside(Simulation { card, overlay }))
    }

    pub fn confine(&self, command: &mut Command) -> io::Result<()> {
        namespaces::confine(command, self.overlay.root(), &env::current_dir()?)
    }

    /// Drops all that was written, so that another simulation can begin. Returns the facts of the processes that ended.
    pub fn end(self) -> Vec<Facts> {
        let _ = unmount(self.overlay.root(), UnmountFlags::DETACH);
        let files = fs::read_dir(self.card.folder()).into_iter().flatten().flatten().map(|file| file.path());
        let mut all: Vec<_> = files.filter(|file| file.file_stem() == Some("facts".as_ref())).flat_map(read).collect();
        all.sort_by_key(|facts| facts.pid);
        all
    }
}

fn read(file: impl AsRef<Path>) -> Result<Facts> {
    serde_json::from_slice(&fs::read(file)?).context("a process was killed as it wrote its facts")
}
