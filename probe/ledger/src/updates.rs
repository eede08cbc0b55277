//! What a server is told: the state that changed since the revision it has.

use rustc_hash::FxHashMap;
use vramlens_protocol::probe::{DeviceTotals, Status, Update};

use crate::ledger::Ledger;
use crate::thread_state::ThreadState;

impl Ledger {
    /// Ends the current revision and returns it; `changes` up to it are then complete.
    pub fn cut(&mut self) -> u64 {
        self.tables.revision += 1;
        self.tables.revision - 1
    }

    /// The state that changed after `revision`; all of it for 0.
    pub fn changes(&self, revision: u64) -> Update {
        // A running execution shows if it is the first or a long one: others would only flicker with temporaries.
        let running: FxHashMap<_, _> = (self.threads.values().flat_map(ThreadState::running))
            .filter(|(active, _)| {
                !self.tables.lines[active.frame.statement].has_finished
                    || active.execution.began + 1 < self.tables.revision
            })
            .map(|(active, totals)| (active.frame.statement, totals))
            .collect();
        let lines = (self.tables.lines.iter().enumerate())
            .filter(|(id, line)| line.revision > revision || running.contains_key(id))
            .flat_map(|(id, line)| {
                line.figures(self.tables.sources.statement(id).site, running.get(&id), self.steps.has_backward)
            });
        let executed = &self.tables.executed[self.tables.executed.partition_point(|&(first, ..)| first <= revision)..];
        Update {
            status: Status { progress: self.progress(), ..self.status.clone() },
            devices: self.devices(),
            sources: self.tables.sources.changed_since(revision),
            lines: lines.collect(),
            positions: self.positions.since(revision),
            snapshots: self.snapshots.since(revision),
            retractions: self.retractions.issued.since(revision),
            renewals: self.retractions.renewals.since(revision),
            executed: executed.iter().map(|&(_, statement, event)| (self.site(statement), event)).collect(),
            resident: None,
            splits: self.tops.published.iter().filter(|(at, _)| *at > revision).map(|(_, it)| it.clone()).collect(),
            steps: self.steps.since([0, 0]),
        }
    }

    pub fn devices(&self) -> Vec<DeviceTotals> {
        let totals = self.totals.0.iter().map(|&(device, totals)| DeviceTotals {
            device,
            uuid: self.uuids.get(&device).cloned().flatten(),
            allocated: totals.allocated,
            reserved: totals.reserved,
            peak: totals.peak,
        });
        totals.collect()
    }
}
