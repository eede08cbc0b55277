//! Runs a program to its end, following the probes in it and in its workers.

use std::net::Shutdown;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use vramlens_protocol::host;
use vramlens_protocol::recording::Launch;

use super::status_line::{self, StatusLine};
use crate::measure::{Hub, lock};
use crate::present::process::of_launch;
use crate::recording::Recorder;

/// How often the recording and the status line are renewed.
const BEAT: Duration = Duration::from_millis(500);
/// A shorter run gets no status line.
const LONG_RUN: Duration = Duration::from_secs(3);
/// Schedulers use the last two to ask for a checkpoint.
const PASSED_ON: [Signal; 4] = [Signal::TERM, Signal::HUP, Signal::USR1, Signal::USR2];

pub struct Supervisor<'a> {
    pub hub: &'a Arc<Hub>,
    pub launch: &'a Launch,
    pub recorder: Option<&'a mut Recorder>,
    pub shows_status: bool,
}

impl Supervisor<'_> {
    pub fn run(mut self, mut command: Command) -> Result<ExitStatus> {
        let (listener, socket) = host::listen_unlisted()?;
        let mut child = command.env("VRAMLENS_RUNNER", &socket).spawn()?;
        // Only now, so that the program inherits what `nohup` ignores.
        let mut signals = Signals::new([SIGINT, SIGTSTP].into_iter().chain(PASSED_ON.map(Signal::as_raw)))?;
        let (pid, signal_handle, hub) = (Pid::from_child(&child), signals.handle(), self.hub);
        let (status_line, probes) = (&Mutex::new(StatusLine::default()), &Mutex::new(Some(Vec::new())));
        let (while_running, beats) = mpsc::channel::<()>();
        thread::scope(|scope| {
            // The terminal sends Ctrl-C to the program too. Either way it ends first, and the report follows.
            scope.spawn(move || {
                for signal in signals.forever() {
                    if let Some(signal) = PASSED_ON.into_iter().find(|it| it.as_raw() == signal) {
                        let _ = kill_process(pid, signal);
                    } else if signal == SIGTSTP {
                        let mut held = lock(status_line);
                        held.clear();
                        let _ = emulate_default_handler(signal);
                    }
                }
            });
            scope.spawn(move || {
                while let Ok(stream) = host::accept(&listener).map(Arc::new) {
                    let Some(()) = lock(probes).as_mut().map(|probes| probes.push(stream.clone())) else { break };
                    scope.spawn(move || hub.follow(&stream).map_err(|error| eprintln!("vramlens: {error:#}")));
                }
            });
            scope.spawn(move || {
                let began = Instant::now();
                loop {
                    self.beat(status_line, began.elapsed() > LONG_RUN);
                    if beats.recv_timeout(BEAT) != Err(RecvTimeoutError::Timeout) {
                        break;
                    }
                }
            });
            let status = child.wait();
            signal_handle.close();
            drop(while_running);
            // Frees the followers of sockets that forked children still hold, and then the listener.
            lock(probes).take().into_iter().flatten().for_each(|stream| drop(stream.shutdown(Shutdown::Read)));
            let _ = host::connect(&socket);
            Ok(status?)
        })
    }

    fn beat(&mut self, status_line: &Mutex<StatusLine>, is_long: bool) {
        self.recorder.iter_mut().for_each(|recorder| recorder.catch_up(self.hub));
        if self.shows_status && is_long {
            let summary = status_line::summary(&of_launch(&lock(&self.hub.sessions), self.launch));
            lock(status_line).draw(&summary);
        }
    }
}
