//! Finds large memory that only something unsuspected holds.

use std::collections::BTreeMap;

use vramlens_protocol::census::{Census, Holding, Link, Role, Route};
use vramlens_protocol::probe::{Device, Site};
use vramlens_protocol::report::Kind;

use super::growth::is_mostly_slack;
use super::wording::{allocating_lines, amount, listed, measured};
use super::{Case, remedies};
use crate::finding::Finding;
use crate::present::size::size;
use crate::syntax::Syntax;
use crate::syntax::flow::{Gradient, gradient_use};
use crate::syntax::stores::{How, Path, Piece, Store, assigned, drops, targets};

const FEWEST_BYTES: u64 = 8 << 20;
/// Calls of a model and backward passes that a block must outlast in running code; more if a loop made it.
const FEWEST_STEPS: u64 = 4;
const FEWEST_STEPS_IN_LOOP: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pin {
    History,
    LastError,
    Exception,
    Cycle,
    OldOptimizer,
    /// Of an optimizer that has been replaced.
    OldScheduler,
    /// Its variable was deleted, but something else refers to it.
    Dropped,
    /// Advanced once and left.
    Generator,
    Checkpoint,
    Graph,
    View,
}

/// The holdings that one remedy frees, the largest first.
pub struct Pinned<'a> {
    pub pin: Pin,
    pub owner: &'a Route,
    pub holdings: Vec<&'a Holding>,
    pub statement: Syntax<'a>,
}

pub fn findings(case: &Case, earlier: &[Finding]) -> Vec<Finding> {
    let (rests, mut found) = (&case.evidence.rests, Vec::<Finding>::new());
    let mut all = rests.last().map(|census| of_census(case, census)).unwrap_or_default();
    // The next cell may well be the one that uses a graph, or makes the new optimizer.
    if case.is_kernel && !case.has_ended {
        let before = rests.iter().rev().nth(1).map(|census| of_census(case, census)).unwrap_or_default();
        let has_stayed =
            |now: &Pinned| before.iter().any(|then| then.holdings[0].largest_block == now.holdings[0].largest_block);
        all.retain(|now| now.pin <= Pin::Cycle || has_stayed(now));
    }
    all.extend(case.evidence.running.iter().rev().flat_map(|census| of_census(case, census)));
    for pinned in all {
        let allocated_at = pinned.holdings[0].allocated_at.first().map(|&(site, _)| site);
        let covers = |other: &Finding| other.related.iter().any(|related| Some(related.place) == allocated_at);
        let is_growth = pinned.pin > Pin::LastError && earlier.iter().any(covers);
        if !is_growth && found.iter().all(|known| known.place != pinned.statement.site()) {
            found.push(finding(case, &pinned));
        }
    }
    found
}

fn of_census<'a>(case: &Case<'a>, census: &'a Census) -> Vec<Pinned<'a>> {
    let all = || census.holdings.iter().flatten().filter(|holding| case.matters(holding.device));
    let mut groups = BTreeMap::<(Pin, Device, Option<Site>, &String), (&Route, Vec<&Holding>)>::new();
    for holding in all() {
        if let Some((pin, owner)) = pin(case, census, holding) {
            let site = owner.site.filter(|_| pin == Pin::History);
            groups.entry((pin, holding.device, site, &owner.path[0])).or_insert((owner, Vec::new())).1.push(holding);
        }
    }
    let pinned = groups.into_iter().filter_map(|((pin, ..), (owner, mut holdings))| {
        if pin == Pin::OldOptimizer {
            let is_its = |holding: &&Holding| holding.owners.iter().any(|other| other.path[0] == owner.path[0]);
            holdings.extend(all().filter(|it| it.role != Role::Parameters && is_only_optimizers(it)).filter(is_its));
        }
        let statement = statement(case, pin, owner, holdings[0])?;
        Some(Pinned { pin, owner, holdings, statement }).filter(|pinned| pinned.bytes() >= FEWEST_BYTES)
    });
    pinned.collect()
}

fn is_only_optimizers(holding: &Holding) -> bool {
    holding.owners.iter().all(|owner| owner.passes(Link::Optimizer) || owner.passes(Link::Graph))
}

fn pin<'a>(case: &Case<'a>, census: &Census, holding: &'a Holding) -> Option<(Pin, &'a Route)> {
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

/// The statement that gave the owner its value: one that was running as the memory was allocated, or else the last.
fn assignment<'a>(case: &Case<'a>, owner: &'a Route, holding: &Holding) -> Option<Syntax<'a>> {
    let path = Path::from_typed(&owner.path);
    // The variables of a frame or closure further on are not what keeps it.
    let own = 1 + path.0[1..].iter().take_while(|piece| !matches!(piece, Piece::Variable(_))).count();
    let mut names = path.0[..own].iter().rev().filter(|piece| !matches!(piece, Piece::Item(_)));
    names.find_map(|name| {
        let assigns = |statement: &Syntax<'a>| {
            let mut assigned = assigned(*statement).flat_map(|(left, _)| targets(left)).filter_map(Path::of);
            assigned.any(|target| target.tail().0 == *name)
        };
        let running = holding.stack.iter().rev().filter_map(|&site| case.program.statement(site)).find(assigns);
        let all: Vec<_> = case.program.statements().filter(assigns).collect();
        let is_nearby = |statement: &&Syntax| {
            holding.stack.iter().any(|site| site.source == statement.module.id && site.line <= statement.line())
        };
        running.or(all.iter().find(is_nearby).or(all.last()).copied())
    })
}

