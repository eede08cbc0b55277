//! The sessions of one server, fed by a thread for each probe and one for NVML.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use vramlens_protocol::heap::HeapSnapshot;
use vramlens_protocol::probe::{Hello, Message, PROTOCOL, Update};
use vramlens_session::Session;
use vramlens_session::journal::Journal;
use vramlens_session::nvml::Reading;
use vramlens_session::update::ParsedUpdate;

use super::attendance::Attendance;
use super::driver::Driver;
use super::kept_samples::KeptSamples;
use super::message::read_message;
use super::nvml::Sampler;
use super::sessions::Sessions;
use crate::lock::lock;
use crate::os::host::HOST;
use crate::os::process_tree;

/// How many finished processes keep their figures in an editor.
const ENDED_SESSIONS: usize = 8;
/// How often NVML is asked who is on the GPUs, while none of a job's probes wants samples.
const BETWEEN_PROBES: Duration = Duration::from_millis(100);
/// How long a probe's new connection waits for its old one to be read to the end.
const HANDOVER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// A line's figures or a finding, besides the timeline.
    Figures,
    Timeline,
}

pub struct Hub {
    pub sessions: Sessions,
    pub attendance: Mutex<Attendance>,
    driver: Driver,
    sampling_thread: OnceLock<Thread>,
    /// Whether each session keeps what `take_entry` needs.
    keeps_journals: bool,
    /// For a job: the processes that NVML last listed on each GPU, by its UUID.
    gpu_users: Option<Mutex<BTreeMap<String, Vec<u32>>>>,
    /// Where there is an editor, old sessions make way for new ones.
    editor: Option<Box<dyn Fn(Change) + Send + Sync>>,
}

impl Hub {
    pub fn for_editor(on_change: impl Fn(Change) + Send + Sync + 'static) -> Arc<Hub> {
        Hub::start(false, false, Some(Box::new(on_change)))
    }

    pub fn for_command(keeps_journals: bool) -> Arc<Hub> {
        Hub::start(keeps_journals, false, None)
    }

    pub fn for_job(keeps_journals: bool) -> Arc<Hub> {
        Hub::start(keeps_journals, true, None)
    }

    fn start(keeps_journals: bool, is_job: bool, editor: Option<Box<dyn Fn(Change) + Send + Sync>>) -> Arc<Hub> {
        let (sessions, attendance, driver, sampling_thread) = Default::default();
        let gpu_users = is_job.then(Mutex::default);
        let hub = Arc::new(Hub { sessions, attendance, driver, sampling_thread, keeps_journals, gpu_users, editor });
        let shared = hub.clone();
        hub.sampling_thread.get_or_init(|| thread::spawn(move || shared.keep_sampling()).thread().clone());
        hub
    }

    pub(super) fn announce(&self, change: Change) {
        self.editor.iter().for_each(|on_change| on_change(change));
    }

    pub fn open_nvml(self: &Arc<Self>) {
        let hub = self.clone();
        self.driver.unless_hung(move || hub.driver.open());
        self.sampling_thread.get().into_iter().for_each(Thread::unpark);
    }

    fn keep_sampling(self: &Arc<Self>) {
        loop {
            let is_wanted = !self.sessions.ids_where(Session::wants_samples).is_empty();
            let sample = |sampler: &mut Sampler| match is_wanted || sampler.is_behind() {
                true => Some(self.sample(sampler, None)),
                false => self.gpu_users.as_ref().map(|_| self.sample(sampler, None).max(BETWEEN_PROBES)),
            };
            match self.driver.with_sampler(sample).flatten() {
                Some(interval) if is_wanted => thread::sleep(interval),
                Some(interval) => thread::park_timeout(interval),
                None => thread::park(),
            }
        }
    }

    pub fn gpu_users(&self) -> BTreeSet<u32> {
        self.gpu_users.iter().flat_map(|users| lock(users).values().flatten().copied().collect::<Vec<_>>()).collect()
    }

