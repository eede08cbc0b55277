//! Runs a command to its end, following the probes in all its processes.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, wait};
use vramlens_protocol::recording::{End, Exit, Launch};
use vramlens_report::process::of_launch;

use super::live_warnings::LiveWarnings;
use super::recorder::Recorder;
use super::status_line::{self, StatusLine};
use super::target::Target;
use crate::collect::hub::Hub;
use crate::job::probes::Probes;
use crate::job::signals::SignalRelay;
use crate::job::watch::Watch;
use crate::lock::lock;
use crate::os::exit::from_wait_status;

/// How often the recording and the status line are renewed.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);
/// A shorter run gets no status line.
const LONG_RUN: Duration = Duration::from_secs(3);
/// How long processes that the command leaves behind are waited for.
const GRACE: Duration = Duration::from_secs(2);

pub struct Supervisor<'a> {
    pub hub: &'a Arc<Hub>,
    pub launch: &'a Launch,
    pub recorder: Option<&'a mut Recorder>,
    pub wants_status: bool,
    /// Not where standard error gets a report that a program reads.
    pub may_warn: bool,
}

impl Supervisor<'_> {
    pub fn run(self, target: &Target) -> Result<End> {
        let probes = Probes::listen()?;
        // So that orphans are still seen to be of the job.
        let _ = set_child_subreaper(Some(getpid()));
        let child = target.spawn(&probes.address)?;
        // Only now, so that the program inherits what `nohup` ignores.
        let relay = SignalRelay::new()?;
        let (pid, signals, hub) = (Pid::from_child(&child), relay.handle(), self.hub);
        let status_line = &Mutex::new(StatusLine::default());
        let (while_running, ticks) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let clear_status = || {
                let mut held = lock(status_line);
                held.clear();
                held
            };
            scope.spawn(move || relay.run(pid, clear_status));
            scope.spawn(move || self.keep_informing(status_line, &ticks));
            let end = probes.follow(hub, Watch::new(hub, &probes.address), child.id(), || {
                let exit = wait_for(pid);
                signals.close();
                wait_for_the_rest();
                exit
            });
            drop(while_running);
            Ok(end?)
        })
    }

    fn keep_informing(mut self, status_line: &Mutex<StatusLine>, ticks: &mpsc::Receiver<()>) {
        let began = Instant::now();
        let shows_status = self.wants_status && StatusLine::is_possible();
        let mut warnings = (self.may_warn && !io::stderr().is_terminal()).then(LiveWarnings::default);
        loop {
            self.recorder.iter_mut().for_each(|recorder| recorder.catch_up(self.hub));
            if shows_status && began.elapsed() > LONG_RUN {
                let summary = status_line::summary(&of_launch(&self.hub.sessions.all(), self.launch));
                lock(status_line).draw(&summary);
            }
            if let Some(warnings) = &mut warnings {
                let news = warnings.news(&of_launch(&self.hub.sessions.all(), self.launch));
                status_line::write(&news);
            }
            if ticks.recv_timeout(REFRESH_INTERVAL) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
        if let Some(warnings) = &mut warnings {
            status_line::write(&warnings.withdrawals(&of_launch(&self.hub.sessions.all_diagnosed(), self.launch)));
        }
    }
}

/// Reaps the orphans that end meanwhile.
fn wait_for(program: Pid) -> io::Result<Exit> {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == program => return Ok(from_wait_status(status.as_raw())),
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

fn wait_for_the_rest() {
    let deadline = Instant::now() + GRACE;
    while let Ok(ended) = wait(WaitOptions::NOHANG)
        && Instant::now() < deadline
    {
        if ended.is_none() {
            thread::sleep(Duration::from_millis(2));
        }
    }
}
