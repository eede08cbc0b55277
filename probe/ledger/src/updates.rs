//! What a server is told: the state that changed since the revision it has.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use vramlens_protocol::census::Census;
use vramlens_protocol::probe::{DeviceTotals, Update};

use crate::Ledger;

/// The latest items, each with its revision. A server that falls further behind loses the oldest.
pub struct Recent<T, const MOST: usize>(VecDeque<(u64, T)>);

impl<T, const MOST: usize> Default for Recent<T, MOST> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Clone, const MOST: usize> Recent<T, MOST> {
    pub fn push(&mut self, revision: u64, item: T) {
        if self.0.len() == MOST {
            self.0.pop_front();
        }
        self.0.push_back((revision, item));
    }

    fn since(&self, revision: u64) -> Vec<T> {
        self.0.iter().filter(|(added, _)| *added > revision).map(|(_, item)| item.clone()).collect()
    }
}

pub type Censuses = Recent<Arc<Census>, 128>;

impl Ledger {
    /// Ends the current revision and returns it; `changes` up to it are then complete.
    pub fn cut(&mut self) -> u64 {
        self.book.revision += 1;
        self.book.revision - 1
    }

    /// The state that changed after `revision`; all of it for 0.
    pub fn changes(&self, revision: u64) -> Update {
        // A running execution shows if it is the first or a long one: others would only flicker with temporaries.
        let running: FxHashMap<_, _> = (self.tracks.values().flat_map(|track| &track.activations))
            .filter(|active| {
                !self.book.lines[active.frame.statement].has_finished || active.execution.began + 1 < self.book.revision
            })
            .filter_map(|active| Some((active.frame.statement, active.execution.tallies.as_ref()?)))
            .collect();
        let lines = (self.book.lines.iter().enumerate())
            .filter(|(id, line)| line.revision > revision || running.contains_key(id))
            .flat_map(|(id, line)| line.figures(self.book.sources.statement(id).site, running.get(&id).copied()));
        Update {
            status: self.status.clone(),
            devices: self.devices(),
            sources: self.book.sources.changed_since(revision),
            lines: lines.collect(),
            positions: self.positions.since(revision),
            censuses: self.censuses.since(revision),
            withdrawals: self.second_thoughts.withdrawals.since(revision),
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
