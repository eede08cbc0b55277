//! Finds large memory that only something unsuspected holds.

mod message;
mod place;
mod signs;

use std::collections::BTreeMap;

use vramlens_protocol::census::{Census, Holding, Role, Route};
use vramlens_protocol::probe::{Device, Site};

use self::message::finding;
use self::place::statement;
use self::signs::{is_only_optimizers, pin};
use super::Case;
use crate::finding::Finding;
use crate::syntax::Syntax;

const FEWEST_BYTES: u64 = 8 << 20;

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
