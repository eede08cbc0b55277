//! Decides whether growth is a leak, is bounded, or is neither. Where in doubt it says nothing: `docs/findings.md`
//! draws the line.

use std::cmp::Reverse;

use vramlens_protocol::census::{Growth, Kept, Link, Repeats};
use vramlens_protocol::peaks::Phase;
use vramlens_protocol::report::Related;

use super::blame::{Basis, Blame, blame, creates_graph, has_true_keyword, piles_up_hooks};
use super::evidence::Sighted;
use super::limits::Limit;
use super::{Case, bounded, leak};
use crate::finding::Finding;
use crate::syntax::Syntax;
use crate::syntax::flow::{Gradient, gradient_use};

const FEWEST_BYTES: u64 = 2 << 20;
const FEWEST_ITERATIONS: u64 = 5;
const FEWEST_RERUNS: u64 = 3;
/// What no variable names must be surer: libraries leave a little garbage, and autograd hides some blocks.
const FEWEST_UNNAMED_BYTES: u64 = 8 << 20;
/// What is kept on purpose must grow further to count: folds and ensembles are few, and class scores are small.
const FEWEST_DELIBERATE_ITERATIONS: u64 = 11;
const FEWEST_DELIBERATE_BYTES: u64 = 16 << 20;
/// Graphs that nobody needs are a leak even within a limit, if it lets them grow this far.
const MOST_BOUNDED_GRAPHS: u64 = 1 << 30;

/// Signs that a library may call `backward()` for the program.
const TRAINING_NAMES: [&str; 6] = ["training_step", "compute_loss", "fit", "Trainer", "optim", "jacobian"];

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Graph,
    /// Small tensors in large blocks.
    Views,
    Tensors,
}

pub struct Verdict<'a> {
    pub blame: Blame<'a>,
    pub sighted: &'a Sighted,
    pub cause: Cause,
    pub gradient: Gradient,
    pub limit: Option<Limit<'a>>,
    pub is_leak: bool,
    /// With those of the other holders that the same statement fills.
    pub bytes: u64,
    pub rate: u64,
}

pub fn is_mostly_slack(kept: &Kept) -> bool {
    kept.slack >= 64 << 10 && kept.slack >= 3 * kept.tensors
}

fn cause(kept: &Kept) -> Cause {
    match kept {
        _ if kept.graph * 10 >= kept.total() => Cause::Graph,
        _ if is_mostly_slack(kept) => Cause::Views,
        _ => Cause::Tensors,
    }
}

pub fn has_levelled_off(growth: &Growth) -> bool {
    growth.in_loop.depth == 0 && growth.later_iterations >= growth.quiet_spell()
}

pub fn findings<'a>(case: &Case<'a>) -> Vec<Finding> {
    let judge = |sighted: &'a Sighted| {
        let deepest = sighted.holder().growth.iter().map(|growth| growth.in_loop.depth).max()?;
        (0..=deepest).rev().map(Some).chain([None]).find_map(|depth| judge(case, sighted, depth))
    };
    let mut verdicts: Vec<_> = case.evidence.sightings().filter_map(judge).collect();
    verdicts.sort_by_key(|verdict| {
        let blame = &verdict.blame;
        let basis = blame.basis.min(Basis::SomeStore);
        let is_nameless = blame.name.is_none() || blame.holder.route.passes(Link::Cycle);
        let earliest = (Reverse(blame.store.statement.module.since), blame.store.statement.line());
        (!verdict.is_leak, Reverse(basis), is_nameless, earliest, Reverse((verdict.bytes, verdict.sighted.census.time)))
    });
    let mut causes = Vec::<Vec<Verdict>>::new();
    for verdict in verdicts {
        match causes.iter_mut().find(|known| known.iter().any(|known| is_same_cause(known, &verdict))) {
            Some(known) => known.push(verdict),
            None => causes.push(vec![verdict]),
        }
    }
    causes.into_iter().map(|verdicts| finding(case, verdicts)).collect()
}

