//! Chooses the remedy for a measured cause. `crate::fixes` builds the edits.

use vramlens_protocol::census::{Link, Repeats, Route};
use vramlens_protocol::probe::Device;
use vramlens_protocol::report::Safety;

use super::Case;
use super::blame::{Basis, Blame};
use super::growth::{Cause, Verdict, is_mostly_slack};
use super::leak::Mechanism;
use super::limits::PER_PARAMETER;
use super::pinned::{Pin, Pinned};
use crate::finding::Fix;
use crate::fixes::advice::advice;
use crate::fixes::{self, Entries, Facts};
use crate::syntax::stores::{How, Path, Piece, Store};
use crate::syntax::{Program, Syntax};

const COLLECT: &str = "import gc; gc.collect()";

pub fn of_bounded(case: &Case, verdict: &Verdict) -> Vec<Fix> {
    match verdict.limit.as_ref().map(|limit| limit.setting.as_ref().map(|(name, _)| name.as_str())) {
        None | Some(Some(PER_PARAMETER)) => Vec::new(),
        Some(Some("history_size")) => fixes::shorten_history(case.program),
        Some(None | Some("")) => vec![advice("If that is too much, lower the limit")],
        Some(Some(name)) => vec![advice(format!("If that is too much, lower {name}"))],
    }
}

pub fn of_pinned<'a>(case: &Case<'a>, pinned: &Pinned<'a>) -> Vec<Fix> {
    let first = &pinned.owner.path[0];
    let is_users = |route: &&Route| ![Link::History, Link::LastError].into_iter().any(|link| route.passes(link));
    let names = pinned.variables().into_iter().filter(is_users).map(deletable).collect::<Vec<_>>().join(", ");
    let mut fixes = match pinned.pin {
        Pin::Checkpoint => fixes::release_checkpoint(case.program, pinned.statement),
        Pin::Graph => fixes::no_grad(case.program, pinned.statement, None),
        _ => Vec::new(),
    };
    fixes.retain(|fix| fix.safety != Safety::Advice);
    fixes.push(advice(match pinned.pin {
        Pin::History => "Run `%vramlens release`. Ending a cell with ; keeps its value out of the history".to_owned(),
        Pin::LastError => "Run `%vramlens release`".to_owned(),
        Pin::Exception => format!("Keep str(error) instead of the exception, or run `del {first}`"),
        Pin::Cycle => format!("Run `{COLLECT}`"),
        // The imports that a process's first optimizer sets off leave it in a cycle.
        Pin::OldOptimizer => format!("Make a new optimizer for the new model, or run `del {names}; {COLLECT}`"),
        Pin::OldScheduler => format!("Make a new scheduler for the new optimizer, or run `del {first}; {COLLECT}`"),
        Pin::Dropped if pinned.owner.passes(Link::Cache) => format!("Run `{}.cache_clear()`", pinned.owner),
        Pin::Dropped | Pin::Checkpoint => format!("If it is no longer needed, run `del {names}`"),
        Pin::Generator => format!("Run `{first}.close()`"),
        Pin::Graph => format!("Compute it under torch.no_grad(), or run `del {names}`"),
        Pin::View => format!("Keep a copy instead: run `{0} = {0}.clone()`", pinned.owner),
    }));
    fixes
}

/// The variable or attribute whose deletion cuts a route.
fn deletable(route: &Route) -> String {
    let is_whole = route.passes(Link::Closure) || route.passes(Link::Generator);
    let is_users = |piece: &&String| {
        !is_whole && piece.starts_with('.') && ![".param_groups", ".state", ".optimizer"].contains(&piece.as_str())
    };
    route.path.iter().take(1).chain(route.path[1..].iter().take_while(is_users)).cloned().collect()
}