    /// A session that has `paused` gets a thorough one. Returns how long to wait before the next.
    fn sample(self: &Arc<Self>, sampler: &mut Sampler, paused: Option<u64>) -> Duration {
        let readings = sampler.sample(paused.is_some());
        if let Some(users) = &self.gpu_users {
            let listed = readings.iter().map(|it| {
                (it.gpu.uuid.clone(), it.processes.iter().filter(|it| !it.is_server).map(|it| it.pid).collect())
            });
            lock(users).extend(listed);
        }
        // A script's last sample is the one taken as it paused at its end, not those of its shutdown.
        let is_measured =
            |it: &Session| it.is_connected && (paused == Some(it.id) || it.status.running || it.hello.is_kernel);
        let with_torch = self.sessions.ids_where(|it| self.gpu_users.is_some() && it.status.torch.is_some()).len();
        for id in self.sessions.ids_where(is_measured) {
            if self.sessions.change(id, |slot| observe(slot.state.session_mut(), &readings, with_torch)) == Some(true) {
                self.diagnose_in_background(id);
            }
        }
        Duration::from_micros(sampler.interval())
    }

    fn sample_paused(self: &Arc<Self>, id: u64) {
        let hub = self.clone();
        self.driver.unless_hung(move || {
            hub.driver.with_sampler(|sampler| hub.sample(sampler, Some(id)));
        });
        self.sessions.change(id, |slot| slot.state.session_mut().no_nvml = self.driver.problem());
    }

    /// The sampling thread serves all processes, and so must not wait for one.
    fn diagnose_in_background(self: &Arc<Self>, id: u64) {
        self.announce(Change::Figures);
        if self.sessions.get(id).is_some_and(|session| !session.is_up_to_date()) {
            let hub = self.clone();
            rayon::spawn(move || hub.sessions.diagnose(id).into_iter().for_each(|_| hub.announce(Change::Figures)));
        }
    }

    /// Follows one probe until it closes the connection.
    pub fn follow(self: &Arc<Self>, stream: &UnixStream) -> Result<()> {
        let mut reader = BufReader::new(stream);
        let hello = match read_message(&mut reader)? {
            Some(Message::Hello(hello)) => hello,
            Some(Message::Notice { pid, notice }) => {
                lock(&self.attendance).note(pid, notice);
                return Ok(());
            }
            _ => return Ok(()),
        };
        ensure!(
            hello.protocol == PROTOCOL,
            "process {} runs vramlens {}, which this server ({}) cannot read: upgrade the older one",
            hello.pid,
            hello.version,
            env!("CARGO_PKG_VERSION"),
        );
        self.open_nvml();
        tracing::info!(pid = hello.pid, version = hello.version, is_kernel = hello.is_kernel, "a probe has connected");
        let (probe, process) = (Arc::new(stream.try_clone()?), process_tree::describe(&hello));
        let kept = self.gpu_users.is_none().then(|| KeptSamples::open(&hello)).flatten();
        let id =
            self.resume(&hello, &probe).unwrap_or_else(|| self.add(Session::connected(hello, process), Some(probe)));
        let outcome = self.read_updates(id, &mut reader, kept);
        self.end(id);
        outcome
    }

    /// A job's probe connects again if the program closes its socket.
    fn resume(&self, hello: &Hello, probe: &Arc<UnixStream>) -> Option<u64> {
        let (_, began) = (self.gpu_users.as_ref()?, Instant::now());
        let id = self.sessions.ids_where(|it| (it.hello.pid, it.hello.started) == (hello.pid, hello.started)).pop()?;
        while !self.sessions.get(id)?.has_ended && began.elapsed() < HANDOVER {
            thread::sleep(Duration::from_millis(1));
        }
        self.sessions.change(id, |slot| {
            slot.state.session_mut().resume();
            slot.probe = Some(probe.clone());
            id
        })
    }

    pub(super) fn add(&self, mut session: Session, probe: Option<Arc<UnixStream>>) -> u64 {
        session.no_nvml = self.driver.problem();
        self.sessions.add(session, self.keeps_journals.then(Journal::default), probe)
    }

    pub(super) fn end(&self, id: u64) {
        self.sessions.change(id, |slot| {
            tracing::info!(pid = slot.state.hello.pid, "a probe has gone");
            slot.state.session_mut().end();
            slot.probe = None;
        });
        self.sessions.diagnose(id);
        if self.editor.is_some() {
            let ended = self.sessions.ids_where(|session| session.has_ended);
            ended.into_iter().rev().skip(ENDED_SESSIONS).for_each(|id| self.sessions.forget(id));
        }
        self.announce(Change::Figures);
    }

