//! The ledger itself, and what it is told of lines and positions.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use vramlens_protocol::heap::HeapSnapshot;
use vramlens_protocol::host::now;
use vramlens_protocol::place::{Device, Site, SourceId};
use vramlens_protocol::probe::{Executing, Origin, Position, Source, Status};

use crate::actor::Actor;
use crate::block::Block;
use crate::event_throttle::EventThrottle;
use crate::floor::Floor;
use crate::frame::CapturedStack;
use crate::ids::{LineId, StatementId, ThreadId};
use crate::iterations::Iteration;
use crate::labelling::Labelling;
use crate::latest_error::LatestError;
use crate::lines::PerDevice;
use crate::names::Names;
use crate::positions::Positions;
use crate::recent::Recent;
use crate::retractions::Retractions;
use crate::sources::LineTable;
use crate::steps::Steps;
use crate::tables::Tables;
use crate::thread_state::ThreadState;
use crate::tops::Tops;
use crate::totals::Totals;
use crate::within_calls::WithinCalls;

#[derive(Default)]
pub struct Ledger {
    pub status: Status,
    /// `None` where a device has no UUID to be found.
    pub uuids: FxHashMap<Device, Option<String>>,
    /// Whether Python's garbage collector is running.
    pub collecting: bool,
    pub(crate) tables: Tables,
    pub(crate) throttle: EventThrottle,
    pub(crate) blocks: FxHashMap<usize, Block>,
    pub(crate) totals: PerDevice<Totals>,
    pub(crate) threads: IndexMap<ThreadId, ThreadState, FxBuildHasher>,
    pub(crate) actor: Actor,
    /// The thread that changes of level count for.
    pub(crate) turn: ThreadId,
    /// The threads waiting in `backward()`, and how many user frames each has.
    pub(crate) in_backward: Vec<(ThreadId, usize)>,
    /// The most that have had thread states in an earlier run.
    pub(crate) most_threads: usize,
    /// The cells that are running and their threads, the latest last. A kernel's subshells run several at once.
    pub(crate) cells: Vec<(ThreadId, SourceId)>,
    /// Each cell's latest run.
    pub(crate) cell_iterations: FxHashMap<SourceId, Arc<Iteration>>,
    pub(crate) numbered_cells: BTreeMap<u64, SourceId>,
    /// Loop runs with lower serial numbers began before the process was forked.
    pub(crate) first_own_serial: u64,
    pub(crate) floor: Floor,
    pub(crate) is_snapshot_due: bool,
    /// Whether a stack has grown since the program was last at a point where a heap snapshot could be taken.
    pub(crate) has_growth_signal: bool,
    pub(crate) retractions: Retractions,
    pub(crate) within_calls: WithinCalls,
    pub(crate) positions: Positions,
    pub(crate) snapshots: Recent<Arc<HeapSnapshot>, 128>,
    pub(crate) began: u64,
    pub(crate) steps: Steps,
    pub(crate) latest_error: Option<LatestError>,
    pub(crate) tops: Tops,
    pub(crate) names: Names,
    pub(crate) labelling: Labelling,
    /// The line that waits for the latest backward pass. Autograd's threads have none of their own.
    pub(crate) backward_line: Option<LineId>,
}

impl Ledger {
    pub fn new() -> Self {
        let mut ledger = Self { began: now(), ..Self::default() };
        ledger.cut();
        ledger
    }

    pub fn add_source(&mut self, origin: Origin, text: &str) -> SourceId {
        self.tables.sources.add(origin, text, self.tables.revision)
    }

    /// The line table of `compiled`, which was made from the source's lines after the first `skipped`.
    pub fn line_table(&mut self, source: SourceId, skipped: usize, compiled: &str) -> LineTable {
        let table = self.tables.sources.line_table(source, skipped, compiled);
        self.tables.lines.resize_with(self.tables.sources.statement_count(), Default::default);
        self.throttle.resize(self.tables.lines.len());
        table
    }

