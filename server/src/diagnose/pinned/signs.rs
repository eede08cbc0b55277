//! Tells from who holds some blocks, and from what the code does with them, whether they are pinned.

use super::Pin;
use super::place::assignment;
use crate::diagnose::Case;
use crate::diagnose::growth::is_mostly_slack;
use crate::syntax::Syntax;
use crate::syntax::flow::{Gradient, gradient_use};
use crate::syntax::stores::{How, Path, Store, assigned, drops, targets};
use vramlens_protocol::census::{Census, Holding, Link, Role, Route};
use vramlens_protocol::probe::Device;

/// Calls of a model and backward passes that a block must outlast in running code; more if a loop made it.
const FEWEST_STEPS: u64 = 4;
const FEWEST_STEPS_IN_LOOP: u64 = 16;

pub fn pin<'a>(case: &Case<'a>, census: &Census, holding: &'a Holding) -> Option<(Pin, &'a Route)> {
    let first = holding.owners.first()?;
    let all_pass = |links: &[Link]| holding.owners.iter().all(|owner| links.iter().any(|&link| owner.passes(link)));
    let by = |link| holding.owners.iter().find(|owner| owner.passes(link));
    let allocating: Vec<_> = holding.stack.iter().filter_map(|&site| case.program.statement(site)).collect();
    let in_loop = allocating.iter().any(|statement| statement.outermost_loop().is_some());
    let is_between_cells = census.is_at_rest && case.is_kernel;
    let has_lasted =
        is_between_cells || holding.steps_since >= if in_loop { FEWEST_STEPS_IN_LOOP } else { FEWEST_STEPS };
    if all_pass(&[Link::History, Link::LastError]) {
        let pin = if first.passes(Link::History) { Pin::History } else { Pin::LastError };
        return case.is_kernel.then_some((pin, first));
    }
    if is_checkpoint(case, holding, &allocating) && (census.is_at_rest || has_lasted) {
        return Some((Pin::Checkpoint, first));
    }
    if !has_lasted || by(Link::LibraryCall).is_some() {
        return None;
    }
    let hidden =
        [Link::Closure, Link::Generator, Link::Hook, Link::Cache, Link::Graph, Link::Optimizer, Link::LibraryState];
    let pin = match holding.role {
        _ if all_pass(&[Link::Cycle]) => Pin::Cycle,
        _ if all_pass(&[Link::Traceback, Link::LastError]) && !first.passes(Link::Generator) => Pin::Exception,
        Role::Parameters if is_only_optimizers(holding) && by(Link::Optimizer).is_some() => {
            return Some((Pin::OldOptimizer, by(Link::Optimizer)?));
        }
        Role::OptimizerState if holding.owners.iter().all(|owner| has_old_optimizer(case, owner)) => Pin::OldScheduler,
        _ if all_pass(&[Link::Generator]) && holding.owners.iter().all(|owner| is_only_peeked(case, owner)) => {
            Pin::Generator
        }
        Role::Activations if !needs_gradient(case, holding) => Pin::Graph,
        Role::Activations => return None,
        _ if all_pass(&hidden) && was_dropped(case, &allocating) => Pin::Dropped,
        // A loss can sit on a block of its input's size, but the next iteration replaces it.
        Role::Other if is_mostly_slack(&holding.kept) && !(in_loop && holding.steps_since < FEWEST_STEPS_IN_LOOP) => {
            Pin::View
        }
        _ => return None,
    };
    Some((pin, first))
}

pub fn is_only_optimizers(holding: &Holding) -> bool {
    holding.owners.iter().all(|owner| owner.passes(Link::Optimizer) || owner.passes(Link::Graph))
}

/// Whether it was read from a file, and copied into a model once.
fn is_checkpoint<'a>(case: &Case<'a>, holding: &Holding, allocating: &[Syntax<'a>]) -> bool {
    let calls = |statement: Syntax<'a>, names: &[&str]| -> Vec<Syntax<'a>> {
        statement.own_nodes().filter(|call| call.called_name().is_some_and(|name| names.contains(&name))).collect()
    };
    let loads = allocating.last().map(|&statement| calls(statement, &["load", "load_file"])).unwrap_or_default();
    let is_on_host =
        |call: &Syntax| call.walk(|_| true).iter().any(|part| part.text().trim_matches(['"', '\'']) == "cpu");
    let copies = || case.program.statements().filter(|&statement| !calls(statement, &["load_state_dict"]).is_empty());
    let is_repeated = |copy: Syntax<'a>| {
        copy.outermost_loop().is_some_and(|around| !allocating.iter().any(|it| around.contains(*it)))
    };
    holding.role == Role::Other
        && loads.iter().any(|call| holding.device != Device::Cpu || !is_on_host(call))
        && holding.owners.iter().all(|owner| !owner.passes(Link::Model) && !owner.passes(Link::LibraryCall))
        && copies().any(|copy| names_any(case, copy, holding))
        && !copies().any(|copy| is_repeated(copy) && names_any(case, copy, holding))
}

