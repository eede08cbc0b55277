//! What one run of a cell or file came to, kept to compare the next with.

use std::collections::BTreeMap;
use std::sync::Arc;

use vramlens_protocol::probe::Device;
use vramlens_protocol::report::Figures;

use super::Session;
use crate::finding::Finding;
use crate::syntax::Module;

#[derive(Clone)]
pub struct Outcome {
    pub text: Arc<str>,
    pub lines: BTreeMap<u32, Vec<(Device, Figures)>>,
    pub findings: Vec<Finding>,
    /// How far the cell rose over its start, or the script's peak.
    pub peaks: Vec<(Device, u64)>,
}

impl Session {
    pub fn outcome(&self, module: &Module) -> Outcome {
        let lines = self.summary_of(module.id).lines.into_iter();
        let peaks = if module.is_cell() {
            let levels = self.history.latest_run(module.id).into_iter().flat_map(|run| &run.levels);
            levels.map(|levels| (levels.device, levels.rise())).collect()
        } else {
            self.totals.iter().map(|totals| (totals.device, totals.peak)).collect()
        };
        Outcome {
            text: module.text.clone(),
            lines: lines.map(|(site, figures)| (site.line, figures)).collect(),
            findings: self.findings.iter().filter(|found| found.place.source == module.id).cloned().collect(),
            peaks,
        }
    }

    /// Of the same cell or file: in this process, or else in the latest that has ended.
    pub fn outcome_before(&self, module: &Module, all: &[Session]) -> Option<Outcome> {
        let is_earlier = |other: &&Session| {
            other.has_ended && !other.is_another_windows && other.id < self.id && other.hello.rank == self.hello.rank
        };
        self.outcomes.get(&module.origin).cloned().or_else(|| {
            all.iter().rev().filter(is_earlier).find_map(|other| Some(other.outcome(other.latest(&module.origin)?)))
        })
    }
}