fn statement<'a>(case: &Case<'a>, pin: Pin, owner: &'a Route, holding: &Holding) -> Option<Syntax<'a>> {
    let at = |site: Option<Site>| case.program.statement(site?);
    let own = match pin {
        Pin::History | Pin::LastError => at(owner.site),
        Pin::Cycle | Pin::Checkpoint => {
            at(holding.stack.first().filter(|_| pin == Pin::Cycle).or(holding.stack.last()).copied())
        }
        Pin::OldScheduler => {
            case.program.statements().find(|&it| assigned(it).any(|(left, _)| left.text() == owner.path[0]))
        }
        _ => assignment(case, owner, holding).or_else(|| at(owner.site)),
    };
    own.or_else(|| holding.stack.iter().rev().find_map(|&site| at(Some(site))))
}

impl Pinned<'_> {
    pub fn bytes(&self) -> u64 {
        self.holdings.iter().map(|holding| holding.kept.total()).sum()
    }

    /// The variables that must all let go.
    pub fn variables(&self) -> Vec<&Route> {
        let mut all = vec![self.owner];
        for owner in self.holdings.iter().flat_map(|holding| &holding.owners) {
            all.extend(Some(owner).filter(|owner| all.iter().all(|known| known.path[0] != owner.path[0])));
        }
        all
    }
}

fn finding<'a>(case: &Case<'a>, pinned: &Pinned<'a>) -> Finding {
    let (largest, bytes) = (pinned.holdings[0], pinned.bytes());
    let (name, amount) = (pinned.owner.to_string(), amount(bytes, largest.device));
    let (rule, mut message) = match pinned.pin {
        Pin::History => (
            "output-history",
            format!(
                "IPython keeps what a cell displays, so `{name}` still holds {amount} that no variable of yours does."
            ),
        ),
        Pin::LastError => (
            "last-traceback",
            format!(
                "Python keeps the last error for debugging, with all variables of the calls that failed: `{name}` holds {amount}."
            ),
        ),
        Pin::Exception => (
            "exception-kept",
            format!("A saved exception keeps all variables of the calls that failed: `{name}` holds {amount}."),
        ),
        Pin::Cycle => (
            "garbage-in-cycle",
            format!(
                "No variable leads to `{name}` any more, but it refers to itself, so its {amount} stay until Python's garbage collector runs."
            ),
        ),
        Pin::OldOptimizer => (
            "optimizer-of-old-model",
            format!(
                "`{}` belongs to a model that has been replaced or deleted, and keeps its parameters alive: {amount} with their gradients and state.",
                optimizer_name(pinned.owner)
            ),
        ),
        Pin::OldScheduler => (
            "scheduler-of-old-optimizer",
            format!(
                "`{}` still refers to an optimizer that has been replaced, and keeps its state: {amount}.",
                pinned.owner.path[0]
            ),
        ),
        Pin::Dropped => (
            "deleted-but-held",
            format!("Deleting its variable did not free {amount}, because `{name}` still refers to it."),
        ),
        Pin::Generator => (
            "unfinished-generator",
            format!("A generator keeps its variables until it ends, so `{name}` holds {amount}."),
        ),
        Pin::Checkpoint => (
            "checkpoint-left-loaded",
            format!("`load_state_dict` copies the values, so `{name}` is a second set of weights: {amount}."),
        ),
        Pin::Graph => (
            "graph-kept-by-variable",
            format!("`{name}` keeps its autograd graph, {amount} saved for a backward pass that has not come."),
        ),
        Pin::View => (
            "view-of-large-tensor",
            format!(
                "`{name}` uses {}, but keeps the whole tensor that it is a part of: {amount}.",
                size(largest.kept.tensors)
            ),
        ),
    };
    let others = pinned.variables().into_iter().skip(1).filter(|_| pinned.pin > Pin::LastError);
    let others = listed(others.map(|other| format!("`{other}`")));
    if !others.is_empty() {
        message += &format!(" It is held by {others} too.");
    }
    Finding {
        holder: Some(name),
        bytes: Some(bytes),
        related: allocating_lines(&largest.allocated_at, bytes),
        fixes: remedies::of_pinned(case, pinned),
        ..measured(Kind::Pinned, rule, pinned.statement.site(), largest.device, message)
    }
}

/// The route up to the optimizer itself.
fn optimizer_name(route: &Route) -> String {
    route.path.iter().take_while(|piece| ![".param_groups", ".state"].contains(&piece.as_str())).cloned().collect()
}
