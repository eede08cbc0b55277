//! All that is known about one probed process.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::sync::Arc;

use vramlens_protocol::figures::LineFigures;
use vramlens_protocol::heap::HeapSnapshot;
use vramlens_protocol::host::now;
use vramlens_protocol::place::{Device, Site, SourceId};
use vramlens_protocol::probe::{DeviceTotals, Hello, Origin, Resident, Status, Update};
use vramlens_protocol::recording::GpuUse;
use vramlens_protocol::split::{Scope, Split};
use vramlens_semantic::{Module, Modules, Program};

use crate::evidence::Evidence;
use crate::growth_log::Mark;
use crate::hint_debounce::HintDebounce;
use crate::history::History;
use crate::past_run::PastRun;
use crate::share::Share;
use crate::timeline::Timeline;
use crate::update::ParsedUpdate;

/// How long after a run NVML is still sampled, in microseconds.
const LINGER: u64 = 400_000;
/// Of cells, the latest are kept.
const MAX_SPLITS: usize = 64;

/// What the operating system says of a process on this machine.
#[derive(Clone, Default)]
pub struct LocalProcess {
    pub command_line: String,
    /// The same without the program's arguments, for a report.
    pub command: String,
    /// Whether it is a kernel that another window of the editor has started.
    pub is_of_another_window: bool,
}

#[derive(Clone, Default)]
pub struct Session {
    /// Unique within this server; later sessions have higher ones.
    pub id: u64,
    /// Rises with each change that may alter the findings.
    pub revision: u64,
    pub hello: Hello,
    pub process: LocalProcess,
    pub status: Status,
    /// Whether the process is on this machine, and lives.
    pub is_connected: bool,
    pub has_ended: bool,
    /// Why there are no NVML figures, if there are none.
    pub no_nvml: Option<String>,
    pub modules: Modules,
    /// Rises whenever `modules` changes.
    pub texts_received: u64,
    pub evidence: Evidence,
    /// Whether the heap snapshot at the end of the latest cell or script failed to divide up the memory.
    pub lacks_final_holdings: bool,
    pub history: History,
    pub totals: Vec<DeviceTotals>,
    pub resident: Option<Resident>,
    pub(crate) splits: Vec<Arc<Split>>,
    pub steps: u64,
    pub lines: BTreeMap<(Site, Device), LineFigures>,
    /// The statements that have run, each with the number that the next block had when it first did.
    pub executed: Arc<BTreeMap<Site, u64>>,
    /// Of each cell or file, the run before the latest.
    pub previous_runs: HashMap<Origin, Arc<PastRun>>,
    /// The time of the latest snapshot or position, and the cell that was running.
    pub latest_event: (u64, Option<SourceId>),
    pub(crate) timeline: Timeline,
    /// Both by UUID.
    pub(crate) gpus: BTreeMap<String, GpuUse>,
    pub(crate) shares: BTreeMap<String, Share>,
    /// The version of each file and named cell that ran last.
    latest: HashMap<Origin, SourceId>,
    pub(crate) last_active: u64,
    debounce: HintDebounce,
}

impl Session {
    pub fn connected(hello: Hello, process: LocalProcess) -> Self {
        Session { hello, process, is_connected: true, last_active: now(), ..Session::default() }
    }

    /// For a process that is known only by recorded entries.
    pub fn recorded(id: u64) -> Self {
        Session { id, ..Session::default() }
    }

    /// Stands for a program whose probe never reported.
    pub fn unmeasured() -> Self {
        let status = Status { failure: Some("the probe did not start".to_owned()), ..Status::default() };
        Session { status, ..Session::default() }
    }