/// `others` keep the same memory, so that an edit frees nothing without theirs.
pub fn of_leak<'a>(case: &Case<'a>, verdict: &Verdict<'a>, others: &[Verdict<'a>]) -> Vec<Fix> {
    let mut fixes = of_one(case.program, verdict);
    let theirs = others.iter().filter_map(|other| fixes::chosen(&of_one(case.program, other), true).cloned());
    for also in theirs.collect::<Vec<_>>() {
        let Some(first) = fixes.first_mut().filter(|first| first.safety != Safety::Advice) else { break };
        if also.edits.iter().all(|edit| !first.edits.contains(edit)) && !first.title.contains("no_grad") {
            first.title += &format!("; also: {}", also.title);
            first.edits.extend(also.edits);
            first.safety = if also.safety == Safety::Safe { first.safety } else { Safety::Unsafe };
        }
    }
    fixes
}

fn of_one<'a>(program: &Program<'a>, verdict: &Verdict<'a>) -> Vec<Fix> {
    let (blame, statement) = (&verdict.blame, verdict.blame.store.statement);
    let called = |is_it: fn(&str) -> bool| statement.calls().find(|call| call.called_name().is_some_and(is_it));
    let built = match verdict.mechanism() {
        Mechanism::Stored | Mechanism::Swelling => Some(of_stored(program, verdict)),
        Mechanism::Hooks => called(|name| name.starts_with("register_")).map(|call| fixes::remove_hook(program, call)),
        Mechanism::Cache if blame.holder.beneath.contains(&Link::Model) => statement
            .parent()
            .and_then(|decorated| decorated.field("definition"))
            .map(|it| fixes::drop_cache(program, it)),
        Mechanism::Metric => blame.call().map(|call| fixes::reset_metric(program, call)),
        Mechanism::Cycle => fixes::detach_from_context(statement).map(|fix| vec![fix]),
        _ => None,
    };
    built.unwrap_or_else(|| {
        vec![advice(match verdict.mechanism() {
            Mechanism::Cycle => "Break the cycle here: refer to an owner through weakref, and give a recursive function its state as arguments",
            Mechanism::CreateGraph => "Take the gradient with torch.autograd.grad(..., create_graph=True), which sets no .grad",
            Mechanism::Hooks => "Keep the handle that the call returns, and call its remove() when the hook has done its work",
            Mechanism::Cache => "Give the cache a small maxsize, or key it by something that repeats",
            Mechanism::Metric => "Call the metric's reset() at the end of each epoch",
            Mechanism::Errors => "Keep str(error), or traceback.format_exc(), instead of the exception",
            Mechanism::Closures => "Have the function refer to numbers or small copies, not to the tensors",
            Mechanism::Generators => "Run each generator to its end or close() it, or keep only what it yields",
            _ => "Look for a hook or a custom autograd function that refers to its own tensor",
        })]
    })
}