fn is_same_cause(known: &Verdict, other: &Verdict) -> bool {
    let (a, b) = (&known.blame, &other.blame);
    let mut first_blocks = a.holder.growth.iter().map(|growth| growth.first_block);
    // What autograd hides of a graph has no holder of its own.
    let is_remainder = b.holder.route.path.is_empty() && a.growth.in_loop.site == b.growth.in_loop.site;
    a.store.statement == b.store.statement || first_blocks.any(|block| block == b.growth.first_block) || is_remainder
}

/// One finding for the verdicts on one cause, the best first.
fn finding<'a>(case: &Case<'a>, mut verdicts: Vec<Verdict<'a>>) -> Finding {
    // The latest look says whether it is still growing.
    let latest = verdicts.iter().map(|verdict| verdict.sighted.census.time).max();
    let is_latest = |verdict: &&Verdict| Some(verdict.sighted.census.time) == latest;
    if verdicts.iter().filter(is_latest).all(|verdict| !verdict.is_leak && has_levelled_off(verdict.blame.growth)) {
        verdicts.retain(|verdict| is_latest(&verdict));
    }
    let mut main = verdicts.remove(0);
    let (mut counted, mut others) = (vec![main.blame.growth.first_block], Vec::<Verdict>::new());
    for other in verdicts.into_iter().filter(|other| other.is_leak == main.is_leak) {
        let (statement, growth) = (other.blame.store.statement, other.blame.growth);
        let is_simultaneous = other.sighted.census.time == main.sighted.census.time;
        if statement != main.blame.store.statement {
            let is_new = others.iter().all(|known| known.blame.store.statement != statement);
            others.extend((is_new && other.blame.basis >= Basis::SomeStore).then_some(other));
        } else if is_simultaneous
            && growth.in_loop == main.blame.growth.in_loop
            && !counted.contains(&growth.first_block)
        {
            counted.push(growth.first_block);
            (main.bytes, main.rate) = (main.bytes + other.bytes, main.rate + other.rate);
        }
    }
    if !main.is_leak {
        return bounded::finding(case, &main);
    }
    let mut finding = leak::finding(case, &main, &others);
    finding.related.extend(others.iter().map(|other| Related {
        place: other.blame.store.statement.site(),
        message: format!(
            "`{}` keeps the same memory, and must let go too",
            other.blame.name.as_deref().unwrap_or("this")
        ),
    }));
    finding
}

/// Looks at the loops down to a depth, or with none at the re-runs of cells.
fn judge<'a>(case: &Case<'a>, sighted: &'a Sighted, depth: Option<u32>) -> Option<Verdict<'a>> {
    let (holder, over_reruns) = (sighted.holder(), depth.is_none());
    let counts = |growth: &&Growth| {
        let repeats = growth.in_loop.repeats;
        (repeats == Repeats::Cell) == over_reruns
            && (repeats == Repeats::Body && !growth.swells || growth.iterations > growth.passes + 1)
            && depth.is_none_or(|depth| growth.in_loop.depth <= depth)
            && case.matters(growth.device)
            && growth.bytes >= FEWEST_BYTES
            // The latest iteration may be large, and the others have left only crumbs.
            && growth.per_iteration.total() * growth.iterations >= FEWEST_BYTES / 2
    };
    let growths: Vec<_> = holder.growth.iter().filter(counts).collect();
    let is_emptied = |growth: &Growth| case.evidence.was_emptied(holder, growth.in_loop.site);
    // Two epochs are too few to be growth of their own.
    let is_outermost = |growth: &Growth| {
        growth.in_loop.depth == 0
            || growth.in_loop.depth == 1 && growth.passes == 2 && growth.iterations >= 2 * FEWEST_ITERATIONS
    };
    let outlives_its_loops = growths.iter().any(|growth| is_outermost(growth) && !is_emptied(growth));
    let fewest = if over_reruns { FEWEST_RERUNS } else { FEWEST_ITERATIONS };
    let long: Vec<_> = growths.into_iter().filter(|growth| growth.iterations >= fewest).collect();
    let blame = blame(case.program, holder, Some(&long).filter(|long| !long.is_empty())?)?;
    let (growth, outlives_its_loops) = (blame.growth, outlives_its_loops || blame.will_outlive_its_loops());
    let cause = cause(&growth.per_iteration);
    let (gradient, limit) = (gradient(case, &blame), blame.limit(case.program));
    let (bytes, rate) = (growth.bytes, growth.per_iteration.total());
    let mut verdict = Verdict { blame, sighted, cause, gradient, limit, is_leak: false, bytes, rate };
    if verdict.limit.is_none() && has_levelled_off(growth) {
        return (growth.runs_model || growth.runs_backward).then_some(verdict);
    }
    if verdict.limit.is_some() {
        let is_needless = cause == Cause::Graph && gradient == Gradient::Unused;
        verdict.is_leak = is_needless && bounded::level(&verdict).is_some_and(|level| level >= MOST_BOUNDED_GRAPHS);
        return Some(verdict);
    }
    verdict.is_leak = !is_emptied(growth)
        && !verdict.blame.is_emptied_in_loop(case.program)
        && is_leak(case, &verdict, outlives_its_loops);
    verdict.is_leak.then_some(verdict)
}

