//! Decides whether growth is a leak. Where in doubt it says nothing: `docs/leaks.md` draws the line.

use vramlens_protocol::census::{Growth, Holder, Kept};
use vramlens_protocol::probe::Device;
use vramlens_protocol::report::{Kind, Related, Severity};

use super::blame::{Blame, blame};
use super::{Capacity, Evidence, Finding, fixes};
use crate::present::size::size;
use crate::syntax::Program;
use crate::syntax::flow::{Gradient, gradient_use};
use crate::syntax::stores::How;

const FEWEST_BYTES: u64 = 2 << 20;
const FEWEST_ITERATIONS: u64 = 5;
/// What is kept on purpose must grow further to count: folds and ensembles are few, and class scores are small.
const FEWEST_DELIBERATE_ITERATIONS: u64 = 16;
const FEWEST_DELIBERATE_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Graph,
    /// Small tensors in large blocks.
    Views,
    Tensors,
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

pub fn find(program: &Program, evidence: &Evidence, uses_gpu: bool, capacity: Capacity) -> Option<Finding> {
    let holder = &evidence.holder;
    // Beside a GPU, host memory is where results are meant to go.
    let counts = |growth: &&Growth| {
        let is_real_loop =
            !growth.in_loop.inside_model && (!growth.in_loop.is_callback || growth.iterations > growth.passes);
        is_real_loop && !(uses_gpu && growth.device == Device::Cpu) && growth.bytes >= FEWEST_BYTES
    };
    let growths: Vec<_> = holder.growth.iter().filter(counts).collect();
    let outlives_its_loops = growths.iter().any(|growth| growth.in_loop.depth == 0);
    let long: Vec<_> = growths.into_iter().filter(|growth| growth.iterations >= FEWEST_ITERATIONS).collect();
    if long.is_empty() || holder.limit.is_some() {
        return None;
    }
    let blame = blame(program, holder, &long).filter(|blame| !blame.is_limited(program))?;
    let growth = blame.growth;
    let stores_in_loops_function = !growth.in_loop.is_callback && blame.body.scope() == blame.store.statement.scope();
    let callers = if stores_in_loops_function { &growth.in_loop.callers[..] } else { &[] };
    let gradient = if holder.has_graph { gradient_use(program, &blame.store, callers) } else { Gradient::Unused };

    let cause = cause(&growth.per_iteration);
    let does_model_work = growth.runs_model || growth.runs_backward;
    let lasts = outlives_its_loops
        && growth.iterations >= FEWEST_DELIBERATE_ITERATIONS
        && growth.bytes >= FEWEST_DELIBERATE_BYTES;
    let is_leak = match (cause, gradient) {
        (Cause::Graph, Gradient::Unused) => true,
        (Cause::Views, Gradient::Unused) => does_model_work,
        (Cause::Tensors, Gradient::Unused) => does_model_work && lasts && !blame.is_read_in_loop(),
        (_, Gradient::Unknown | Gradient::Needed) => does_model_work && lasts && !blame.is_recurrence(),
    };
    let held = evidence.held.iter().find(|held| held.device == growth.device);
    let room = held.zip(capacity(growth.device)).map(|(held, capacity)| capacity.saturating_sub(held.allocated));
    is_leak.then(|| Finding {
        kind: Kind::Leak,
        rule: rule(cause, blame.store.how).to_owned(),
        severity: Severity::Warning,
        measured: true,
        place: blame.store.statement.site(),
        message: message(holder, &blame, cause, gradient, room),
        device: Some(growth.device.to_string()),
        holder: Some(holder.path.concat()),
        bytes: Some(growth.bytes),
        bytes_per_iteration: Some(growth.per_iteration.total()),
        related: (growth.allocated_at.iter().filter(|(_, bytes)| bytes * 100 >= growth.bytes))
            .map(|&(place, bytes)| Related { place, message: format!("{} of it was allocated here", size(bytes)) })
            .collect(),
        fixes: fixes::fixes(holder, &blame, cause, gradient),
    })
}

fn rule(cause: Cause, how: How) -> &'static str {
    match (cause, how) {
        (Cause::Graph, How::Accumulates) => "graph-accumulated",
        (Cause::Graph, How::Carries) => "graph-carried",
        (Cause::Graph, How::Adds | How::AddsMany) => "graph-kept-in-container",
        (Cause::Views, _) => "view-keeps-storage",
        (Cause::Tensors, _) => "tensors-kept-in-container",
    }
}

fn message(holder: &Holder, blame: &Blame, cause: Cause, gradient: Gradient, room: Option<u64>) -> String {
    let Growth { device, bytes, iterations, per_iteration, .. } = blame.growth;
    let value = fixes::short(blame.store.value).filter(|_| blame.store.how != How::Carries);
    let each = value.map_or("each iteration's result".to_owned(), |value| format!("every `{value}`"));
    let what = match cause {
        Cause::Graph => format!("the autograd graph of {each}"),
        Cause::Views => format!("{each}, and with it the much larger tensor that it is a part of"),
        Cause::Tensors => each,
    };
    let on_host = if *device == Device::Cpu { " of CPU tensors" } else { "" };
    let rate = per_iteration.total();
    let mut message = format!(
        "`{}` keeps {what}: {}{on_host} after {iterations} iterations, {} more with each.",
        holder.path.concat(),
        size(*bytes),
        size(rate),
    );
    if let Some(left) = room.and_then(|room| room.checked_div(rate)) {
        let precision = 10u64.pow(left.max(1).ilog10().saturating_sub(1));
        message += &match left {
            0 => format!(" {device} has no room for another."),
            _ => format!(" At this rate {device} is full in about {} more.", left / precision * precision),
        };
    }
    if gradient == Gradient::Needed {
        message += " A gradient is taken through it later, so it cannot be detached.";
    }
    message
}