fn of_stored<'a>(program: &Program<'a>, verdict: &'a Verdict<'a>) -> Vec<Fix> {
    let (blame, kept) = (&verdict.blame, &verdict.blame.growth.per_iteration);
    let holder = blame.name.as_deref().unwrap_or("the result");
    let facts = Facts {
        holder,
        graph: blame.holder.has_graph,
        slack: is_mostly_slack(kept),
        bulky: verdict.cause == Cause::Tensors || kept.tensors * 4 >= kept.total(),
        scalar: blame.holder.has_only_scalars && blame.basis > Basis::Call,
        on_host: blame.growth.device == Device::Cpu,
        entries: entries(verdict),
        gradient: verdict.gradient,
        repeated_by: Some(blame.body)
            .filter(|_| matches!(blame.growth.in_loop.repeats, Repeats::Body | Repeats::Callback)),
    };
    let is_comprehension = blame.growth.in_loop.repeats == Repeats::Expression && blame.body == blame.store.statement;
    let element = blame.body.own_nodes().find(|node| node.is_comprehension()).and_then(|it| it.field("body"));
    match (blame.basis, blame.call(), element.filter(|_| is_comprehension)) {
        (_, _, Some(element)) => {
            let (value, entries) =
                (element.field("value").filter(|_| element.kind() == "pair").unwrap_or(element), Entries::Unknown);
            fixes::for_store(
                program,
                &Store { value, how: How::Adds, ..blame.store.clone() },
                &Facts { entries, scalar: false, ..facts },
            )
        }
        (Basis::SomeStore | Basis::OnlyStore, ..) if !is_comprehension => match passing_calls(program, blame)[..] {
            [] => fixes::for_store(program, &blame.store, &facts),
            ref calls => of_meter(program, blame, calls, facts),
        },
        (Basis::Call, Some(call), _) => fixes::for_call(program, call, &facts),
        _ if blame.holder.route.passes(Link::LibraryCall)
            && program
                .statements()
                .flat_map(Syntax::calls)
                .any(|call| call.called_name().is_some_and(|name| name.ends_with("Trainer"))) =>
        {
            vec![advice(
                "Give the Trainer preprocess_logits_for_metrics=, or set eval_accumulation_steps= to move results to the CPU",
            )]
        }
        _ => vec![advice(format!(
            "Keep less of each iteration in {holder}: detached values, numbers, or copies on the CPU"
        ))],
    }
}

/// The calls of the storing function, if the loop is outside it and what it stores comes of an argument.
fn passing_calls<'a>(program: &Program<'a>, blame: &Blame<'a>) -> Vec<Syntax<'a>> {
    let (store, function) = (&blame.store, blame.store.statement.scope());
    let mut read = store.value.descendants().filter(|node| node.kind() == "identifier" && node.text() != "self");
    let is_passed = |name: Syntax| function.parameters().iter().any(|parameter| parameter.text() == name.text());
    let calls =
        program.statements().flat_map(Syntax::own_nodes).filter(|call| call.called_name() == Some(function.name()));
    if !blame.body.contains(store.statement)
        && function.is_function()
        && function.name() != "forward"
        && read.any(is_passed)
    {
        calls.collect()
    } else {
        Vec::new()
    }
}

/// A function that stores what it is given may be given plain numbers too, which have no `.detach()`.
fn of_meter<'a>(program: &Program<'a>, blame: &Blame<'a>, calls: &[Syntax<'a>], facts: Facts<'a>) -> Vec<Fix> {
    let is_fixed = |call: &Syntax| {
        let is_plain = |part: Syntax| !matches!(part.kind(), "subscript" | "list_splat" | "dictionary_splat");
        call.ancestors().find(|around| around.is_loop()) == Some(blame.body) && call.descendants().all(is_plain)
    };
    match (calls, blame.call_in_loop()) {
        ([only], _) if is_fixed(only) => fixes::for_store(program, &blame.store, &facts),
        (_, Some(call)) => fixes::for_call(program, call, &Facts { scalar: false, ..facts }),
        _ => vec![advice(format!("Detach the tensors that are passed in to be stored in {}", facts.holder))],
    }
}

/// What the value that the statement stores is.
fn entries(verdict: &Verdict) -> Entries {
    let (holder, store) = (verdict.blame.holder, &verdict.blame.store);
    let path = Path::from_typed(&holder.route.path);
    let is_one_tensor = holder.entries.is_none() && holder.entries_are_tensors;
    let is_target = store.target.overlaps(&path) && store.target.tail().1.len() == path.tail().1.len();
    match store.how {
        _ if store.target.0.contains(&Piece::Item(None)) && store.how != How::Carries => Entries::Mixed,
        _ if !is_target && store.how != How::Carries => Entries::Unknown,
        How::Carries if is_one_tensor && is_target => Entries::Tensors,
        How::Carries if store.target.overlaps(&path) && holder.entries_are_tensors => Entries::Nested,
        How::Carries => Entries::Unknown,
        _ if holder.entries_are_tensors => Entries::Tensors,
        _ => Entries::Nested,
    }
}
