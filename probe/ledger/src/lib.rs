//! The exact account of tensor memory: every live block, with the statements and the iteration that allocated it.
//!
//! It knows nothing of Python or PyTorch. Its size follows live blocks and distinct stacks, not the length of the run.

mod book;
mod growth;
mod laps;
mod lines;
mod pace;
mod scan;
mod sources;
mod stacks;
mod track;
mod updates;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use vramlens_protocol::census::{Census, Holder};
use vramlens_protocol::host::now;
use vramlens_protocol::probe::{Device, Executing, Held, Origin, Position, SourceId, Status};

use crate::book::Book;
pub use crate::growth::Reached;
use crate::laps::Lap;
use crate::lines::PerDevice;
use crate::pace::Pace;
pub use crate::sources::{LineTable, StatementId};
use crate::stacks::{EMPTY, StackId};
pub use crate::track::Frame;
use crate::track::Track;
use crate::updates::{Censuses, Positions};

pub type ThreadId = usize;

/// What a thread is doing at one moment.
#[derive(Default)]
pub struct Sighting {
    pub thread: ThreadId,
    /// User frames, outermost first.
    pub frames: Vec<Frame>,
    /// Python did not start this thread, so it works for one that waits in `backward()`.
    pub is_worker: bool,
    pub inside_model: bool,
}

struct Block {
    size: u64,
    device: Device,
    stack: StackId,
    thread: ThreadId,
    event: u64,
    lap: Option<Arc<Lap>>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    allocated: u64,
    reserved: u64,
    peak: u64,
}

#[derive(Default)]
pub struct Ledger {
    pub status: Status,
    /// `None` where a device has no UUID to be found.
    pub uuids: FxHashMap<Device, Option<String>>,
    /// Whether Python's garbage collector is running.
    pub collecting: bool,
    book: Book,
    pace: Pace,
    blocks: FxHashMap<usize, Block>,
    totals: PerDevice<Totals>,
    tracks: FxHashMap<ThreadId, Track>,
    /// The threads waiting in `backward()`, and how many user frames each has.
    in_backward: Vec<(ThreadId, usize)>,
    cell: Option<SourceId>,
    positions: Positions,
    censuses: Censuses,
}

impl Ledger {
    pub fn new() -> Self {
        let mut ledger = Self::default();
        ledger.cut();
        ledger
    }

    pub fn add_source(&mut self, origin: Origin, text: &str) -> SourceId {
        self.book.sources.add(origin, text, self.book.revision)
    }

    /// The line table of `compiled`, which was made from the source's lines after the first `skipped`.
    pub fn line_table(&mut self, source: SourceId, skipped: usize, compiled: &str) -> LineTable {
        let table = self.book.sources.line_table(source, skipped, compiled);
        self.book.lines.resize_with(self.book.sources.statement_count(), Default::default);
        self.pace.resize(self.book.lines.len());
        table
    }

    pub fn begin_cell(&mut self, id: Option<String>, text: &str) -> SourceId {
        let origin = Origin::Cell(id);
        self.book.run += 1;
        self.book.is_rerun = self.book.sources.has_run(&origin, text);
        let source = self.add_source(origin, text);
        for (statement, line) in self.book.lines.iter_mut().enumerate() {
            if self.book.sources.statement(statement).site.source == source {
                line.clear(self.book.revision);
            }
        }
        self.book.stacks.forget_highs();
        (self.cell, self.status.running) = (Some(source), true);
        source
    }

    /// The cell or script has ended, and with it every execution.
    pub fn end_run(&mut self) {
        for (_, mut track) in self.tracks.drain() {
            track.truncate(&mut self.book, 0);
        }
        (self.cell, self.status.running) = (None, false);
    }

    /// Brings the track of the thread, or of the one that it works for, up to date. Returns whose it is.
    fn follow(&mut self, seen: &Sighting, at_line_event: bool) -> ThreadId {
        let (thread, base) = self.in_backward.last().copied().filter(|_| seen.is_worker).unwrap_or((seen.thread, 0));
        self.tracks.entry(thread).or_default().advance(&mut self.book, base, &seen.frames, at_line_event);
        thread
    }

    /// Returns whether this statement's line events are still wanted.
    pub fn line_event(&mut self, seen: &Sighting) -> bool {
        self.follow(seen, true);
        seen.frames.last().is_some_and(|frame| self.pace.wants_line(frame.statement))
    }

    /// Returns whether this jump's events are still wanted.
    pub fn jump_back(&mut self, seen: &Sighting, target: StatementId, offset: i32) -> bool {
        let thread = self.follow(seen, false);
        self.tracks.entry(thread).or_default().jump_back(&mut self.book, target, offset);
        self.pace.wants_jump(target, self.book.events)
    }

