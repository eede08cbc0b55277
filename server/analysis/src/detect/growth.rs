//! Joins the verdicts on growth, so that one cause gives one finding however many holders and snapshots show it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use vramlens_protocol::heap::Growth;
use vramlens_protocol::place::Site;
use vramlens_protocol::report::{Safety, Severity};

use crate::account::Account;
use crate::finding::{Explanation, Finding, Fix, Related};
use crate::fixes::chosen;
use crate::growth::blame::Certainty;
use crate::growth::judge::judge;
use crate::growth::trend::has_levelled_off;
use crate::growth::undecided::awaits_outer_loop;
use crate::growth::usage::Usage;
use crate::growth::verdict::Verdict;
use crate::observations::Observations;
use crate::rule::Detect;
use crate::rules::{RULES, Rule};
use crate::wording::allocating_lines;

pub fn findings<'a>(observed: &Observations<'a>) -> Vec<Finding> {
    let mut verdicts = verdicts(observed);
    verdicts.retain(|verdict| verdict.reason.kind().is_some());
    verdicts.sort_by_key(|verdict| {
        let blame = &verdict.blame;
        let certainty = blame.certainty.min(Certainty::SomeStore);
        let is_nameless = (blame.holder.is_remainder, blame.name.is_none() || blame.holder.retainer.has_no_variable());
        let earliest = (Reverse(blame.store.statement.module.since), blame.store.statement.line());
        (
            !verdict.is_leak(),
            Reverse(certainty),
            is_nameless,
            earliest,
            Reverse((verdict.bytes, verdict.sample.snapshot.time)),
        )
    });
    let mut causes = Vec::<Vec<Verdict>>::new();
    for verdict in verdicts {
        match causes.iter_mut().find(|known| known.iter().any(|known| is_same_cause(known, &verdict))) {
            Some(known) => known.push(verdict),
            None => causes.push(vec![verdict]),
        }
    }
    causes.into_iter().filter_map(|verdicts| finding(observed, verdicts)).collect()
}

pub fn accounts(observed: &Observations) -> Vec<Account> {
    let mut all = verdicts(observed);
    all.sort_by_key(|verdict| {
        (verdict.blame.store.statement.site(), verdict.blame.name.clone(), Reverse(verdict.bytes))
    });
    all.dedup_by_key(|verdict| (verdict.blame.store.statement, verdict.blame.name.clone()));
    all.iter().map(Account::of).collect()
}

/// Each statement and holder that only more steps could show to be a leak or not.
pub fn undecided(observed: &Observations) -> BTreeSet<(Site, Option<String>)> {
    let mut found = BTreeSet::new();
    for verdict in verdicts(observed) {
        let entry = (verdict.blame.store.statement.site(), verdict.blame.full_name());
        found.extend(awaits_outer_loop(observed, verdict).then_some(entry));
    }
    found
}

/// Without those that only know where the memory was allocated, if another knows more about the same memory.
fn verdicts<'a>(observed: &Observations<'a>) -> Vec<Verdict<'a>> {
    let mut all: Vec<_> = observed.evidence.growths.samples().filter_map(|sample| judge(observed, sample)).collect();
    let is_outdone = |vague: &Verdict| {
        let (holder, growth) = (vague.blame.holder, vague.blame.growth);
        let has_it = |known: &Growth| match holder.retainer.path.is_empty() {
            // Autograd hides a part of some graphs, and nameless holders are looked for only as they double.
            true => {
                known.in_loop.site == growth.in_loop.site
                    && known.bytes * 3 >= growth.bytes
                    && (holder.is_remainder || known.per_iteration.graph > 0)
            }
            false => known.in_loop.site == growth.in_loop.site && known.stack == growth.stack,
        };
        let knows_more = |other: &&Verdict| match holder.is_remainder {
            true => !other.blame.holder.is_remainder,
            false => other.blame.certainty > Certainty::Allocation && !other.blame.growth.is_apart_from(growth),
        };
        vague.blame.certainty == Certainty::Allocation
            && all.iter().filter(knows_more).any(|other| other.blame.holder.growth.iter().any(has_it))
    };
    let mut outdone = all.iter().map(is_outdone).collect::<Vec<_>>().into_iter();
    all.retain(|_| outdone.next() == Some(false));
    all
}

