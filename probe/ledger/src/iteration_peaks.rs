//! Measures how far memory rises within each iteration of a loop.

use std::collections::VecDeque;
use std::sync::Arc;

use vramlens_protocol::heap::LoopKind;
use vramlens_protocol::peaks::{IterationPeak, IterationPeaks, Phase};
use vramlens_protocol::place::{Device, Site};

use crate::ids::{StackId, ThreadId};
use crate::iterations::{Iteration, Work};

/// Gradients, optimizer state and workspaces appear in the first iterations.
const WARM_UP: u64 = 2;
const REMEMBERED: usize = 256;
const FLOOR_ITERATIONS: usize = 4;
/// An iteration with more backward passes is an epoch, not a step.
const MAX_BACKWARDS: u64 = 4;

/// The levels of some allocations in a row.
#[derive(Clone, Copy)]
pub struct Allocations {
    /// The lowest that one started from.
    low: u64,
    /// The highest that one reached, and the most that one reached above the lowest before it.
    high: (u64, Phase),
    rise: (u64, Phase),
}

impl Allocations {
    pub const NONE: Self = Self { low: u64::MAX, high: (0, Phase::Other), rise: (0, Phase::Other) };

    #[inline]
    pub fn add(&mut self, from: u64, size: u64, phase: Phase) {
        self.low = self.low.min(from);
        let level = from.saturating_add(size);
        if level > self.high.0 {
            self.high = (level, phase);
        }
        if level - self.low > self.rise.0 {
            self.rise = (level - self.low, phase);
        }
    }
}

/// The thread that allocates, and the part of the device's level that is due to others meanwhile.
#[derive(Clone, Copy, PartialEq)]
pub struct Turn {
    pub thread: ThreadId,
    pub others: i64,
}

/// The latest allocations, which differ in nothing that the loops around them need to know.
pub struct PendingRise {
    pub innermost: Arc<Iteration>,
    pub device: Device,
    pub stack: StackId,
    pub work: Work,
    pub turn: Turn,
    pub allocations: Allocations,
}

#[derive(Clone, Copy, Default)]
pub struct IterationRise {
    iteration: (u64, u64),
    loop_run: u64,
    /// The device's lowest level, and the lowest without what other threads have done.
    low: u64,
    own_low: i64,
    /// Whether another thread ran the same loop just before or after, so that this may be a part of an iteration.
    may_be_part: bool,
    pub rise: u64,
    top: (Phase, StackId),
    steps: u64,
    backwards: u64,
}

#[derive(Default)]
pub struct LoopRises {
    /// The cell run that they belong to.
    pub run: u64,
    current: IterationRise,
    thread: Option<ThreadId>,
    /// The serial number of the latest loop run.
    latest_run: u64,
    pub largest: IterationRise,
    pub count: u64,
    first_floor: Option<u64>,
    latest: VecDeque<IterationRise>,
    /// The count and largest rise when they were last summed up.
    pub published: (u64, u64),
}

impl LoopRises {
    pub fn of_run(run: u64) -> Self {
        LoopRises { run, ..LoopRises::default() }
    }

    /// `stack` goes up to the statement that called the model or hook. Returns whether an iteration has ended.
    pub fn note(
        &mut self,
        iteration: &Iteration,
        allocations: Allocations,
        stack: StackId,
        work: Work,
        turn: Turn,
    ) -> bool {
        let has_moved_on = self.current.iteration != iteration.id();
        if has_moved_on {
            self.begin(iteration, turn.thread);
        }
        let (current, (high, phase_at_high)) = (&mut self.current, allocations.high);
        let own = |level: u64| i64::try_from(level).unwrap_or(i64::MAX).saturating_sub(turn.others);
        let above_low = u64::try_from(own(high).saturating_sub(current.own_low)).unwrap_or(0);
        for (rise, phase) in [(above_low, phase_at_high), allocations.rise] {
            if rise > current.rise {
                (current.rise, current.top) = (rise, (phase, stack));
            }
        }
        (current.low, current.own_low) = (current.low.min(allocations.low), current.own_low.min(own(allocations.low)));
        // A library's round begins with its step.
        current.steps =
            work.steps() - iteration.work_before.steps() + u64::from(iteration.loop_run.loop_kind == LoopKind::Library);
        current.backwards = work.backwards - iteration.work_before.backwards;
        has_moved_on
    }

    fn begin(&mut self, iteration: &Iteration, thread: ThreadId) {
        let may_be_part = self.thread.replace(thread).is_some_and(|before| before != thread);
        self.current.may_be_part |= may_be_part;
        self.close();
        let loop_run = self.current.loop_run + u64::from(iteration.loop_run.serial > self.latest_run);
        self.latest_run = self.latest_run.max(iteration.loop_run.serial);
        let (iteration, low, own_low) = (iteration.id(), u64::MAX, i64::MAX);
        self.current = IterationRise { iteration, loop_run, low, own_low, may_be_part, ..Default::default() };
    }

    fn is_step(&self) -> bool {
        self.current.steps > 0 && self.current.backwards <= MAX_BACKWARDS && !self.current.may_be_part
    }

    fn close(&mut self) {
        self.count += u64::from(self.is_step());
        if !self.is_step() || self.count <= WARM_UP {
            return;
        }
        if self.latest.len() == REMEMBERED {
            self.latest.pop_front();
        }
        self.latest.push_back(self.current);
        if self.latest.len() == FLOOR_ITERATIONS {
            self.first_floor = Some(self.floor());
        }
        if self.current.rise > self.largest.rise {
            self.largest = self.current;
        }
    }

    fn floor(&self) -> u64 {
        self.latest.iter().rev().take(FLOOR_ITERATIONS).map(|current| current.low).min().unwrap_or(0)
    }

    /// With the iteration that is running, which may be the one that fails.
    pub fn summary(&self, sites: impl FnOnce(StackId) -> Vec<Site>) -> Option<IterationPeaks> {
        let first_floor = self.first_floor?;
        let mut rises: Vec<_> = self.latest.iter().map(|current| current.rise).collect();
        rises.sort_unstable();
        let largest = if self.is_step() && self.current.rise > self.largest.rise { self.current } else { self.largest };
        Some(IterationPeaks {
            iterations: self.count + u64::from(self.is_step()),
            usual_rise: rises[rises.len() / 2],
            variety: rises.chunk_by(u64::eq).count() as u64,
            first_floor,
            last_floor: self.floor(),
            largest: IterationPeak {
                bytes: largest.rise,
                iteration: largest.iteration.1 + 1,
                loop_run: largest.loop_run,
                phase: largest.top.0,
                stack: sites(largest.top.1),
            },
        })
    }
}
