//! Reads what `torch.cuda.memory._dump_snapshot` wrote, by replaying its trace through a ledger.

mod format;
mod pickle;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use vramlens_ledger::{CapturedStack, Detail, Form, Ledger};
use vramlens_protocol::peaks::Phase;
use vramlens_protocol::place::Device;
use vramlens_protocol::probe::Update;
use vramlens_protocol::recording::{Entry, Layers, Moment};
use vramlens_protocol::split::Split;

pub use self::format::is_pickle;
use self::format::{Action, Event, Segment, Stack};
use crate::history::thinned;

/// The trace has the sizes that were asked for, and PyTorch's allocator rounds them up to this.
const ROUNDING: u64 = 512;
/// No device has this much, and sums of less cannot overflow.
const LARGEST_BLOCK: u64 = 1 << 44;
const MAX_FAILURES: usize = 8;
const MOMENTS: usize = 8_000;

/// All of it, as a recording would have it.
pub fn read(path: &Path) -> Result<Entry> {
    let snapshot = format::read(path)?;
    let mut segments = BTreeMap::<u8, Vec<&Segment>>::new();
    snapshot.segments.iter().for_each(|segment| segments.entry(segment.device).or_default().push(segment));
    let traced = (0..=u8::MAX).zip(&snapshot.device_traces).filter(|(_, trace)| !trace.is_empty());
    traced.for_each(|(index, _)| _ = segments.entry(index).or_default());
    let name = path.display();
    ensure!(!segments.is_empty(), "{name} has no GPU memory in it, and no trace");

    let (mut update, mut moments) = (Update::default(), Vec::new());
    for (index, segments) in segments {
        let trace = snapshot.device_traces.get(usize::from(index)).map_or(&[][..], Vec::as_slice);
        let sizes = segments.iter().flat_map(|it| it.blocks.iter().map(|block| block.size).chain([it.total_size]));
        let of_trace = trace.iter().filter(|event| event.action != Action::Oom).map(|event| event.size);
        ensure!(sizes.chain(of_trace).all(|size| size < LARGEST_BLOCK), "{name} is damaged: it has an impossible size");
        let mut replay = Replay::new(Device::Cuda(index), &segments, trace);
        update.status.predates_trace |= replay.reserved > 0;
        (0..).zip(trace).for_each(|(number, event)| replay.apply(number, event));
        replay.ledger.end_run();
        let own = replay.ledger.changes(0);
        update.devices.extend(own.devices);
        update.splits.extend(own.splits.into_iter().chain(replay.failures));
        moments.push((replay.device, thinned(&replay.moments, MOMENTS)));
    }
    update.status.is_torch_snapshot = true;
    Ok(Entry { updates: vec![update], moments, has_ended: true, ..Entry::default() })
}

struct Replay<'a> {
    device: Device,
    ledger: Ledger,
    reserved: u64,
    /// Without any Python frames, nothing tells autograd's threads from the others.
    has_frames: bool,
    /// Of each live block, and of the latest.
    stacks: HashMap<usize, &'a Stack>,
    latest: Option<&'a Stack>,
    failures: Vec<Arc<Split>>,
    moments: Vec<Moment>,
}

impl<'a> Replay<'a> {
    /// What was there before the trace is what it frees without having allocated, and what it never touches.
    fn new(device: Device, segments: &[&'a Segment], trace: &'a [Event]) -> Self {
        let blocks = segments.iter().flat_map(|segment| segment.live_blocks());
        let mut older: BTreeMap<_, _> =
            blocks.map(|(address, block)| (address, (block.size, Some(&*block.frames)))).collect();
        let mut reserved: u64 = segments.iter().map(|segment| segment.total_size).sum();
        for event in trace.iter().rev() {
            match event.action {
                Action::Alloc => _ = older.remove(&event.addr),
                Action::FreeRequested => _ = older.insert(event.addr, (event.size.next_multiple_of(ROUNDING), None)),
                Action::SegmentAlloc | Action::SegmentMap => reserved = reserved.saturating_sub(event.size),
                Action::SegmentFree | Action::SegmentUnmap => reserved += event.size,
                Action::Oom | Action::Other => {}
            }
        }
        let has_frames = trace.iter().any(|event| event.frames.has_python);
        let (ledger, stacks, latest, failures, moments) = (Ledger::new(), HashMap::new(), None, Vec::new(), Vec::new());
        let mut replay = Replay { device, ledger, reserved, has_frames, stacks, latest, failures, moments };
        replay.ledger.set_reserved(device, reserved);
        for (address, (size, stack)) in older {
            match stack.filter(|stack| stack.has_python) {
                Some(stack) => replay.allocate(address, size, stack),
                None => replay.ledger.adopt(device, address, size),
            }
        }
        replay.ledger.end_run();
        replay
    }

    fn follow(&mut self, stack: &Stack) -> CapturedStack {
        let mut captured = CapturedStack { place: (stack.hash as usize, 0), ..CapturedStack::default() };
        captured.set_phase(stack.phase);
        captured.line = stack.line.as_ref().map(|line| self.ledger.library_line(line));
        let is_backward = stack.phase.phase == Phase::Backward || self.has_frames && !stack.has_caller;
        match (is_backward, self.ledger.is_in_backward()) {
            (true, false) => self.ledger.enter_backward(&captured, false, false),
            (false, true) => self.ledger.leave_backward(&captured),
            _ => {}
        }
        captured
    }

    fn allocate(&mut self, address: usize, size: u64, stack: &'a Stack) {
        let captured = self.follow(stack);
        self.ledger.allocate(&captured, self.device, address, size, &Detail::default());
        self.stacks.insert(address, stack);
        self.latest = Some(stack);
    }

    fn apply(&mut self, number: u64, event: &'a Event) {
        match event.action {
            Action::Alloc => self.allocate(event.addr, event.size.next_multiple_of(ROUNDING), &event.frames),
            Action::FreeRequested => {
                // Unless frees were traced too, one repeats the frames of its allocation.
                let is_repeat = self.stacks.remove(&event.addr).is_some_and(|made| made.hash == event.frames.hash);
                let captured = self.follow(self.latest.filter(|_| is_repeat).unwrap_or(&event.frames));
                self.ledger.free(&captured, event.addr);
            }
            Action::SegmentAlloc | Action::SegmentMap => self.reserved += event.size,
            Action::SegmentFree | Action::SegmentUnmap => self.reserved = self.reserved.saturating_sub(event.size),
            Action::Oom if self.failures.len() < MAX_FAILURES => {
                let captured = self.follow(&event.frames);
                let failure = self.ledger.fail(&captured, self.device, event.size);
                self.failures.push(self.ledger.split_at(&failure, Form::UNKNOWN, true).into());
            }
            Action::Oom | Action::Other => return,
        }
        self.ledger.set_reserved(self.device, self.reserved);
        let tensors = self.ledger.level();
        let layers = Layers { tensors, cache: self.reserved.saturating_sub(tensors), ..Layers::default() };
        // Older versions give no times.
        self.moments.push(Moment { time: event.time_us.unwrap_or(number), layers, site: None });
    }
}
