//! Says when the splits are summed up, and begins and ends the scopes that have one of their own.

use std::sync::Arc;

use vramlens_protocol::heap::Failure;
use vramlens_protocol::host::now;
use vramlens_protocol::peaks::Phase;
use vramlens_protocol::split::{Request, Scope, Split};

use super::follow::NOTABLE_PEAK;
use crate::form::Form;
use crate::ids::EMPTY;
use crate::ledger::Ledger;
use crate::tops::{Moment, Top};

/// In microseconds. A peak that only creeps up, as under a leak, waits longer as the program gets older.
const SHORTEST_INTERVAL: u64 = 250_000;
const LONGEST_INTERVAL: u64 = 60_000_000;
const AGE_SHARE: u64 = 8;
const CREEP_SHARE: u64 = 16;
/// Summing up may take one part in this many of the time.
const TIME_SHARE: u64 = 400;
const MAX_PUBLISHED: usize = 24;

impl Ledger {
    /// Sums up the peaks that have changed, if it is time for that or no code is running.
    pub fn publish_splits_if_due(&mut self) {
        let differs_much = |top: &Top| {
            let known = self.tops.published.iter().find(|(_, it)| (it.scope, it.device) == (top.scope, top.device));
            known.is_none_or(|(_, known)| top.moment.bytes.abs_diff(known.bytes) > known.bytes / CREEP_SHARE)
        };
        let (if_much, otherwise) = self.tops.due;
        let is_due = |top: &Top| !self.status.running || now() >= if differs_much(top) { if_much } else { otherwise };
        if self.tops.all.iter().any(|top| self.is_to_publish(top) && is_due(top)) {
            self.publish_splits();
        }
    }

    /// A cell's is left out if the cell took little, or if it is the process's too.
    fn is_to_publish(&self, top: &Top) -> bool {
        let is_same =
            |it: &Top| it.scope == Scope::Process && (it.device, it.moment.until) == (top.device, top.moment.until);
        top.has_news
            && match top.scope {
                Scope::Process => true,
                Scope::Cell(_) => top.moment.bytes >= top.start.1 + NOTABLE_PEAK && !self.tops.all.iter().any(is_same),
                Scope::Window(_) | Scope::Failure(_) => false,
            }
    }

    pub fn publish_splits(&mut self) {
        let start = now();
        let splits = self.tops.all.iter().filter(|top| self.is_to_publish(top)).map(|top| self.split(top, None));
        for split in splits.collect::<Vec<_>>() {
            let published = &mut self.tops.published;
            published.retain(|(_, known)| !split.replaces(known));
            let oldest = published.iter().position(|(_, known)| known.scope != Scope::Process);
            oldest.filter(|_| published.len() >= MAX_PUBLISHED).map(|oldest| published.remove(oldest));
            published.push((self.tables.revision, Arc::new(split)));
        }
        // Until its step is over, more of its blocks will turn out to be temporaries.
        self.tops.all.iter_mut().for_each(|top| top.has_news = top.stretch.is_none() && self.status.running);
        let (end, age) = (now(), start - self.began);
        let soonest = end + ((end - start) * TIME_SHARE).max(SHORTEST_INTERVAL);
        self.tops.due = (soonest, soonest.max(end + (age / AGE_SHARE).min(LONGEST_INTERVAL)));
    }

    pub(crate) fn begin_scope(&mut self, scope: Scope) {
        for (device, totals) in self.totals.0.clone() {
            self.tops.begin(scope, device, self.moment(totals.allocated, EMPTY, Phase::Other));
            self.totals.at(device).known_top = 0;
        }
        self.tops.scopes.push(scope);
    }

    pub(crate) fn end_scopes(&mut self, has_ended: impl Fn(Scope) -> bool) -> Vec<Top> {
        self.tops.scopes.retain(|&scope| !has_ended(scope));
        self.tops.all.extract_if(.., |top| has_ended(top.scope)).collect()
    }

    /// What is alive as an allocation fails. `form` is that of the tensor which did not fit.
    pub fn split_at(&self, failure: &Failure, form: Form, records_graph: bool) -> Split {
        let is_in_backward = self.is_in_backward() && failure.phase != Phase::Optimizer;
        let phase = if is_in_backward { Phase::Backward } else { failure.phase };
        let moment = Moment { until: failure.block, ..self.moment(failure.allocated, EMPTY, phase) };
        let (scope, device) = (Scope::Failure(failure.block), failure.device);
        let top = Top { scope, device, start: (0, 0), moment, stretch: None, has_news: false };
        let request = Some(Request { bytes: failure.request, form: form.described() });
        let mut split = self.split(&top, Some((phase, records_graph)));
        split.step.trains |= records_graph && self.left_by_model(failure).next().is_some();
        Split { stack: failure.stack.clone(), request, ..split }
    }
}
