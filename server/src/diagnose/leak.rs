//! Says what a leak keeps, how much, and how soon the device is full.

use vramlens_protocol::census::{Link, Repeats, Route};
use vramlens_protocol::report::Kind;

use super::blame::{Basis, creates_graph, piles_up_hooks};
use super::growth::{Cause, Verdict};
use super::wording::{allocating_lines, amount, measured};
use super::{Case, remedies};
use crate::finding::Finding;
use crate::fixes::short;
use crate::present::size::size;
use crate::syntax::flow::Gradient;
use crate::syntax::stores::How;

/// What keeps the memory, as far as it decides the remedy.
#[derive(Clone, Copy, PartialEq)]
pub enum Mechanism {
    Cycle,
    CreateGraph,
    Unreachable,
    Hooks,
    Cache,
    Metric,
    Errors,
    Closures,
    Generators,
    Swelling,
    /// The stored tensors themselves, for the verdict's cause.
    Stored,
}

impl Verdict<'_> {
    pub fn mechanism(&self) -> Mechanism {
        let (blame, holder) = (&self.blame, self.blame.holder);
        let is_beneath = |link| holder.beneath.contains(&link);
        match &holder.route {
            route if route.passes(Link::Cycle) => Mechanism::Cycle,
            _ if blame.name.is_none() && blame.store.statement.own_nodes().any(creates_graph) => Mechanism::CreateGraph,
            route if route.path.is_empty() && blame.basis == Basis::Allocation => Mechanism::Unreachable,
            _ if piles_up_hooks(holder) => Mechanism::Hooks,
            route if route.passes(Link::Cache) => Mechanism::Cache,
            _ if holder.involves(Link::Metric) && self.cause != Cause::Graph => Mechanism::Metric,
            _ if is_beneath(Link::Generator) => Mechanism::Generators,
            _ if is_beneath(Link::Traceback) => Mechanism::Errors,
            _ if is_beneath(Link::Closure) => Mechanism::Closures,
            _ if blame.growth.swells => Mechanism::Swelling,
            _ => Mechanism::Stored,
        }
    }

    /// `40 iterations`.
    pub fn so_far(&self) -> String {
        let growth = self.blame.growth;
        let unit = if growth.in_loop.repeats == Repeats::Cell { "runs of this cell" } else { "iterations" };
        format!("{} after {} {unit}", amount(self.bytes, growth.device), growth.iterations)
    }
}

pub fn finding<'a>(case: &Case<'a>, verdict: &Verdict<'a>, others: &[Verdict<'a>]) -> Finding {
    let (blame, growth) = (&verdict.blame, verdict.blame.growth);
    let mut message = format!("{}: {}, {} more with each.", keeping(verdict), verdict.so_far(), size(verdict.rate));
    if verdict.mechanism() == Mechanism::Cycle {
        message += " Python's garbage collector frees it now and then, but does not know when the device is full.";
    } else {
        message += &forecast(case, verdict).unwrap_or_default();
    }
    if let Some((_, most)) = verdict.limit.as_ref().and_then(|limit| limit.setting.as_ref()) {
        message += &format!(" It stops only at {most} entries.");
    }
    if verdict.gradient == Gradient::Needed && !growth.runs_backward {
        message += " A gradient is taken through it later, so it cannot be detached.";
    }
    Finding {
        holder: blame.name.clone(),
        bytes: Some(verdict.bytes),
        bytes_per_iteration: Some(verdict.rate),
        related: allocating_lines(&growth.allocated_at, growth.bytes),
        fixes: remedies::of_leak(case, verdict, others),
        ..measured(Kind::Leak, rule(verdict), blame.store.statement.site(), growth.device, message)
    }
}

