//! The remedy for a leak. An edit is offered only where it cures the measured cause and cannot raise.

use vramlens_protocol::census::Holder;
use vramlens_protocol::report::Safety;

use super::blame::Blame;
use super::leak::{Cause, is_mostly_slack};
use crate::finding::{Edit, Fix};
use crate::syntax::Syntax;
use crate::syntax::flow::{Gradient, cuts_graph};
use crate::syntax::stores::{How, Path};

/// An expression's text, if it is short enough to quote.
pub fn short(value: Syntax<'_>) -> Option<&str> {
    Some(value.text()).filter(|text| text.chars().count() <= 40 && !text.contains(['\n', '`']))
}

pub fn fixes(holder: &Holder, blame: &Blame, cause: Cause, gradient: Gradient) -> Vec<Fix> {
    let (store, name) = (&blame.store, holder.path.concat());
    let advice = |title: String| vec![Fix { title, safety: Safety::Advice, edits: Vec::new() }];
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
            holder.entries_are_tensors && store.target.tail().1.len() == Path::from_typed(&holder.path).tail().1.len()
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
    if !stores_one_tensor || !blame.is_only_store {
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