    pub fn source(&self, source: SourceId) -> &Source {
        self.tables.sources.get(source)
    }

    /// Whether the user's code compares, counts or slices on a line that has this name.
    pub fn may_be_a_bound(&self, name: &str) -> bool {
        self.tables.sources.may_be_a_bound(name)
    }

    pub fn site(&self, statement: StatementId) -> Site {
        self.tables.sources.statement(statement).site
    }

    /// A forked worker's stack has the loop that started it, which will not go round here.
    pub fn inherit_loops(&mut self, captured: &CapturedStack) {
        self.follow(captured, false);
        self.first_own_serial = self.tables.serial();
    }

    pub(crate) fn note_step(&mut self) {
        let level = self.level();
        self.is_snapshot_due |= self.floor.has_risen(level) || self.retractions.wants_follow_up();
    }

    /// Returns whether this statement's line events are still wanted.
    pub fn line_event(&mut self, captured: &CapturedStack) -> bool {
        self.follow(captured, true);
        captured.frames.last().is_some_and(|frame| self.throttle.wants_line(frame.statement))
    }

    /// Returns whether this jump's events are still wanted.
    pub fn jump_back(&mut self, captured: &CapturedStack, target: StatementId, offset: i32) -> bool {
        let index = self.follow(captured, false);
        self.threads[index].jump_back(&mut self.tables, target, offset);
        self.throttle.wants_jump(target, self.tables.events)
    }

    /// The code objects whose muted events are wanted again.
    pub fn take_rearms(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.throttle.to_rearm)
    }

    pub fn has_rearms(&self) -> bool {
        !self.throttle.to_rearm.is_empty()
    }

    /// Has every line give events again. Their code objects must be armed too.
    pub fn unmute_lines(&mut self) {
        self.throttle.unmute();
    }

    /// Whether more than one thread has been seen at work.
    pub fn has_threads(&self) -> bool {
        self.threads.len() > 1
    }

    /// The user statements that the captured thread is in, outermost first, each with its frame's address.
    pub fn running(&self, captured: &CapturedStack) -> Vec<(usize, Site)> {
        captured.frames.iter().map(|frame| (frame.address, self.site(frame.statement))).collect()
    }

    pub fn is_in_backward(&self) -> bool {
        !self.in_backward.is_empty()
    }

    /// Adds the main thread's place to the timeline that samples are matched against.
    pub fn mark_position(&mut self, captured: &CapturedStack) {
        self.forget_actor();
        // While it waits in `backward()`, its state carries the frames of hooks on autograd's threads.
        if !self.in_backward.iter().any(|(thread, _)| *thread == captured.thread) {
            self.threads.entry(captured.thread).or_default().advance(&mut self.tables, 0, &captured.frames, false);
        }
        self.add_position(captured.thread, now());
    }

    /// The same at the latest event, which `captured` is of. Returns false if that was not the main thread's work.
    pub fn mark_position_of_event(&mut self, captured: &CapturedStack, main_thread: ThreadId, time: u64) -> bool {
        let is_mains = self.owner(captured).0 == main_thread;
        if is_mains {
            self.follow(captured, false);
            self.add_position(main_thread, time);
        }
        is_mains
    }

    pub(crate) fn add_position(&mut self, thread: ThreadId, time: u64) {
        let mut stack = Vec::new();
        for active in self.threads.get(&thread).into_iter().flat_map(|thread_state| &thread_state.activations) {
            let statement = active.frame.statement;
            let may_have_repeated = self.throttle.is_muted(statement);
            if !may_have_repeated {
                self.throttle.note_activity(statement, active.frame.code);
            }
            let execution = if may_have_repeated { self.tables.serial() } else { active.execution.serial };
            stack.push(Executing { site: self.tables.sources.statement(statement).site, execution });
        }
        let position = Position { time, cell: self.cell(), stack, held: self.held(), extremes: self.take_extremes() };
        self.positions.push(self.tables.revision, self.tables.run, position);
    }
}
