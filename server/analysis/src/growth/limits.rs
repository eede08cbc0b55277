//! The limit that a holder will stop at: its own, a library's setting, or one that running code checks.

use vramlens_protocol::heap::{Edge, Holder};
use vramlens_semantic::bounds::{Bound, Counted};
use vramlens_semantic::{NodeKind, Syntax};

use super::blame::{Blame, Certainty};
use crate::observations::Observations;
use crate::thresholds::MAX_LIMIT_FACTOR;

/// The settings that libraries are known to keep to.
const LIBRARY_LIMITS: [&str; 7] =
    ["history_size", "maxlen", "maxsize", "max_size", "capacity", "window", "window_size"];

pub enum Setting {
    Named(String),
    /// A number in the code.
    Literal,
    /// An optimizer's state has one entry for each.
    Parameters,
}

pub struct GrowthLimit<'a> {
    pub setting: Setting,
    /// `None` where the code's number cannot be worked out.
    pub most: Option<u64>,
    /// How far it has come, in the same unit.
    reached: Option<u64>,
    /// Whether that unit is the holder's entries.
    pub counts_entries: bool,
    /// Whether the holder starts afresh at the limit.
    pub empties: bool,
    /// The user's statement that keeps to it.
    pub statement: Option<Syntax<'a>>,
}

impl GrowthLimit<'_> {
    fn own(setting: Setting, most: u64, holder: &Holder) -> Self {
        let (most, reached) = (Some(most), holder.entries);
        GrowthLimit { setting, most, reached, counts_entries: true, empties: false, statement: None }
    }

    /// The size at the limit, of a holder that now has `bytes`.
    pub fn level(&self, bytes: u64) -> Option<u64> {
        let (most, reached) = self.most.zip(self.reached)?;
        let level = u128::from(bytes) * u128::from(most.max(reached)) / u128::from(reached.max(1));
        Some(level.try_into().unwrap_or(u64::MAX))
    }
}

pub fn limit<'a>(observed: &Observations<'a>, blame: &Blame<'a>) -> Option<GrowthLimit<'a>> {
    let holder = blame.holder;
    if let Some(most) = holder.limit {
        let setting = match &holder.retainer {
            retainer if retainer.passes(Edge::Cache) => Setting::Named("maxsize".to_owned()),
            retainer if retainer.passes(Edge::Optimizer) && retainer.path.last().is_some_and(|it| it == ".state") => {
                Setting::Parameters
            }
            _ => Setting::Named("maxlen".to_owned()),
        };
        return Some(GrowthLimit::own(setting, most, holder));
    }
    observed.program.bounded(|| in_source(observed, blame)).flatten().or_else(|| {
        let is_kept_to = |(name, most): &&(String, u64)| {
            LIBRARY_LIMITS.contains(&name.as_str()) && holder.entries.is_some_and(|entries| entries <= *most)
        };
        let (name, most) = holder.settings.iter().find(is_kept_to).filter(|_| blame.certainty <= Certainty::Call)?;
        Some(GrowthLimit::own(Setting::Named(name.clone()), *most, holder))
    })
}

/// The first that has been checked, and that the holder has not passed.
fn in_source<'a>(observed: &Observations<'a>, blame: &Blame<'a>) -> Option<GrowthLimit<'a>> {
    let (program, holder, growth) = (observed.program, blame.holder, blame.growth);
    let number = |expression| program.integer(expression, &|name| blame.measured(name));
    let entries = holder.entries.filter(|_| !growth.is_concatenated);
    let of_bound = |bound: Bound<'a>| {
        let (most, reached) = (
            number(bound.most),
            match bound.counted {
                Counted::Entries => entries,
                Counted::Slots => entries.map(|entries| entries.min(growth.iterations)),
                Counted::Iterations => Some(growth.span()),
                // The loop's own variable goes on rising once the stores have stopped.
                Counted::Counter(counter) if program.bindings(counter).any(|it| it.by == blame.body) => {
                    blame.measured(counter.name()).map(|now| (now + 1).saturating_sub(growth.later_iterations))
                }
                Counted::Counter(counter) => blame.measured(counter.name()),
            },
        );
        let is_name = matches!(bound.most.kind(), NodeKind::Identifier | NodeKind::Attribute);
        let setting = if is_name { Setting::Named(bound.most.name().to_owned()) } else { Setting::Literal };
        let counts_entries = matches!(bound.counted, Counted::Entries | Counted::Slots) && entries.is_some();
        let (empties, statement) = (bound.empties, Some(bound.statement));
        let limit = GrowthLimit { setting, most, reached, counts_entries, empties, statement };
        // The check may come after the store of an iteration.
        let is_passed = most
            .zip(reached)
            .is_some_and(|(most, reached)| reached - reached / growth.iterations.max(1) > most.saturating_add(1));
        let room = (observed.capacity)(growth.device).map(|capacity| capacity.saturating_mul(MAX_LIMIT_FACTOR));
        let is_absurd = limit.level(growth.bytes).zip(room).is_some_and(|(level, room)| level > room);
        // A table for one result of each iteration says nothing about whether their graphs are wanted.
        let is_table = bound.counted == Counted::Slots && holder.has_graph && most == entries;
        let is_vague = bound.counted != Counted::Entries && (most.is_none() || reached.is_none());
        (observed.may_have_run(bound.checked_by) && !is_passed && !is_absurd && !is_table && !is_vague).then_some(limit)
    };
    program.bounds(&blame.store, &blame.loop_and_function()).into_iter().find_map(of_bound)
}
