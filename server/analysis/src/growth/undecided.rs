//! Growth in an inner loop, in a run that was stopped before the loop around it could go round.

use vramlens_protocol::report::Kind;
use vramlens_semantic::Syntax;
use vramlens_semantic::limits::empties;

use super::blame::Blame;
use super::criteria::decide;
use super::reason::{Basis, Reason};
use super::trend::Lifetime;
use super::verdict::Verdict;
use crate::observations::Observations;

/// Whether it is a leak unless an outer loop lets go of it, and no statement is in sight that would.
pub fn awaits_outer_loop<'a>(observed: &Observations<'a>, verdict: Verdict<'a>) -> bool {
    // Memory with no holder may be that of the step which was under way.
    if verdict.reason != Reason::MayBeRenewed || verdict.blame.holder.retainer.path.is_empty() {
        return false;
    }
    let if_kept = Verdict { lifetime: Lifetime::Outlives(Basis::Inferred), ..verdict };
    decide(&if_kept).kind() == Some(Kind::Leak)
        && observed.program.bounded(|| may_be_emptied(observed, &if_kept.blame)) != Some(true)
}

fn may_be_emptied<'a>(observed: &Observations<'a>, blame: &Blame<'a>) -> bool {
    let (program, store) = (observed.program, &blame.store);
    let callers = blame.growth.in_loop.callers.iter().filter_map(|&site| program.statement(site));
    let loops: Vec<_> = callers.chain([blame.body]).filter_map(|it| it.outermost_loop()).collect();
    let is_repeated = |statement: Syntax<'a>| {
        let scope = statement.scope();
        let is_callback = scope.is_function() && scope.name() != "__init__" && program.callers(scope).next().is_none();
        is_callback || loops.iter().any(|&body| program.runs_in(statement, body))
    };
    let mut others = program.statements().filter(|&statement| statement != store.statement);
    others.any(|statement| empties(statement, &store.target) && is_repeated(statement))
}
