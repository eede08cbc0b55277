//! Whether a backward pass needs the graphs that a holder keeps.

use vramlens_semantic::Syntax;
use vramlens_semantic::dataflow::Gradient;
use vramlens_semantic::pytorch::gradients::takes_gradient;
use vramlens_semantic::stores::{StoreKind, stores};
use vramlens_session::growth_log::{HolderSample, Mark};

use super::blame::Blame;
use super::reason::Basis;
use super::trend::was_emptied;
use crate::observations::Observations;

pub fn gradient<'a>(observed: &Observations<'a>, sample: &HolderSample, blame: &Blame<'a>) -> (Gradient, Basis) {
    let has = |mark| observed.evidence.growths.has(blame.holder, blame.growth, mark);
    if has(Mark::Consumed) {
        (Gradient::Needed, Basis::Observed)
    } else if !blame.holder.has_graph
        || was_emptied(&observed.evidence.growths, blame, blame.growth)
        || has(Mark::Renewed)
        || observed.has_completed(sample)
    {
        (Gradient::Unused, Basis::Observed)
    } else {
        let inferred = observed.program.bounded(|| (expected(observed, blame), Basis::Inferred));
        inferred.unwrap_or((Gradient::Unused, Basis::Observed))
    }
}

/// No backward pass has reached them so far, but one may still come.
fn expected<'a>(observed: &Observations<'a>, blame: &Blame<'a>) -> Gradient {
    let statement = blame.store.statement;
    if blame.store.target.0.is_empty() {
        let is_number = statement.own_nodes().any(|node| node.called_name() == Some("item"));
        return if is_number && !statement.own_nodes().any(takes_gradient) {
            Gradient::Unused
        } else {
            Gradient::Unknown
        };
    }
    let mut uses = observed.program.uses_of_stored(&blame.store);
    uses.gradients.retain(|call| !observed.program.is_ruled_out(*call));
    uses.visible_gradient()
}

/// Whether each iteration feeds the next, as layers and time steps do.
pub fn is_recurrence<'a>(observed: &Observations<'a>, blame: &Blame<'a>) -> bool {
    let is_moved = |value: Syntax| value.calls().any(|call| matches!(call.called_name(), Some("to" | "cuda")));
    let mut in_loop = blame.body.statements().into_iter().filter(|it| observed.may_have_run(*it)).flat_map(stores);
    blame.store.kind == StoreKind::Carries
        || in_loop.any(|store| store.kind == StoreKind::Carries && !is_moved(store.value))
}
