//! The remedy for a leak. An edit is offered only where it cures the measured cause and cannot raise.

use vramlens_protocol::census::{Link, Route};
use vramlens_protocol::peaks::Temporaries;
use vramlens_protocol::report::Safety;

use super::Case;
use super::blame::Basis;
use super::growth::{Cause, Verdict, is_mostly_slack};
use super::leak::Mechanism;
use super::pinned::{Pin, Pinned};
use super::wording::{advice, short};
use crate::finding::{Edit, Fix};
use crate::syntax::flow::{Gradient, cuts_graph};
use crate::syntax::stores::{How, Path};

pub fn of_bounded(verdict: &Verdict) -> Vec<Fix> {
    match verdict.limit.as_ref().and_then(|limit| limit.setting.as_ref()) {
        Some((name, _)) if !name.is_empty() => advice(format!("If that is too much, lower {name}")),
        _ => advice("If that is too much, lower the limit"),
    }
}

pub fn of_spike(largest: &Temporaries) -> Vec<Fix> {
    advice(match &largest.maker {
        Some(maker) if maker.file.contains("/wandb/") => {
            "Pass log=None to wandb.watch, or watch only the smaller layers; a higher log_freq makes it rarer, not smaller"
        }
        _ if largest.in_hook => "Have the hook work on a part of each tensor at a time, or remove it",
        _ => "Work on a part of the data at a time, or use an operation that needs no full-size intermediate",
    })
}

pub fn of_pinned(_case: &Case, pinned: &Pinned) -> Vec<Fix> {
    let first = &pinned.owner.path[0];
    let is_users = |route: &&Route| ![Link::History, Link::LastError].into_iter().any(|link| route.passes(link));
    let names: Vec<_> = pinned.variables().into_iter().filter(is_users).map(deletable).collect();
    let names = names.join(", ");
    advice(match pinned.pin {
        Pin::History => "Run `%vramlens release`. Ending a cell with ; keeps its value out of the history".to_owned(),
        Pin::LastError => "Run `%vramlens release`".to_owned(),
        Pin::Exception => format!("Keep str(error) instead of the exception, or run `del {first}`"),
        Pin::Cycle => "Run `import gc; gc.collect()`".to_owned(),
        Pin::OldOptimizer => format!("Make a new optimizer for the new model, or run `del {names}`"),
        Pin::OldScheduler => format!("Make a new scheduler for the new optimizer, or run `del {first}`"),
        Pin::Dropped if pinned.owner.passes(Link::Cache) => format!("Run `{}.cache_clear()`", pinned.owner),
        Pin::Dropped => format!("If it is no longer needed, run `del {names}`"),
        Pin::Generator => format!("Run `{first}.close()`"),
        Pin::Checkpoint => format!("Load it with map_location=\"cpu\", or after its last use run `del {names}`"),
        Pin::Graph => format!("Compute it under torch.no_grad(), or run `del {names}`"),
        Pin::View => format!("Keep a copy instead: run `{0} = {0}.clone()`", pinned.owner),
    })
}

/// The variable or attribute whose deletion cuts a route.
fn deletable(route: &Route) -> String {
    let is_inside = |piece: &&String| {
        piece.starts_with('.') && ![".param_groups", ".state", ".optimizer"].contains(&piece.as_str())
    };
    let is_whole = route.passes(Link::Closure) || route.passes(Link::Generator);
    route
        .path
        .iter()
        .take(1)
        .chain(route.path[1..].iter().take_while(is_inside).filter(|_| !is_whole))
        .cloned()
        .collect()
}

pub fn of_leak(_case: &Case, verdict: &Verdict, _others: &[Verdict]) -> Vec<Fix> {
    let name = verdict.blame.name.clone().unwrap_or("it".to_owned());
    advice(match verdict.mechanism() {
        Mechanism::Stored => return of_stored(verdict, name),
        Mechanism::Cycle => "Break the cycle here: use ctx.save_for_backward for an output, a weakref for an owner, and a plain function for recursion".to_owned(),
        Mechanism::CreateGraph => "Take the gradient with torch.autograd.grad(..., create_graph=True), which sets no .grad".to_owned(),
        Mechanism::Unreachable => "Look for a hook or a custom autograd function that refers to its own tensor".to_owned(),
        Mechanism::Hooks => "Keep the handle that the call returns, and call its remove() when the hook has done its work".to_owned(),
        Mechanism::Cache => "Cache on the instance instead, or give the cache a small maxsize".to_owned(),
        Mechanism::Metric => "Call the metric's reset() at the end of each epoch".to_owned(),
        Mechanism::Errors => "Keep str(error), or traceback.format_exc(), instead of the exception".to_owned(),
        Mechanism::Closures => "Have the function refer to numbers or small copies, not to the tensors".to_owned(),
        Mechanism::Generators => "Run each generator to its end or close() it, or keep only what it yields".to_owned(),
        Mechanism::Swelling => format!("Reduce each result before it joins {name}, or move it off the GPU with .cpu()"),
    })
}

fn of_stored(verdict: &Verdict, name: String) -> Vec<Fix> {
    let (blame, cause, gradient) = (&verdict.blame, verdict.cause, verdict.gradient);
    let (store, holder) = (&blame.store, blame.holder);
    if gradient == Gradient::Needed {
        return advice(format!(
            "Take the gradient of each batch inside the loop and add those up, instead of keeping {name}"
        ));
    }
    if cause == Cause::Tensors {
        return advice(format!("Keep only what you need in {name}: a number from .item(), or a copy from .cpu()"));
    }
    let stores_one_tensor = match store.how {
        How::Accumulates => true,
        How::Adds => {
            holder.entries_are_tensors
                && store.target.tail().1.len() == Path::from_typed(&holder.route.path).tail().1.len()
        }
        How::AddsMany | How::Carries => false,
    };
    // Detaching alone leaves a small tensor on its large storage, as with the result of `mse_loss`.
    let copies = store.how != How::Accumulates && is_mostly_slack(&blame.growth.per_iteration);
    let detaches = holder.has_graph && !cuts_graph(store.value);
    let (calls, effect) = match (detaches, copies) {
        (true, true) => (".detach().clone()", format!("{name} gets copies, and no gradient will flow through it")),
        (false, true) => (".clone()", format!("{name} gets copies, which later in-place changes will not reach")),
        (_, false) => (".detach()", format!("no gradient will flow through {name}")),
    };
    if store.how == How::Carries {
        return advice(format!(
            "If no gradient is needed, run the loop under torch.no_grad(), or detach {name} in each iteration"
        ));
    }
    if !stores_one_tensor || blame.basis != Basis::OnlyStore {
        return advice(format!("Call {calls} on each tensor that is stored in {name}"));
    }
    let binds_tightly =
        matches!(store.value.kind(), "identifier" | "attribute" | "call" | "subscript" | "parenthesized_expression");
    let (open, close) = if binds_tightly { ("", "") } else { ("(", ")") };
    let insert = |at, text: String| Edit { source: store.value.module.id, start: at, end: at, text };
    let edits = [insert(store.value.start(), open.to_owned()), insert(store.value.end(), format!("{close}{calls}"))];
    vec![Fix {
        title: format!("Store {open}{}{close}{calls}: {effect}", short(store.value).unwrap_or("…")),
        safety: Safety::Unsafe,
        edits: edits.into_iter().filter(|edit| !edit.text.is_empty()).collect(),
    }]
}