fn is_same_cause(known: &Verdict, other: &Verdict) -> bool {
    let (a, b) = (&known.blame, &other.blame);
    let mut first_blocks = a.holder.growth.iter().map(|growth| growth.first_block);
    // What autograd hides of a graph has no holder of its own.
    let is_remainder = b.holder.retainer.path.is_empty() && a.growth.in_loop.site == b.growth.in_loop.site;
    a.store.statement == b.store.statement || first_blocks.any(|block| block == b.growth.first_block) || is_remainder
}

/// One finding for the verdicts on one cause, the best first.
fn finding<'a>(observed: &Observations<'a>, mut verdicts: Vec<Verdict<'a>>) -> Option<Finding> {
    // The latest look says whether it is still growing.
    let latest = verdicts.iter().map(|verdict| verdict.sample.snapshot.time).max();
    let is_latest = |verdict: &&Verdict| Some(verdict.sample.snapshot.time) == latest;
    if verdicts.iter().filter(is_latest).all(|verdict| !verdict.is_leak() && has_levelled_off(verdict.blame.growth)) {
        verdicts.retain(|verdict| is_latest(&verdict));
    }
    let mut main = verdicts.remove(0);
    let (mut counted, mut others) = (vec![main.blame.growth.first_block], Vec::<Verdict>::new());
    verdicts.retain(|other| other.is_leak() == main.is_leak());
    for other in verdicts {
        let (statement, growth) = (other.blame.store.statement, other.blame.growth);
        let is_simultaneous = other.sample.snapshot.time == main.sample.snapshot.time;
        if statement != main.blame.store.statement {
            let is_new = others.iter().all(|known| known.blame.store.statement != statement);
            others.extend((is_new && other.blame.certainty >= Certainty::SomeStore).then_some(other));
        } else if is_simultaneous
            && growth.in_loop == main.blame.growth.in_loop
            && !counted.contains(&growth.first_block)
        {
            counted.push(growth.first_block);
            (main.bytes, main.rate) = (main.bytes + other.bytes, main.rate + other.rate);
        }
    }
    let (rule, mut explanation) = explain(observed, &main)?;
    let (blame, growth) = (&main.blame, main.blame.growth);
    let mut related = allocating_lines(&growth.allocated_at, growth.bytes);
    if main.is_leak() {
        for other in &others {
            let name = other.blame.name.as_deref().unwrap_or("this");
            let message = format!("`{name}` keeps the same memory, and must let go too");
            related.push(Related { place: other.blame.store.statement.site(), message });
            explain(observed, other).inspect(|(_, theirs)| join_fixes(&mut explanation.fixes, &theirs.fixes));
        }
    } else {
        let trimmed = main.limit.as_ref().and_then(|limit| limit.statement);
        related.extend(trimmed.map(|it| Related { place: it.site(), message: "The limit is kept here".to_owned() }));
    }
    if let Usage::After(statement) | Usage::Pending(statement) = main.usage {
        related.push(Related { place: statement.site(), message: "The tensors are used here".to_owned() });
    }
    for fix in &mut explanation.fixes {
        fix.state_savings(main.freed_by(fix.frees));
    }
    let finding = rule.finding(blame.store.statement.site(), growth.device, explanation);
    Some(Finding {
        severity: if main.has_limit_beyond_device() { Severity::Warning } else { finding.severity },
        stack: growth.stack.clone(),
        holder: blame.full_name(),
        bytes: Some(main.bytes),
        bytes_per_iteration: Some(main.rate),
        related,
        ..finding
    })
}

fn explain<'a>(observed: &Observations<'a>, verdict: &Verdict<'a>) -> Option<(&'static Rule, Explanation)> {
    RULES.iter().filter(|rule| Some(rule.kind) == verdict.reason.kind()).find_map(|rule| match rule.detect {
        Detect::Growth(explain) => {
            let explanation = observed.program.bounded(|| explain(observed, verdict));
            Some((rule, explanation.unwrap_or_else(|| Some(verdict.explain_without_source(observed)))?))
        }
        _ => None,
    })
}

/// Another holder keeps the same memory, so the first edit frees nothing without one of `theirs`.
fn join_fixes(own: &mut [Fix], theirs: &[Fix]) {
    let first = own.first_mut().filter(|first| first.safety != Safety::Advice && !first.disables_autograd);
    if let Some((first, also)) = first.zip(chosen(theirs, true))
        && also.edits.iter().all(|edit| !first.edits.contains(edit))
    {
        first.title += &format!("; also: {}", also.title);
        first.edits.extend_from_slice(&also.edits);
        first.safety = if also.safety == Safety::Safe { first.safety } else { Safety::Unsafe };
    }
}
