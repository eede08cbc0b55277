//! Iterations. Blocks point at the one they were allocated in, so the record lasts only as long as they do.

use std::sync::Arc;

use crate::sources::StatementId;
use crate::stacks::StackId;

/// One run of a loop, from its first iteration to its last.
pub struct Pass {
    pub serial: u64,
    /// The loop's header, or a callback's `def`.
    pub header: StatementId,
    pub is_callback: bool,
    pub inside_model: bool,
    pub callers: StackId,
    pub outer: Option<Arc<Lap>>,
}

/// Running counts of what the program has done.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub backwards: u64,
    pub model_allocations: u64,
}

/// One iteration.
pub struct Lap {
    pub pass: Arc<Pass>,
    pub index: u64,
    pub work_before: Work,
}

impl Lap {
    pub fn first(pass: Pass, work_before: Work) -> Arc<Lap> {
        Arc::new(Lap { pass: Arc::new(pass), index: 0, work_before })
    }

    pub fn next(&self, work_before: Work) -> Arc<Lap> {
        Arc::new(Lap { pass: self.pass.clone(), index: self.index + 1, work_before })
    }

    /// This iteration, then those of the loops around it.
    pub fn outwards(&self) -> impl Iterator<Item = &Lap> {
        std::iter::successors(Some(self), |lap| lap.pass.outer.as_deref())
    }
}
