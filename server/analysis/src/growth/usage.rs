//! What the program does with the tensors that a holder keeps. Only statements that ran count, and those that still can.

use vramlens_protocol::heap::{Edge, Growth, LoopKind};
use vramlens_semantic::reads::{Extent, Read};
use vramlens_semantic::stores::{Path, Piece};
use vramlens_semantic::{NodeKind, Program, Syntax};
use vramlens_session::growth_log::HolderSample;

use super::blame::{Blame, Certainty};
use crate::observations::{Execution, Observations};
use crate::thresholds::MIN_RERUNS;

#[derive(Clone, Copy, PartialEq)]
pub enum Usage<'a> {
    Unread,
    /// It reads single entries, or reads again and again as the holder goes on growing.
    Partial,
    /// The loop works with all that it has stored, as a decoder does with its past keys.
    WorkingState,
    /// A statement used them all once they had been collected.
    After(Syntax<'a>),
    /// One that has not run yet would do so.
    Pending(Syntax<'a>),
    /// Lightning resets a metric that is logged as an object.
    LoggedMetric,
    /// The source takes too long to follow.
    Unknown,
}

pub fn usage<'a>(observed: &Observations<'a>, sample: &HolderSample, blame: &Blame<'a>) -> Usage<'a> {
    observed.program.bounded(|| in_source(observed, sample, blame)).unwrap_or(Usage::Unknown)
}

fn in_source<'a>(observed: &Observations<'a>, sample: &HolderSample, blame: &Blame<'a>) -> Usage<'a> {
    let (holder, growth) = (blame.holder, blame.growth);
    if holder.involves(Edge::Metric) && is_logged(observed, blame) {
        return Usage::LoggedMetric;
    }
    let field = Path::from_typed(&holder.within_entry).0.first().copied().filter(|it| *it != Piece::Item(None));
    let mut reads = observed.program.entry_reads(mentions(observed.program, blame), field, growth.is_concatenated);
    reads.retain(|read| read.statement != blame.store.statement);
    let is_in_loop = |read: &Read<'a>| {
        blame.loop_and_function().iter().any(|region| region.contains(read.statement) && !region.is_function())
            || read.statement.scope() == blame.store.statement.scope() && !blame.body.contains(blame.store.statement)
            || blame.body.contains(read.statement)
            || observed.program.runs_in(read.statement, blame.body)
    };
    let can_still_run = !observed.has_completed(sample) && !observed.has_failed_in(sample) && has_end(blame);
    let of_read = |read: &Read<'a>| match observed.execution(read.statement) {
        Execution::RuledOut => Usage::Unread,
        Execution::NotYet if can_still_run && read.extent > Extent::Some && !is_in_loop(read) => {
            Usage::Pending(read.statement)
        }
        Execution::NotYet => Usage::Unread,
        _ if read.extent == Extent::Some => Usage::Partial,
        Execution::Since(block) if block > growth.last_block => Usage::After(read.statement),
        _ if is_in_loop(read) && read.extent == Extent::All && is_one_sequence(blame) => Usage::WorkingState,
        Execution::Unknown if !is_in_loop(read) && !is_repeated_with(observed.program, read, blame) => {
            Usage::After(read.statement)
        }
        _ => Usage::Partial,
    };
    let rank = |usage: &Usage| match usage {
        Usage::Unread => 0,
        Usage::Partial | Usage::Unknown => 1,
        Usage::Pending(_) => 2,
        Usage::After(_) => 3,
        Usage::WorkingState | Usage::LoggedMetric => 4,
    };
    reads.iter().map(of_read).max_by_key(rank).unwrap_or(Usage::Unread)
}

/// A decoder's past is working state within one text, but not from one text to the next, or in training.
fn is_one_sequence(blame: &Blame) -> bool {
    let is_text = |inner: &Growth| {
        inner.in_loop.loop_kind == LoopKind::Body
            && inner.loop_runs >= MIN_RERUNS
            && inner.iterations >= inner.loop_runs * 3
    };
    !blame.growth.runs_backward && !blame.holder.growth.iter().any(is_text)
}

