//! What a job's processes have announced, which is kept even where their figures are not.

use std::collections::{BTreeMap, BTreeSet};

use vramlens_protocol::probe::Notice;
use vramlens_protocol::recording::End;

/// A notice and a process's figures come on different connections, so in either order.
#[derive(Default)]
pub struct Attendance {
    awake: BTreeSet<u32>,
    reported: BTreeSet<u32>,
    failures: BTreeMap<u32, i32>,
    has_small_tensors: bool,
}

impl Attendance {
    pub fn note(&mut self, pid: u32, notice: Notice) {
        match notice {
            Notice::SmallTensors => self.has_small_tensors = true,
            Notice::Awake => _ = self.awake.insert(pid),
            Notice::Failed(status) => _ = self.failures.insert(pid, status),
        }
    }

    pub fn note_figures(&mut self, pid: u32) {
        self.reported.insert(pid);
    }

    pub fn added_to(&self, end: End) -> End {
        let lost = self.awake.difference(&self.reported).copied().collect();
        let failures = self.failures.clone().into_iter().collect();
        End { lost, failures, has_small_tensors: self.has_small_tensors, ..end }
    }
}