    /// Returns whether any hint or finding may have changed.
    fn apply(&self, id: u64, mut update: Update, is_behind: bool) -> bool {
        // If diagnosing takes longer than the probe needs for an update, the delay would grow for ever.
        let is_routine = |snapshot: &Arc<HeapSnapshot>| snapshot.failure.is_none() && !snapshot.is_between_runs;
        let can_wait = is_behind && update.snapshots.iter().all(is_routine);
        let steps = self.sessions.change(id, |slot| {
            slot.state.session_mut().no_nvml = self.driver.problem();
            slot.state.list_neighbours(&mut update);
            self.gpu_users.iter().for_each(|_| lock(&self.attendance).note_figures(slot.state.hello.pid));
            slot.journal.iter_mut().for_each(|journal| journal.note(&update));
            slot.state.steps(update)
        });
        let mut changed = false;
        for step in steps.into_iter().flatten().map(ParsedUpdate::from) {
            changed |= self.sessions.change(id, |slot| slot.state.session_mut().apply(step)) == Some(true);
            if !can_wait {
                self.sessions.diagnose(id);
            }
        }
        changed
    }

    fn read_updates(
        self: &Arc<Self>,
        id: u64,
        reader: &mut BufReader<&UnixStream>,
        mut kept: Option<KeptSamples>,
    ) -> Result<()> {
        let mut inherited = kept.as_ref().map(|kept| kept.saved().to_vec());
        while let Some(message) = read_message(reader)? {
            match message {
                Message::Update(update) => {
                    // An OOM is explained by who is on the GPU now, which the rationed lists may not show yet.
                    let is_examined =
                        |snapshot: &Arc<HeapSnapshot>| snapshot.failure.is_some() && snapshot.holdings.is_some();
                    if update.snapshots.iter().any(is_examined) && !has_hung_up(reader.get_ref()) {
                        self.sample_paused(id);
                    }
                    let changed = self.apply(id, *update, is_behind(reader));
                    if let Some(kept) = &mut kept {
                        let now = self.sessions.change(id, |slot| {
                            inherited.take().inspect(|samples| slot.state.session_mut().take_over_samples(samples));
                            slot.state.samples_to_keep()
                        });
                        now.into_iter().for_each(|now| kept.save(now));
                    }
                    self.announce(if changed { Change::Figures } else { Change::Timeline });
                    self.sampling_thread.get().into_iter().for_each(Thread::unpark);
                }
                Message::Pause => {
                    // A late sample would read a process that has gone as holding nothing.
                    if !has_hung_up(reader.get_ref()) {
                        self.sample_paused(id);
                    }
                    // If the probe has gone, the next read sees it.
                    let _ = reader.get_mut().write_all(b"\n");
                }
                Message::Hello(_) | Message::Notice { .. } | Message::Unknown => {}
            }
        }
        Ok(())
    }
}

/// Returns whether anything that users see has changed. `with_torch` is how many processes of a job have PyTorch.
fn observe(session: &mut Session, readings: &[Reading], with_torch: usize) -> bool {
    // Where the driver does not tell processes apart, a launcher would be given its worker's memory.
    let is_bystander = !session.uses_gpu() && with_torch > usize::from(session.status.torch.is_some());
    let mut changed = false;
    for reading in readings.iter().filter(|_| !(is_bystander && HOST.lists_no_processes)) {
        let mut reading = Cow::Borrowed(reading);
        if is_bystander && reading.processes.iter().all(|process| process.pid != session.hello.pid) {
            reading.to_mut().processes.clear();
        }
        changed |= session.observe(&reading, *HOST);
    }
    changed
}

fn has_hung_up(stream: &UnixStream) -> bool {
    let mut watched = [PollFd::new(stream, PollFlags::RDHUP)];
    poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
}

/// Whether a good deal more has come. A little may be only a pause, after which nothing would be diagnosed.
fn is_behind(reader: &BufReader<&UnixStream>) -> bool {
    const BACKLOG_BYTES: u64 = 16 << 10;
    rustix::io::ioctl_fionread(reader.get_ref()).is_ok_and(|bytes| bytes > BACKLOG_BYTES)
}
