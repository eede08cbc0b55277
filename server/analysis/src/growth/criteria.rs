//! Draws the line between a leak and growth that is meant. It reads facts, and no source.

use vramlens_protocol::heap::{Edge, Growth, LoopKind};
use vramlens_protocol::peaks::Phase;
use vramlens_semantic::dataflow::Gradient;
use vramlens_semantic::stores::StoreKind;

use super::blame::{Certainty, piles_up_hooks};
use super::reason::{Basis, Reason};
use super::trend::{Lifetime, Trend};
use super::usage::Usage;
use super::verdict::{KeptKind, Verdict};
use crate::thresholds::{
    MAX_BOUNDED_GRAPH_BYTES, MAX_COLLECTED_SHARE, MIN_COLLECTED_BYTES, MIN_COLLECTED_ITERATIONS, MIN_CONCURRENT_CALLS,
    MIN_UNNAMED_BYTES,
};

pub fn decide(facts: &Verdict) -> Reason {
    let growth = facts.blame.growth;
    let is_going = matches!(facts.trend, Trend::Rising | Trend::DrainedTooSlowly);
    if facts.on_host == Some(Basis::Observed) {
        return if is_going && facts.takes_too_much() { Reason::FillsHost } else { Reason::OnHost };
    }
    if let Some(limit) = &facts.limit {
        let is_needless = facts.cause == KeptKind::Graph && facts.gradient == Gradient::Unused;
        match facts.level() {
            Some(level) if is_needless && level >= MAX_BOUNDED_GRAPH_BYTES => return Reason::UnusedGraphs,
            None if is_going && facts.takes_too_much() => return Reason::TooLarge,
            None if facts.trend == Trend::DrainedTooSlowly => {}
            _ if limit.empties && facts.trend == Trend::Emptied => return Reason::Emptied,
            _ if limit.empties && facts.gradient != Gradient::Unused => return Reason::NeededForGradient,
            // A limit on entries says nothing of their size.
            _ if follows_input(facts) => return Reason::GrowsWithInput,
            _ => return Reason::Limited,
        }
    }
    match facts.trend {
        Trend::LevelledOff if may_belong_to_calls(facts) => Reason::WorkingState,
        Trend::LevelledOff if does_model_work(growth) && !facts.blame.holder.is_remainder => Reason::LevelledOff,
        Trend::LevelledOff => Reason::BuiltOnce,
        Trend::Emptied => Reason::Emptied,
        Trend::DrainedTooSlowly if facts.blame.holder.retainer.path.is_empty() => Reason::Emptied,
        Trend::DrainedTooSlowly => facts.if_large(Reason::KeepsGrowing),
        Trend::Rising => by_holder(facts).unwrap_or_else(|| by_contents(facts)),
    }
}

fn does_model_work(growth: &Growth) -> bool {
    growth.runs_model || growth.runs_backward
}

/// Whether its blocks get larger although no statement joins them.
fn follows_input(facts: &Verdict) -> bool {
    let blame = &facts.blame;
    blame.growth.is_concatenated && (blame.certainty == Certainty::Allocation || blame.store.kind == StoreKind::Adds)
}

fn is_nameless(facts: &Verdict) -> bool {
    facts.blame.holder.retainer.path.is_empty() && facts.blame.growth.in_loop.loop_kind != LoopKind::Expression
}

/// Whether memory with no one holder may be that of calls that are under way.
fn may_belong_to_calls(facts: &Verdict) -> bool {
    let growth = facts.blame.growth;
    // Freeing a tensor lets go of the GIL, and no variable leads to a list that is being freed.
    let may_be_half_freed = is_nameless(facts) && growth.in_loop.loop_kind == LoopKind::Body;
    (facts.blame.holder.is_remainder || may_be_half_freed)
        && growth.in_loop.is_concurrent
        && growth.iterations < MIN_CONCURRENT_CALLS
        && !facts.sample.snapshot.is_between_runs
}