fn rule(verdict: &Verdict) -> &'static str {
    let is_one_tensor = verdict.blame.holder.entries.is_none() && verdict.blame.basis > Basis::Call;
    match (verdict.mechanism(), verdict.cause, verdict.blame.store.how) {
        (Mechanism::Cycle, ..) => "reference-cycle",
        (Mechanism::CreateGraph, ..) => "create-graph-cycle",
        (Mechanism::Unreachable, ..) => "no-holder",
        (Mechanism::Hooks, ..) => "hook-registered-in-loop",
        (Mechanism::Cache, ..) => "cache-keeps-objects",
        (Mechanism::Metric, ..) => "metric-not-reset",
        (Mechanism::Errors, ..) => "exceptions-kept",
        (Mechanism::Closures | Mechanism::Generators, ..) => "variables-captured",
        (Mechanism::Swelling, ..) => "tensor-concatenated",
        (_, Cause::Graph, How::Accumulates) => "graph-accumulated",
        (_, Cause::Graph, How::Adds) if is_one_tensor => "graph-accumulated",
        (_, Cause::Graph, How::Carries) => "graph-carried",
        (_, Cause::Graph, How::Adds | How::AddsMany) => "graph-kept-in-container",
        (_, Cause::Views, _) => "view-keeps-storage",
        (_, Cause::Tensors, _) => "tensors-kept-in-container",
    }
}

/// Who keeps what.
fn keeping(verdict: &Verdict) -> String {
    let (blame, holder) = (&verdict.blame, verdict.blame.holder);
    let name = match (&blame.name, holder.namesakes) {
        (None, _) => "This statement".to_owned(),
        (Some(name), others) if others == 0 || piles_up_hooks(holder) => format!("`{name}`"),
        (Some(name), others) => format!("`{name}`, like {others} more of its kind,"),
    };
    let is_one_value = matches!(blame.store.how, How::Adds | How::Accumulates);
    let value = short(blame.store.value).filter(|_| is_one_value);
    let each = value.map_or("each iteration's result".to_owned(), |value| format!("every `{value}`"));
    match (verdict.mechanism(), verdict.cause) {
        (Mechanism::Cycle, _) => {
            let (start, cycle) = (&holder.route.path[0], Route { path: holder.cycle.clone(), ..Route::default() });
            let way = if cycle.path.iter().all(|piece| piece == start) {
                String::new()
            } else {
                format!(" through `{cycle}`")
            };
            format!("{name} outlives its iteration, because `{start}` refers to itself{way}")
        }
        (Mechanism::CreateGraph, _) => {
            "With `create_graph=True`, an input and its `.grad` keep each other alive inside \
            PyTorch, where no variable leads and nothing frees them"
                .to_owned()
        }
        (Mechanism::Unreachable, _) => "What this line allocates is not freed, and no variable leads to it".to_owned(),
        (Mechanism::Hooks, _) => {
            format!(
                "This line has added {} hooks and none is removed, so {name} keeps what they are given",
                holder.hooks
            )
        }
        (Mechanism::Cache, _) if holder.beneath.contains(&Link::Model) => {
            format!("The cache of {name} keeps every model that it was called with or returned")
        }
        (Mechanism::Cache, _) => format!("The cache of {name} keeps the arguments and result of every call"),
        (Mechanism::Metric, _) => format!("{name} keeps every batch that the metric is given, and it is never reset"),
        (Mechanism::Errors, _) => {
            format!("{name} keeps exceptions, and each keeps all variables of the calls that failed")
        }
        (Mechanism::Closures, _) => format!("{name} keeps functions, and each keeps the tensors that it refers to"),
        (Mechanism::Generators, _) => format!("{name} keeps unfinished generators, and each keeps its variables"),
        (Mechanism::Swelling, _) => format!("{name} is joined to each iteration's result, and so keeps them all"),
        (Mechanism::Stored, Cause::Graph) => format!("{name} keeps the autograd graph of {each}"),
        (Mechanism::Stored, Cause::Views) => {
            format!("{name} keeps {each}, and with it the much larger tensor that it is a part of")
        }
        (Mechanism::Stored, Cause::Tensors) => format!("{name} keeps {each}"),
    }
}

fn forecast(case: &Case, verdict: &Verdict) -> Option<String> {
    let device = verdict.blame.growth.device;
    let held = verdict.sighted.census.held.iter().find(|held| held.device == device)?;
    let room = (case.capacity)(device)?.saturating_sub(held.allocated);
    // Joining needs room for the old tensor and the new one at once.
    let room = if verdict.mechanism() == Mechanism::Swelling { room.saturating_sub(verdict.bytes) / 2 } else { room };
    let left = room.checked_div(verdict.rate)?;
    let precision = 10u64.pow(left.max(1).ilog10().saturating_sub(1));
    Some(match left {
        0 => format!(" {device} has no room for another."),
        _ => format!(" At this rate {device} is full in about {} more.", left / precision * precision),
    })
}