    /// The parts to apply in turn. A server that connects late gets many snapshots at once, and takes them one by one,
    /// so that each finding gets the time of its first sign.
    pub fn steps(&self, mut update: Update) -> Vec<Update> {
        if self.evidence.latest.is_some() || update.snapshots.len() <= 1 {
            return vec![update];
        }
        let (mut sources, mut lines) = (take(&mut update.sources), take(&mut update.lines));
        let (snapshots, mut executed) = (take(&mut update.snapshots).into_iter(), take(&mut update.executed));
        let steps = snapshots.map(|snapshot| Update {
            status: update.status.clone(),
            devices: update.devices.clone(),
            sources: take(&mut sources),
            lines: take(&mut lines),
            executed: take(&mut executed),
            snapshots: vec![snapshot],
            ..Update::default()
        });
        let mut steps: Vec<_> = steps.collect();
        steps.push(update);
        steps
    }

    /// Returns whether any hint or finding may have changed.
    pub fn apply(&mut self, mut update: ParsedUpdate) -> bool {
        self.last_active = now();
        let positions = take(&mut update.rest.positions);
        self.latest_event = positions.last().map_or(self.latest_event, |last| (last.time, last.cell));
        let changed = self.absorb(update);
        let estimates_tensors = self.status.sampled_because.is_some();
        for position in &positions {
            self.timeline.add_position(position.clone(), &self.modules, estimates_tensors);
        }
        let has_settled = self.settle();
        let sampled: Vec<_> = self.devices_in_use().into_iter().map(|it| (it, self.sampled_layers(it))).collect();
        positions.iter().for_each(|position| self.history.add_position(position, &sampled));
        let is_drift_due = self.debounce.is_due(self.last_active, self.status.running);
        let is_news = changed | has_settled | estimates_tensors | is_drift_due;
        if is_news {
            self.debounce.tell(self.last_active);
        }
        is_news
    }

    /// Takes in all but the positions. Returns whether anything has changed.
    pub fn absorb(&mut self, ParsedUpdate { modules, rest: update }: ParsedUpdate) -> bool {
        let mut is_evidence =
            modules.len() + update.snapshots.len() + update.retractions.len() + update.renewals.len() > 0;
        // Which statements have run matters only to what is already known to grow.
        is_evidence |= !update.executed.is_empty() && self.evidence.growths.samples().next().is_some();
        is_evidence |=
            update.status.exception != self.status.exception || update.status.is_stopped != self.status.is_stopped;
        let mut changed = is_evidence || update.status != self.status;
        changed |= !update.splits.is_empty();
        (self.resident, self.steps) = (update.resident.or(self.resident), update.steps);
        update.splits.into_iter().for_each(|split| self.add_split(split));
        if !update.executed.is_empty() {
            Arc::make_mut(&mut self.executed).extend(update.executed);
        }
        (self.status, self.totals) = (update.status, update.devices);
        self.hello.rank = self.status.rank.or(self.hello.rank);
        modules.into_iter().for_each(|module| self.add_module(module));
        for line in update.lines {
            let old = self.lines.insert((line.site, line.device), line.clone());
            let peaks = |line: &LineFigures| (line.breakdown.clone(), line.iteration_peaks.clone());
            is_evidence |= old.as_ref().map(peaks).unwrap_or_default() != peaks(&line);
            changed |= old.as_ref().is_none_or(|old| old.peak != line.peak);
            // Counts move all the time, and show only in hovers, which are asked for afresh.
            let sizes = |line: &LineFigures| (line.allocated, line.delta.min(0), line.usual);
            if old.is_some_and(|old| sizes(&old) != sizes(&line)) {
                self.debounce.note(self.last_active);
            }
        }
        let first_new_failure = self.evidence.failures.next_number;
        update.snapshots.iter().for_each(|snapshot| self.add_snapshot(snapshot));
        update.retractions.into_iter().for_each(|retraction| self.evidence.retract(retraction, first_new_failure));
        update.renewals.into_iter().for_each(|growth| self.evidence.mark(growth, Mark::Renewed, first_new_failure));
        self.revision += u64::from(is_evidence);
        changed
    }