fn gradient<'a>(case: &Case<'a>, blame: &Blame<'a>) -> Gradient {
    let (in_loop, statement) = (&blame.growth.in_loop, blame.store.statement);
    let is_in_loops_function = in_loop.repeats != Repeats::Callback && blame.body.scope() == statement.scope();
    let is_backward =
        |node: Syntax| node.called_name().is_some_and(|name| name.ends_with("backward") || name == "grad");
    let gradient = if case.evidence.was_consumed(blame.holder, in_loop.site) {
        Gradient::Needed
    } else if !blame.holder.has_graph {
        Gradient::Unused
    } else if blame.store.target.0.is_empty() {
        let is_number = statement.own_nodes().any(|node| node.called_name() == Some("item"));
        if is_number && !statement.own_nodes().any(is_backward) { Gradient::Unused } else { Gradient::Unknown }
    } else {
        gradient_use(case.program, &blame.store, if is_in_loops_function { &in_loop.callers } else { &[] })
    };
    let trains = |statement: Syntax| {
        statement.own_nodes().any(|node| is_backward(node) || TRAINING_NAMES.contains(&node.text()))
    };
    if gradient == Gradient::Unknown && !case.program.statements().any(trains) { Gradient::Unused } else { gradient }
}

fn is_leak<'a>(case: &Case<'a>, verdict: &Verdict<'a>, outlives_its_loops: bool) -> bool {
    let (blame, growth, holder) = (&verdict.blame, verdict.blame.growth, verdict.blame.holder);
    let route = &holder.route;
    let does_model_work = growth.runs_model || growth.runs_backward;
    let is_large = growth.bytes >= FEWEST_DELIBERATE_BYTES;
    let lasts = outlives_its_loops && is_large && growth.iterations >= FEWEST_DELIBERATE_ITERATIONS;
    if route.passes(Link::Cycle) {
        return growth.bytes >= FEWEST_UNNAMED_BYTES;
    }
    if route.passes(Link::LibraryCall) {
        return is_gathered_by_library(blame) && lasts;
    }
    if route.path.is_empty() && growth.in_loop.repeats != Repeats::Expression {
        return growth.runs_backward && outlives_its_loops && growth.bytes >= FEWEST_UNNAMED_BYTES;
    }
    // Nobody means to keep tensors in these.
    let is_incidental =
        [Link::Closure, Link::Generator, Link::Traceback].iter().any(|link| holder.beneath.contains(link));
    let caches_models = route.passes(Link::Cache) && holder.beneath.contains(&Link::Model);
    if piles_up_hooks(holder)
        || caches_models
        || is_incidental && verdict.gradient == Gradient::Unused && (does_model_work || lasts)
    {
        return outlives_its_loops || verdict.cause == Cause::Graph;
    }
    if growth.in_loop.repeats == Repeats::Cell {
        return growth.bytes >= FEWEST_UNNAMED_BYTES;
    }
    match (verdict.cause, verdict.gradient) {
        (Cause::Graph, Gradient::Unused) => true,
        (Cause::Graph, _) if survives_backward(blame, outlives_its_loops) => true,
        (Cause::Views, Gradient::Unused) => does_model_work || lasts,
        (Cause::Tensors, Gradient::Unused) => {
            let is_unwanted =
                || outlives_its_loops && is_large && !blame.is_ever_read(case.program) && blame.basis > Basis::Call;
            // A cell that has not run yet may be the one that reads it.
            let is_all_known = !case.is_kernel || case.has_ended;
            let is_unwanted = is_all_known && is_unwanted() && growth.in_loop.repeats != Repeats::Expression;
            let is_kept = if does_model_work { lasts || is_unwanted } else { lasts && is_unwanted };
            is_kept && !is_put_to_use(case, blame)
        }
        (_, Gradient::Unknown | Gradient::Needed) => does_model_work && lasts && !blame.is_recurrence(),
    }
}