/// For the holders that nobody means to keep tensors in, and those that are a library's own business.
fn by_holder(facts: &Verdict) -> Option<Reason> {
    let (holder, growth) = (facts.blame.holder, facts.blame.growth);
    let retainer = &holder.retainer;
    let if_notable = |reason| if growth.bytes >= MIN_UNNAMED_BYTES { reason } else { Reason::TooSmall };
    let is_nameless = is_nameless(facts);
    let is_incidental =
        [Edge::Closure, Edge::Generator, Edge::Traceback].iter().any(|it| holder.inner_edges.contains(it));
    let caches_models = retainer.passes(Edge::Cache) && holder.inner_edges.contains(&Edge::Model);
    Some(if retainer.passes(Edge::Cycle) {
        if_notable(Reason::Garbage)
    } else if (holder.is_remainder || is_nameless) && facts.gradient == Gradient::Needed {
        Reason::NeededForGradient
    } else if may_belong_to_calls(facts) {
        Reason::WorkingState
    } else if holder.is_remainder || is_nameless && !growth.runs_backward {
        let reason = if holder.is_remainder { Reason::Unexplained } else { Reason::NoVariable };
        let is_step = does_model_work(growth) && growth.in_loop.loop_kind != LoopKind::Cell && !growth.is_concatenated;
        if is_step { facts.if_outlives(facts.if_large(reason)) } else { Reason::NoModelWork }
    } else if is_nameless || retainer.passes(Edge::ExitTable) || retainer.passes(Edge::NodeHook) {
        facts.if_outlives(if_notable(Reason::NoVariable))
    } else if holder.involves(Edge::KeyValueCache) && growth.is_concatenated && facts.cause != KeptKind::Graph {
        Reason::WorkingState
    } else if retainer.passes(Edge::LibraryCall) {
        // A library's own loop joins each batch's output to the earlier ones, as `Trainer.evaluate` can.
        let gathers = growth.is_concatenated && growth.phase == Phase::Other && growth.runs_model;
        if gathers { facts.if_outlives(facts.if_large(Reason::KeepsGrowing)) } else { Reason::WorkingState }
    } else if retainer.passes(Edge::Repeater) {
        facts.if_large(Reason::Incidental)
    } else if piles_up_hooks(holder)
        || caches_models
        || is_incidental && facts.gradient == Gradient::Unused && (does_model_work(growth) || facts.is_large())
    {
        if facts.cause == KeptKind::Graph { Reason::Incidental } else { facts.if_outlives(Reason::Incidental) }
    } else if follows_input(facts) {
        Reason::GrowsWithInput
    } else if growth.in_loop.loop_kind == LoopKind::Cell {
        if_notable(Reason::Reruns)
    } else {
        return None;
    })
}

fn by_contents(facts: &Verdict) -> Reason {
    let growth = facts.blame.growth;
    let lasts = matches!(facts.lifetime, Lifetime::Outlives(_)) && growth.iterations >= MIN_COLLECTED_ITERATIONS;
    match (facts.cause, facts.gradient) {
        (KeptKind::Graph, Gradient::Unused) => Reason::UnusedGraphs,
        // As opposed to the backward passes of an inner loop that is differentiated through.
        (KeptKind::Graph, _) if growth.runs_backward && (growth.retains_graph || lasts && !facts.is_recurrence) => {
            Reason::RetainedGraphs
        }
        (KeptKind::Views, Gradient::Unused) if does_model_work(growth) => Reason::Views,
        (KeptKind::Views, Gradient::Unused) => facts.if_outlives(facts.if_large(Reason::Views)),
        (KeptKind::Tensors, Gradient::Unused) => whole_tensors(facts),
        _ if does_model_work(growth) && lasts && facts.is_large() && !facts.is_recurrence => Reason::DeferredGradient,
        _ => Reason::NeededForGradient,
    }
}

fn whole_tensors(facts: &Verdict) -> Reason {
    let (blame, growth) = (&facts.blame, facts.blame.growth);
    let is_stored = blame.certainty > Certainty::Call && growth.in_loop.loop_kind != LoopKind::Expression;
    let is_unwanted = facts.usage == Usage::Unread && facts.has_all_source && is_stored;
    match facts.usage {
        _ if growth.phase == Phase::Backward
            && blame.certainty <= Certainty::Call
            && blame.holder.involves(Edge::Model) =>
        {
            Reason::FirstGradients
        }
        _ if !does_model_work(growth)
            && (blame.holder.has_only_parameters || blame.holder.inner_edges.contains(&Edge::Model)) =>
        {
            Reason::BuiltOnce
        }
        Usage::WorkingState if growth.is_concatenated => Reason::WorkingState,
        Usage::Unread if !does_model_work(growth) && !is_stored => Reason::NoModelWork,
        _ if facts.takes_too_much() => Reason::TooLarge,
        _ if facts.on_host.is_some() => Reason::OnHost,
        Usage::WorkingState => Reason::WorkingState,
        Usage::LoggedMetric => Reason::ResetByLightning,
        Usage::After(_) | Usage::Pending(_) => facts.if_outlives(facts.if_large(Reason::Collected)),
        _ if is_unwanted && does_model_work(growth) && growth.bytes >= MIN_COLLECTED_BYTES => {
            facts.if_outlives(Reason::NeverUsed)
        }
        _ if is_unwanted => facts.if_outlives(facts.if_large(Reason::NeverUsed)),
        _ if does_model_work(growth) => facts.if_outlives(facts.if_large(Reason::KeepsGrowing)),
        _ => Reason::NoModelWork,
    }
}

impl Verdict<'_> {
    fn is_large(&self) -> bool {
        let growth = self.blame.growth;
        growth.bytes >= MIN_COLLECTED_BYTES && growth.iterations >= MIN_COLLECTED_ITERATIONS
    }

    fn takes_too_much(&self) -> bool {
        self.share().is_some_and(|share| share >= MAX_COLLECTED_SHARE)
    }

    fn if_large(&self, reason: Reason) -> Reason {
        if self.is_large() || self.takes_too_much() { reason } else { Reason::TooSmall }
    }

    fn if_outlives(&self, reason: Reason) -> Reason {
        match self.lifetime {
            Lifetime::Outlives(_) => reason,
            Lifetime::Renewed => Reason::Renewed,
            Lifetime::Unknown => Reason::MayBeRenewed,
        }
    }
}