/// Whether the statement mentions an owner, or a variable that is assigned from one.
fn names_any<'a>(case: &Case<'a>, statement: Syntax<'a>, holding: &Holding) -> bool {
    let is_owner = |node: &Syntax| {
        holding.owners.iter().flat_map(|owner| &owner.path).any(|piece| piece.trim_start_matches('.') == node.text())
    };
    let from_owner = |node: &Syntax| {
        let mut values = case.program.statements().flat_map(assigned).filter(|(left, _)| left.text() == node.text());
        values.any(|(_, value)| value.walk(|_| true).iter().any(is_owner))
    };
    statement.own_nodes().filter(|node| node.kind() == "identifier").any(|node| is_owner(&node) || from_owner(&node))
}

/// Whether the owner was made from an optimizer whose variable now names another, or none.
fn has_old_optimizer<'a>(case: &Case<'a>, owner: &'a Route) -> bool {
    let made = case.program.statements().flat_map(assigned).filter(|(left, _)| left.text() == owner.path[0]);
    let given =
        made.filter_map(|(_, call)| call.arguments().first().map(|first| first.field("value").unwrap_or(*first)));
    let is_rebound = |variable: Syntax| {
        let rebinds = |statement: &Syntax| {
            drops(*statement, variable.text()) || assigned(*statement).any(|(left, _)| left.text() == variable.text())
        };
        // A cell that has run twice shows its assignment only once.
        let is_local = variable.scope().is_function();
        case.program.statements().filter(rebinds).count() > usize::from(is_local || !case.is_kernel)
    };
    owner.path.get(1).is_some_and(|piece| piece == ".optimizer")
        && given.filter(|it| it.text().contains("opt")).any(is_rebound)
}

/// Whether a generator's variable is used for nothing but a `next` outside any loop.
fn is_only_peeked(case: &Case, owner: &Route) -> bool {
    let uses = case.program.statements().flat_map(|statement| statement.own_nodes().map(move |node| (statement, node)));
    let uses = uses.filter(|(statement, node)| {
        node.text() == owner.path[0] && !assigned(*statement).any(|(left, _)| left == *node)
    });
    let (peeks, others): (Vec<_>, Vec<_>) = uses.partition(|(statement, node)| {
        let is_next = node.ancestors().nth(1).and_then(Syntax::called_name) == Some("next");
        is_next && statement.outermost_loop().is_none() && !statement.scope().is_function()
    });
    others.is_empty() && !peeks.is_empty()
}

fn needs_gradient<'a>(case: &Case<'a>, holding: &'a Holding) -> bool {
    holding.owners.iter().filter(|owner| !owner.passes(Link::History)).any(|owner| {
        let Some(statement) = assignment(case, owner, holding) else { return true };
        let store =
            Store { statement, target: Path::from_typed(&owner.path), value: statement, key: None, how: How::Adds };
        let callers =
            holding.stack.iter().position(|&site| site == statement.site()).map_or(&[][..], |at| &holding.stack[..at]);
        gradient_use(case.program, &store, callers) != Gradient::Unused
    })
}

/// Whether the variable that the memory was first assigned to has been deleted or set to `None`.
fn was_dropped<'a>(case: &Case<'a>, allocating: &[Syntax<'a>]) -> bool {
    let mut variables =
        allocating.iter().flat_map(|&statement| assigned(statement)).flat_map(|(left, _)| targets(left));
    variables.any(|variable| {
        let is_same_scope = |other: &Syntax| {
            other.scope() == variable.scope() || !other.scope().is_function() && !variable.scope().is_function()
        };
        case.program.statements().filter(is_same_scope).any(|statement| drops(statement, variable.text()))
    })
}