/// Without line events: whether a loop around the holder's own, or a library, repeats the read.
fn is_repeated_with<'a>(program: &Program<'a>, read: &Read<'a>, blame: &Blame<'a>) -> bool {
    let function = read.statement.scope();
    let is_callback = function.is_function() && program.callers(function).next().is_none();
    let mut loops = blame.holder.growth.iter().filter_map(|growth| program.statement(growth.in_loop.site));
    is_callback && blame.growth.in_loop.loop_kind != LoopKind::Body && !blame.holder.involves(Edge::Metric)
        || loops.any(|body| program.runs_in(read.statement, body))
}

/// Whether the loop is seen to be finite. A server's is not.
fn has_end(blame: &Blame) -> bool {
    let is_endless = match blame.body.right() {
        Some(items) => items.calls().any(|call| matches!(call.called_name(), Some("count" | "cycle"))),
        None => blame
            .body
            .condition()
            .is_some_and(|condition| condition.descendants().all(|it| it.kind() != NodeKind::Identifier)),
    };
    let leaves = blame.body.own_statements().iter().any(|it| it.kind() == NodeKind::BreakStatement);
    !is_endless || leaves
}

/// The expressions that give the holder, or a container that it is in.
fn mentions<'a>(program: &Program<'a>, blame: &Blame<'a>) -> Vec<Syntax<'a>> {
    let (holder, growth) = (blame.holder, blame.growth);
    let running = growth.stack.iter().chain(&growth.in_loop.callers).filter_map(|&site| program.statement(site));
    let scopes: Vec<_> = running.chain([blame.store.statement]).map(Syntax::scope).collect();
    let mut paths: Vec<_> = blame.paths().collect();
    // A library's object is read through its methods.
    if holder.involves(Edge::Metric) || holder.retainer.passes(Edge::Handover) {
        let owners = paths.iter().flat_map(|path| (1..path.0.len()).map(|length| Path(path.0[..length].to_vec())));
        paths.extend(owners.filter(|path| path.0 != [Piece::Variable("self")]).collect::<Vec<_>>());
    }
    paths.push(blame.store.target.clone());
    let of_path = |path: &Path<'a>| {
        let named: Vec<_> = match path.tail().0 {
            Piece::Variable(name) => {
                let is_ours =
                    |it: &Syntax<'a>| it.is_variable() && program.owner(*it).is_none_or(|it| scopes.contains(&it));
                program.mentions(name).filter(is_ours).collect()
            }
            Piece::Attribute(name) => program.attributes(name).collect(),
            Piece::Item(_) => Vec::new(),
        };
        named.into_iter().filter_map(|name| narrowed(name, path)).collect::<Vec<_>>()
    };
    paths.iter().flat_map(of_path).collect()
}

/// `history["loss"]` for `history`, if that is where the path leads. `None` where it takes another item.
fn narrowed<'a>(mut node: Syntax<'a>, path: &Path<'a>) -> Option<Syntax<'a>> {
    for _ in path.tail().1 {
        match node.parent().filter(|it| it.kind() == NodeKind::Subscript && it.value() == Some(node)) {
            Some(item) => node = Some(item).filter(|item| Path::of(*item).is_some_and(|own| own.overlaps(path)))?,
            None => break,
        }
    }
    Some(node)
}

fn is_logged<'a>(observed: &Observations<'a>, blame: &Blame<'a>) -> bool {
    let calls = observed.program.calls("log").chain(observed.program.calls("log_dict"));
    let arguments = calls.filter(|call| observed.may_have_run(call.statement())).flat_map(Syntax::argument_values);
    let mut logged = arguments.flat_map(Syntax::leaves).filter_map(Path::of);
    blame.growth.in_loop.loop_kind != LoopKind::Body
        && logged.any(|logged| blame.paths().any(|path| path.length_up_to(&logged).is_some()))
}

/// Whether the statement asks for its tensors to be on the host.
pub fn moves_to_host(blame: &Blame) -> bool {
    let moves = |node: Syntax| {
        matches!(node.called_name(), Some("cpu" | "numpy"))
            || node.kind() == NodeKind::String && node.text().trim_matches(['"', '\'']) == "cpu"
    };
    blame.certainty > Certainty::Call && blame.store.value.descendants().any(moves)
}
