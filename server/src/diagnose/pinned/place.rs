//! Finds the statement to warn on.

use super::Pin;
use crate::diagnose::Case;
use crate::syntax::Syntax;
use crate::syntax::stores::{Path, Piece, assigned, targets};
use vramlens_protocol::census::{Holding, Route};
use vramlens_protocol::probe::Site;

pub fn statement<'a>(case: &Case<'a>, pin: Pin, owner: &'a Route, holding: &Holding) -> Option<Syntax<'a>> {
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

/// The statement that gave the owner its value: one that was running as the memory was allocated, or else the last.
pub fn assignment<'a>(case: &Case<'a>, owner: &'a Route, holding: &Holding) -> Option<Syntax<'a>> {
    let path = Path::from_typed(&owner.path);
    // The variables of a frame or closure further on are not what keeps it.
    let own = 1 + path.0[1..].iter().take_while(|piece| !matches!(piece, Piece::Variable(_))).count();
    let mut names = path.0[..own].iter().rev().filter(|piece| !matches!(piece, Piece::Item(_)));
    names.find_map(|name| {
        let assigns = |statement: &Syntax<'a>| {
            let is_no_constant =
                |(_, value): &(Syntax, Syntax)| value.descendants().any(|it| it.kind() == "identifier");
            let mut assigned =
                assigned(*statement).filter(is_no_constant).flat_map(|(left, _)| targets(left)).filter_map(Path::of);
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