    /// The code objects whose muted events are wanted again.
    pub fn take_rearms(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.pace.to_rearm)
    }

    pub fn enter_backward(&mut self, seen: &Sighting) {
        self.book.work.backwards += 1;
        let thread = self.follow(seen, false);
        self.in_backward.push((thread, self.tracks[&thread].activations.len()));
    }

    pub fn leave_backward(&mut self, seen: &Sighting) {
        let own = self.in_backward.iter().rposition(|(thread, _)| seen.is_worker || *thread == seen.thread);
        if let Some(index) = own {
            self.in_backward.remove(index);
        }
    }

    pub fn is_in_backward(&self) -> bool {
        !self.in_backward.is_empty()
    }

    /// Returns whether the allocating stack has grown enough to deserve a census.
    pub fn allocate(&mut self, seen: &Sighting, device: Device, address: usize, size: u64) -> bool {
        // A block whose free went unseen must not be counted twice.
        self.free(seen, address);
        let thread = self.follow(seen, false);
        let (mut stack, mut lap) = (EMPTY, None);
        for active in &mut self.tracks.entry(thread).or_default().activations {
            (stack, lap) = (active.stack, active.lap.as_ref());
            self.pace.matters(active.frame.statement, active.frame.code);
            let Some(tallies) = &mut active.execution.tallies else { continue };
            let tally = tallies.at(device);
            tally.alive += size;
            tally.rise += size as i64;
            tally.peak = tally.peak.max(tally.rise.max(0) as u64);
            self.book.line(active.frame.statement).figures.at(device).live += size;
        }
        let (lap, in_loop) = (lap.cloned(), lap.is_some());
        self.insert(address, Block { size, device, stack, thread, event: self.book.events, lap });
        self.book.events += 1;
        self.book.work.model_allocations += u64::from(seen.inside_model);
        in_loop && self.book.stacks.all[stack].has_grown()
    }

    /// Counts a block that is older than the probe.
    pub fn adopt(&mut self, device: Device, address: usize, size: u64) {
        if !self.blocks.contains_key(&address) {
            self.insert(address, Block { size, device, stack: EMPTY, thread: ThreadId::MAX, event: 0, lap: None });
        }
    }

    fn insert(&mut self, address: usize, block: Block) {
        let totals = self.totals.at(block.device);
        totals.allocated += block.size;
        totals.peak = totals.peak.max(totals.allocated);
        let stack = &mut self.book.stacks.all[block.stack];
        stack.live_bytes += block.size;
        stack.live_blocks += 1;
        self.blocks.insert(address, block);
    }

    pub fn free(&mut self, seen: &Sighting, address: usize) {
        let Some(Block { size, device, stack, thread: owner, event, .. }) = self.blocks.remove(&address) else {
            return;
        };
        let thread = self.follow(seen, false);
        self.book.events += 1;
        self.totals.at(device).allocated -= size;
        let stack = &mut self.book.stacks.all[stack];
        stack.live_bytes -= size;
        stack.live_blocks -= 1;
        for &statement in &stack.statements {
            let line = &mut self.book.lines[statement];
            line.figures.at(device).live -= size;
            line.revision = self.book.revision;
        }
        for active in self.tracks.get_mut(&owner).into_iter().flat_map(|track| &mut track.activations) {
            if let Some(tallies) = active.execution.tallies.as_mut().filter(|_| active.execution.first_event <= event) {
                tallies.at(device).alive -= size;
            }
        }
        for active in &mut self.tracks.entry(thread).or_default().activations {
            self.pace.matters(active.frame.statement, active.frame.code);
            let Some(tallies) = &mut active.execution.tallies else { continue };
            let tally = tallies.at(device);
            tally.rise -= size as i64;
            tally.collected += if self.collecting { size as i64 } else { 0 };
            self.book.line(active.frame.statement).figures.at(device);
        }
    }

    pub fn set_reserved(&mut self, device: Device, reserved: u64) {
        self.totals.at(device).reserved = reserved;
    }

    /// Takes the allocator's word for a device whose blocks cannot be seen.
    pub fn set_sampled(&mut self, device: Device, allocated: u64, peak: u64) {
        let totals = self.totals.at(device);
        (totals.allocated, totals.peak) = (allocated, totals.peak.max(peak));
    }

    /// Adds the main thread's place to the timeline that samples are matched against.
    pub fn mark_position(&mut self, seen: &Sighting) {
        // While it waits in `backward()`, its track carries the frames of hooks on autograd's threads.
        if !self.in_backward.iter().any(|(thread, _)| *thread == seen.thread) {
            self.tracks.entry(seen.thread).or_default().advance(&mut self.book, 0, &seen.frames, false);
        }
        let mut stack = Vec::new();
        for active in self.tracks.get(&seen.thread).into_iter().flat_map(|track| &track.activations) {
            let statement = active.frame.statement;
            let may_have_repeated = self.pace.is_muted(statement);
            if !may_have_repeated {
                self.pace.matters(statement, active.frame.code);
            }
            let execution = if may_have_repeated { self.book.serial() } else { active.execution.serial };
            stack.push(Executing { site: self.book.sources.statement(statement).site, execution });
        }
        self.positions.push(self.book.revision, Position { time: now(), cell: self.cell, stack, held: self.held() });
    }

    fn held(&self) -> Vec<Held> {
        let gpus = self.totals.0.iter().filter(|(device, _)| *device != Device::Cpu);
        gpus.map(|&(device, Totals { allocated, reserved, .. })| Held { device, allocated, reserved }).collect()
    }

    /// Whether some stack has more alive than the last census explained.
    pub fn has_growth(&self) -> bool {
        self.book.stacks.all[1..].iter().any(|stack| stack.has_unexplained())
    }

    pub fn add_census(&mut self, holders: Vec<Holder>) {
        self.book.stacks.mark_explained();
        if !holders.is_empty() {
            let census = Census { time: now(), cell: self.cell, held: self.held(), holders };
            self.censuses.push(self.book.revision, Arc::new(census));
        }
    }
}