/// Whether graphs outlast the backward passes of training steps, as opposed to those of an inner loop that is
/// differentiated through.
fn survives_backward(blame: &Blame, outlives_its_loops: bool) -> bool {
    let nodes = blame.body.walk(|_| true);
    let retains = nodes.iter().any(|&call| {
        call.called_name() == Some("backward") && has_true_keyword(call, "retain_graph") && !creates_graph(call)
    });
    blame.growth.runs_backward
        && (retains || outlives_its_loops && blame.growth.iterations >= FEWEST_DELIBERATE_ITERATIONS)
}

/// Whether whole tensors are where they should be: on the host, in working state, or awaiting an epoch's end.
fn is_put_to_use<'a>(case: &Case<'a>, blame: &Blame<'a>) -> bool {
    let growth = blame.growth;
    let moves_to_host = |node: Syntax| {
        matches!(node.called_name(), Some("cpu" | "numpy")) || node.text().trim_matches(['"', '\'']) == "cpu"
    };
    // A decoder's past is working state within one text, but not from one text to the next.
    let is_text = |inner: &Growth| {
        inner.in_loop.repeats == Repeats::Body && inner.passes >= FEWEST_RERUNS && inner.iterations >= inner.passes * 3
    };
    let is_keyed = blame.store.key.is_some() || blame.holder.route.passes(Link::Cache);
    let is_one_text = !is_keyed && !blame.holder.growth.iter().any(is_text);
    let is_working_state = !growth.runs_backward && is_one_text && blame.is_read_in_loop();
    let are_first_gradients =
        growth.phase == Phase::Backward && blame.basis <= Basis::Call && blame.holder.involves(Link::Model);
    let computes = |statement: Syntax| statement.own_nodes().any(|call| call.called_name() == Some("compute"));
    let is_one_epochs_metric = blame.holder.involves(Link::Metric)
        && growth.passes == 1
        && !growth.runs_backward
        && case.program.statements().any(computes);
    blame.store.value.walk(|_| true).into_iter().any(moves_to_host) && blame.basis > Basis::Call
        || is_working_state
        || is_one_epochs_metric
        || are_first_gradients
        || blame.is_emptied_by_callback(case.program)
}

/// Whether a library's own loop joins each batch's output to the earlier ones, as `Trainer.evaluate` can.
fn is_gathered_by_library(blame: &Blame) -> bool {
    let is_past = blame.holder.route.path.iter().any(|piece| piece.contains("cache") || piece.contains("past"));
    blame.growth.swells && blame.growth.phase == Phase::Other && !is_past
}
