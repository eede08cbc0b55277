//! Applies the rules for memory that is kept needlessly.

use std::collections::BTreeMap;
use std::sync::Arc;

use vramlens_protocol::heap::{HeapSnapshot, Holding};

use crate::finding::{Explanation, Finding};
use crate::observations::Observations;
use crate::rule::Detect;
use crate::rules::{RULES, Rule};
use crate::thresholds::MIN_UNUSED_BYTES;
use crate::unused::candidate::{Candidate, Keeper, Match};
use crate::unused::message::UnusedMemory;
use crate::wording::allocating_lines;

/// One rule's match.
pub struct Found<'a> {
    rule: &'static Rule,
    explain: for<'b> fn(&Observations<'b>, &UnusedMemory<'b>) -> Explanation,
    may_be_needed: bool,
    pub unused: UnusedMemory<'a>,
}

pub fn findings<'a>(observed: &Observations<'a>, earlier: &[Finding]) -> Vec<Finding> {
    let between_runs = &observed.evidence.between_runs;
    let mut all = between_runs.last().map(|snapshot| of_snapshot(observed, snapshot)).unwrap_or_default();
    // The next cell may well be the one that uses a graph, or makes the new optimizer.
    if observed.is_kernel && !observed.has_ended {
        let before =
            between_runs.iter().rev().nth(1).map(|snapshot| of_snapshot(observed, snapshot)).unwrap_or_default();
        let block = |found: &Found| found.unused.holdings[0].largest_block;
        all.retain(|now| !now.may_be_needed || before.iter().any(|then| block(then) == block(now)));
    }
    all.extend(observed.evidence.running.iter().rev().flat_map(|snapshot| of_snapshot(observed, snapshot)));
    let mut findings = Vec::<Finding>::new();
    for found in all {
        if !found.is_among(earlier) && findings.iter().all(|known| known.place != found.unused.statement.site()) {
            findings.push(found.finding(observed));
        }
    }
    findings
}

/// What was unused as an allocation failed. The snapshots `before` it can show more, such as graphs that a backward
/// pass hides, and count for what is still there.
pub fn at_failure<'a>(
    observed: &Observations<'a>,
    snapshot: &'a HeapSnapshot,
    before: &'a [Arc<HeapSnapshot>],
) -> Vec<Found<'a>> {
    let still_pinned = |then| {
        let mut all = of_snapshot(observed, then);
        let newest = then.holdings.iter().flatten().map(|holding| holding.largest_block).max();
        let is_left = |unused: &UnusedMemory, now: &Holding| {
            let has_same_owner = now.owners.iter().any(|owner| owner.path == unused.owner.path);
            has_same_owner && Some(now.largest_block) <= newest
                || now.owners.is_empty() && unused.holdings.iter().any(|it| it.largest_block == now.largest_block)
        };
        all.retain(|Found { unused, .. }| {
            snapshot.holdings.as_ref().is_none_or(|all| all.iter().any(|now| is_left(unused, now)))
        });
        all
    };
    before.iter().map(Arc::as_ref).flat_map(still_pinned).chain(of_snapshot(observed, snapshot)).collect()
}

fn of_snapshot<'a>(observed: &Observations<'a>, snapshot: &'a HeapSnapshot) -> Vec<Found<'a>> {
    let holdings = snapshot.holdings.iter().flatten().filter(|holding| observed.is_tracked(holding.device));
    let mut groups = BTreeMap::<_, (Found, Vec<&Holding>)>::new();
    for candidate in holdings.filter_map(|holding| Candidate::new(observed, snapshot, holding)) {
        let recognised = RULES.iter().enumerate().find_map(|(rank, rule)| match rule.detect {
            Detect::Unused(recognise, explain) => {
                Some((rank, explain, observed.program.bounded(|| recognise(&candidate))??))
            }
            _ => None,
        });
        let Some((rank, explain, Match { owner, keeper, statement, may_be_needed, companions })) = recognised else {
            continue;
        };
        let Some(statement) = statement.or(candidate.allocating.last().copied()) else { continue };
        let site = owner.site.filter(|_| keeper == Keeper::OutputHistory);
        let key = (rank, candidate.holding.device, site, owner.path.first().filter(|_| !keeper.is_error()));
        let unused = UnusedMemory { owner, keeper, holdings: Vec::new(), statement };
        let first = Found { rule: &RULES[rank], explain, may_be_needed, unused };
        let unused = &mut groups.entry(key).or_insert((first, companions)).0.unused;
        unused.holdings.push(candidate.holding);
        if keeper.is_error() && unused.owner.is_in_library_call() && !owner.is_in_library_call() {
            unused.owner = owner;
        }
    }
    let whole = groups.into_values().map(|(mut found, companions)| {
        found.unused.holdings.extend(companions);
        found
    });
    whole.filter(|found| found.unused.bytes() >= MIN_UNUSED_BYTES).collect()
}

impl<'a> Found<'a> {
    /// Whether a finding of growth has told of the same memory. What IPython and errors keep has a remedy of its own.
    pub fn is_among(&self, growth: &[Finding]) -> bool {
        let allocated_at = self.unused.holdings[0].allocated_at.first().map(|&(site, _)| site);
        let covers = |other: &Finding| other.related.iter().any(|related| Some(related.place) == allocated_at);
        self.unused.keeper == Keeper::Program && growth.iter().any(covers)
    }

    pub fn finding(&self, observed: &Observations<'a>) -> Finding {
        let (unused, largest) = (&self.unused, self.unused.holdings[0]);
        let explanation = observed.program.bounded(|| (self.explain)(observed, unused));
        let explanation = explanation.unwrap_or_else(|| unused.explain_without_source());
        Finding {
            holder: Some(unused.holder()),
            bytes: Some(unused.bytes()),
            related: allocating_lines(&largest.allocated_at, unused.bytes()),
            ..self.rule.finding(unused.statement.site(), largest.device, explanation)
        }
    }
}
