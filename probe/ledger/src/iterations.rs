//! Iterations. Blocks point at the one they were allocated in, so the record lasts only as long as they do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use vramlens_protocol::heap::LoopKind;
use vramlens_protocol::place::Site;

use crate::ids::{EMPTY, StackId, StatementId};

/// One run of a loop, from its first iteration to its last.
pub struct LoopRun {
    pub serial: u64,
    /// The statement at `site`; for a cell's re-runs, a number that all its versions share.
    pub header: StatementId,
    pub site: Site,
    pub loop_kind: LoopKind,
    pub inside_model: bool,
    /// Whether its iterations are calls on other threads or in asyncio tasks, which can overlap.
    pub is_concurrent: bool,
    pub callers: StackId,
    pub outer: Option<Arc<Iteration>>,
    /// The program's steps when it began.
    pub steps_before: u64,
    /// The index of its latest iteration.
    pub latest: AtomicU64,
    /// Whether that one has got no further than the header, which may yet end the loop.
    pub is_at_header: AtomicBool,
    /// Whether its end calls for a heap snapshot.
    pub is_watched: AtomicBool,
}

impl LoopRun {
    /// One with nothing around it.
    pub fn new(serial: u64, header: StatementId, site: Site, loop_kind: LoopKind) -> Self {
        Self {
            serial,
            header,
            site,
            loop_kind,
            inside_model: false,
            is_concurrent: false,
            callers: EMPTY,
            outer: None,
            steps_before: 0,
            latest: AtomicU64::new(0),
            is_at_header: AtomicBool::new(false),
            is_watched: AtomicBool::new(false),
        }
    }

    pub fn latest(&self) -> u64 {
        self.latest.load(Ordering::Relaxed)
    }

    /// The same for all loop runs of one loop.
    pub fn key(&self) -> (StatementId, LoopKind) {
        (self.header, self.loop_kind)
    }
}

/// Running counts of what the program has done.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub backwards: u64,
    /// Those of them that retained their graph, other than to differentiate a result again.
    pub retaining_backwards: u64,
    pub model_calls: u64,
}

impl Work {
    #[inline]
    pub fn steps(self) -> u64 {
        self.backwards + self.model_calls
    }
}

/// One iteration.
pub struct Iteration {
    pub loop_run: Arc<LoopRun>,
    pub index: u64,
    pub work_before: Work,
}

impl Iteration {
    pub fn first(loop_run: LoopRun, work_before: Work) -> Arc<Iteration> {
        Arc::new(Iteration { loop_run: Arc::new(loop_run), index: 0, work_before })
    }

    pub fn next(&self, work_before: Work) -> Arc<Iteration> {
        self.loop_run.latest.store(self.index + 1, Ordering::Relaxed);
        Arc::new(Iteration { loop_run: self.loop_run.clone(), index: self.index + 1, work_before })
    }

    /// How many iterations of its run of the loop have begun since.
    pub fn later_iterations(&self) -> u64 {
        self.loop_run.latest().saturating_sub(self.index)
    }

    /// Unique, and in the order of time within one loop.
    #[inline]
    pub fn id(&self) -> (u64, u64) {
        (self.loop_run.serial, self.index)
    }

    /// This iteration, then those of the loops around it.
    pub fn outwards(&self) -> impl Iterator<Item = &Iteration> {
        std::iter::successors(Some(self), |iteration| iteration.loop_run.outer.as_deref())
    }
}
