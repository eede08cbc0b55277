//! The phrases that all findings of growth share.

use vramlens_protocol::heap::{Edge, LoopKind};
use vramlens_protocol::place::Device;
use vramlens_protocol::size::size;
use vramlens_semantic::dataflow::Gradient;
use vramlens_semantic::stores::StoreKind;

use super::blame::piles_up_hooks;
use super::reason::Reason;
use super::trend::Trend;
use super::verdict::Verdict;
use crate::finding::{Explanation, Fix};
use crate::fixes::{advice, short};
use crate::observations::Observations;
use crate::wording::amount;

impl Verdict<'_> {
    /// `40 iterations`.
    pub fn so_far(&self) -> String {
        let growth = self.blame.growth;
        let unit = if growth.in_loop.loop_kind == LoopKind::Cell { "runs of this cell" } else { "iterations" };
        format!("{} after {} {unit}", amount(self.bytes, growth.device), growth.span())
    }

    /// The holder as the subject of a sentence.
    pub fn subject(&self) -> String {
        match (self.blame.full_name(), self.blame.holder.siblings) {
            (None, _) => "This statement".to_owned(),
            (Some(name), others) if others == 0 || piles_up_hooks(self.blame.holder) => format!("`{name}`"),
            (Some(name), others) => format!("`{name}`, like {others} more of its kind,"),
        }
    }

    /// What is stored: "every `loss`".
    pub fn each(&self) -> String {
        let store = &self.blame.store;
        let value = short(store.value).filter(|_| matches!(store.kind, StoreKind::Adds | StoreKind::Accumulates));
        value.map_or("each iteration's result".to_owned(), |value| format!("every `{value}`"))
    }

    /// `keeping` says who keeps what. The amounts and the forecast follow it.
    pub fn explain(&self, observed: &Observations, keeping: &str, fixes: Vec<Fix>) -> Explanation {
        self.explain_with_outlook(keeping, &self.outlook(observed).unwrap_or_default(), fixes)
    }

    pub fn explain_with_outlook(&self, keeping: &str, outlook: &str, fixes: Vec<Fix>) -> Explanation {
        let mut message = format!("{keeping}: {}, {} more with each.{outlook}", self.so_far(), size(self.rate));
        if let Some(most) = self.limit.as_ref().filter(|limit| limit.counts_entries).and_then(|limit| limit.most) {
            message += &format!(" It stops only at {most} entries.");
        }
        if self.trend == Trend::DrainedTooSlowly {
            message += " Old entries are taken out, but more slowly than new ones come.";
        }
        if let (Reason::TooLarge, Some(share)) = (self.reason, self.share()) {
            let takes =
                if self.forecast > Some(self.bytes) { "By the end of the loop it will take about" } else { "It takes" };
            message += &format!(" {takes} {share}% of {}.", self.memory());
        }
        if self.gradient == Gradient::Needed && !self.blame.growth.runs_backward {
            message += " A gradient is taken through it later, so it cannot be detached.";
        }
        Explanation { message, fixes }
    }

    /// For the rules that differ only in how a graph comes to be kept.
    pub fn explain_graphs(&self, observed: &Observations, fixes: Vec<Fix>) -> Explanation {
        self.explain(observed, &format!("{} keeps the autograd graph of {}", self.subject(), self.each()), fixes)
    }

    /// For a rule that has run out of steps in the source.
    pub fn explain_without_source(&self, observed: &Observations) -> Explanation {
        let kept = if self.blame.holder.has_graph { "tensors and their autograd graphs" } else { "tensors" };
        self.explain(observed, &format!("{} keeps {kept}", self.subject()), vec![advice::without_source()])
    }

    fn memory(&self) -> String {
        match self.blame.growth.device {
            Device::Cpu => "the host's memory".to_owned(),
            device => device.to_string(),
        }
    }

    fn outlook(&self, observed: &Observations) -> Option<String> {
        let device = self.blame.growth.device;
        let held = self.sample.snapshot.held.iter().find(|held| held.device == device)?;
        let room = (observed.capacity)(device)?.saturating_sub(held.allocated);
        // Joining needs room for the old tensor and the new one at once.
        let room = if self.blame.growth.is_concatenated && !self.blame.holder.involves(Edge::Metric) {
            room.saturating_sub(self.bytes) / 2
        } else {
            room
        };
        let left = room.checked_div(self.rate)?;
        let precision = 10u64.pow(left.max(1).ilog10().saturating_sub(1));
        Some(match left {
            0 => format!(" {device} has no room for another."),
            _ => format!(" At this rate {device} is full in about {} more.", left / precision * precision),
        })
    }
}