    pub fn is_running(&self) -> bool {
        self.status.running && !self.has_ended
    }

    /// Whether it has gone in the middle of a run, so that its last figures never came.
    pub fn is_cut_off(&self) -> bool {
        self.has_ended && self.status.running
    }

    /// Its probe has connected again.
    pub fn resume(&mut self) {
        (self.has_ended, self.is_connected, self.revision) = (false, true, self.revision + 1);
    }

    pub fn end(&mut self) {
        (self.has_ended, self.is_connected, self.revision) = (true, false, self.revision + 1);
        self.timeline.close();
    }

    fn add_module(&mut self, source: Arc<Module>) {
        if let Some(run) = self.latest(&source.origin).and_then(|old| self.run_of(old.id)) {
            self.previous_runs.insert(source.origin.clone(), Arc::new(run));
        }
        let is_replaced = |module: &&Arc<Module>| {
            module.id == source.id || module.origin == source.origin && source.origin != Origin::Cell(None)
        };
        for old in self.modules.values().filter(is_replaced) {
            self.timeline.forget(old.id);
            self.evidence.forget(old.id);
        }
        let is_latest =
            self.latest(&source.origin).is_none_or(|known| (known.since, known.id) <= (source.since, source.id));
        if is_latest && source.origin != Origin::Cell(None) {
            self.latest.insert(source.origin.clone(), source.id);
        }
        self.texts_received += 1;
        self.modules.insert(source.id, source);
    }

    fn add_split(&mut self, split: Arc<Split>) {
        self.splits.retain(|known| !split.replaces(known));
        if self.splits.len() == MAX_SPLITS {
            self.splits.remove(self.splits.iter().position(|known| known.scope != Scope::Process).unwrap_or(0));
        }
        self.splits.push(split);
    }

    fn add_snapshot(&mut self, snapshot: &Arc<HeapSnapshot>) {
        if snapshot.is_between_runs || self.status.is_stopped {
            self.lacks_final_holdings = snapshot.holdings.is_none();
        }
        // A server that connects late is sent snapshots of runs that have since been repeated.
        if self.is_of_latest_run(snapshot.time, snapshot.cell) {
            self.evidence.add(snapshot);
            self.latest_event = (snapshot.time, snapshot.cell);
        }
    }

    pub fn figures_at(&self, site: Site, device: Device) -> Option<&LineFigures> {
        self.lines.get(&(site, device))
    }

    /// Microseconds since a time on the process's clock, which may be another machine's.
    pub fn age_of(&self, time: u64) -> u64 {
        let own_now = if self.is_connected { now() } else { self.history.end() + (now() - self.last_active) };
        own_now.saturating_sub(time)
    }

    pub fn wants_samples(&self) -> bool {
        self.is_connected && (self.status.running || now() < self.last_active + LINGER)
    }

    pub fn uses_gpu(&self) -> bool {
        self.totals.iter().any(|totals| totals.device != Device::Cpu)
    }

    /// The version of a file or named cell that ran last.
    pub fn latest(&self, origin: &Origin) -> Option<&Module> {
        self.modules.get(self.latest.get(origin)?).map(Arc::as_ref)
    }

    /// Whether something seen at `time` is not of a cell that has since run again.
    pub fn is_of_latest_run(&self, time: u64, cell: Option<SourceId>) -> bool {
        cell.is_none_or(|cell| self.modules.get(&cell).is_some_and(|it| self.is_current(it) && it.since <= time))
    }

    fn is_current(&self, module: &Module) -> bool {
        self.latest.get(&module.origin).is_none_or(|&latest| latest == module.id)
    }

    /// The latest version of each file and cell, in the order that they last ran.
    pub fn program(&self) -> Program<'_> {
        let mut current: Vec<_> =
            self.modules.values().map(Arc::as_ref).filter(|module| self.is_current(module)).collect();
        current.sort_by_key(|module| (module.since, module.id));
        Program::new(current)
    }
}
