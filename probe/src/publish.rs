//! Sends the ledger's changes to whichever servers have connected. Editors are never waited for.

mod door;
mod peer;
mod runner;

use std::io;
use std::path::Path;
use std::time::Duration;

use pyo3::prelude::*;
use vramlens_protocol::probe::{Hello, PROTOCOL};

use self::door::Door;
use self::peer::Peer;
use self::runner::Runner;
use crate::census::{self, Reason};
use crate::state::failure::contained;
use crate::state::{self, lock};

const WHILE_RUNNING: Duration = Duration::from_millis(40);
const WHILE_IDLE: Duration = Duration::from_millis(200);

pub struct Publisher {
    hello: Hello,
    /// Dropped before the connections, so that a server does not take their end for a fault and come back.
    door: Door,
    editors: Vec<Peer>,
    runner: Option<Runner>,
}

impl Publisher {
    pub fn new(is_kernel: bool, runner: Option<&Path>) -> io::Result<Self> {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let rank = std::env::var("RANK").ok().and_then(|rank| rank.parse().ok());
        let hello = Hello { protocol: PROTOCOL, version, pid: std::process::id(), is_kernel, rank };
        let runner = runner.map(|address| Runner::connect(address, &hello)).transpose()?;
        Ok(Self { hello, door: Door::open(), editors: Vec::new(), runner })
    }

    pub fn tick(&mut self) -> Duration {
        self.door.keep_open();
        while let Some(stream) = self.door.admit() {
            self.editors.extend(Peer::greet(stream, &self.hello));
        }
        let mut questions = 0;
        self.editors.retain_mut(|editor| editor.hear().map(|lines| questions += lines).and(editor.update()).is_ok());
        if questions > 0 {
            census::request(Some(Reason::Question));
        }
        self.runner.take_if(|runner| runner.update().is_err());
        if state::with(|probe| probe.ledger.status.running) == Some(true) { WHILE_RUNNING } else { WHILE_IDLE }
    }

    /// Lets `vramlens run` sample NVML while no user code runs.
    pub fn pause(&mut self) {
        contained(|| self.runner.take_if(|runner| runner.pause().is_err()));
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        contained(|| {
            self.editors.iter_mut().for_each(|editor| drop(editor.send_changes()));
            self.runner.take().map(Runner::finish)
        });
    }
}

/// Why nobody can see the figures for now, if that is so.
#[pyfunction]
pub fn unreachable_because() -> Option<String> {
    let threads = lock(&crate::THREADS);
    let publisher = lock(&threads.as_ref()?.publisher);
    publisher.door.shut_because().filter(|_| publisher.runner.is_none())
}
