//! What a holder's size has done over time, and whether it outlives the loops around it.

use vramlens_protocol::heap::Growth;
use vramlens_semantic::stores::{Piece, StoreKind, holder_of};
use vramlens_semantic::{NodeKind, Program, Syntax};
use vramlens_session::growth_log::{GrowthLog, HolderSample, Mark};
use vramlens_session::series::Series;

use super::blame::{Blame, Certainty};
use super::reason::Basis;
use crate::observations::Observations;
use crate::thresholds::{MIN_ITERATIONS, MIN_RECORDS, MIN_SUSTAINED_RATE, is_share};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trend {
    Rising,
    /// It lets go of old entries, but gains more.
    DrainedTooSlowly,
    LevelledOff,
    /// It lets go of old entries while its loop goes on.
    Emptied,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifetime {
    Outlives(Basis),
    /// It was let go of while a loop around its own went on.
    Renewed,
    /// It has grown in one run of an inner loop only.
    Unknown,
}

pub fn has_levelled_off(growth: &Growth) -> bool {
    growth.in_loop.depth == 0 && growth.later_iterations >= growth.plateau_iterations()
}

/// Whether the holder was seen to let go of memory while that loop went on.
pub fn was_emptied(growths: &GrowthLog, blame: &Blame, growth: &Growth) -> bool {
    let has = |mark| growths.has(blame.holder, growth, mark);
    // A statement that joins to a tensor frees the old block, and keeps what was in it.
    let joins = growth.is_concatenated && blame.store.kind == StoreKind::Carries;
    has(Mark::Emptied) && !joins || has(Mark::Shrank) && growth.is_concatenated
}

pub fn trend(growths: &GrowthLog, blame: &Blame) -> Trend {
    let (holder, growth) = (blame.holder, blame.growth);
    if has_levelled_off(growth) {
        Trend::LevelledOff
    } else if !was_emptied(growths, blame, growth) {
        Trend::Rising
    } else if !growth.is_concatenated && growths.series(holder, growth).is_some_and(still_lengthens) {
        Trend::DrainedTooSlowly
    } else {
        Trend::Emptied
    }
}

fn still_lengthens(&Series { records, earlier, latest, .. }: &Series) -> bool {
    let (gained, passed) = (latest.kept.saturating_sub(earlier.kept), latest.passed.saturating_sub(earlier.passed));
    records >= MIN_RECORDS
        && is_share(gained.saturating_mul(latest.passed), MIN_SUSTAINED_RATE, latest.kept.saturating_mul(passed))
}

/// `growths` are the holder's, in all loops.
pub fn lifetime<'a>(
    observed: &Observations<'a>,
    sample: &HolderSample,
    blame: &Blame<'a>,
    growths: &[&Growth],
) -> Lifetime {
    let has = |growth: &Growth, mark| observed.evidence.growths.has(blame.holder, growth, mark);
    // Two epochs are too few to be growth of their own.
    let spans_all = |growth: &Growth| {
        growth.in_loop.depth == 0
            || growth.in_loop.depth == 1 && growth.loop_runs == 2 && growth.iterations >= 2 * MIN_ITERATIONS
    };
    let is_kept =
        |growth: &Growth| !was_emptied(&observed.evidence.growths, blame, growth) && !has(growth, Mark::Renewed);
    let growth = blame.growth;
    // The loops around it have had just the one iteration.
    let was_last = growth.later_outer_iterations == 0 && growth.last_block > 0 && observed.has_completed(sample);
    if growths.iter().any(|growth| spans_all(growth) && is_kept(growth)) {
        Lifetime::Outlives(Basis::Observed)
    } else if has(growth, Mark::Renewed) {
        Lifetime::Renewed
    } else if was_last && !blame.holder.has_graph && !growth.in_loop.is_concurrent {
        Lifetime::Outlives(Basis::Observed)
    } else if growth.later_outer_iterations == 0
        && observed.program.bounded(|| is_left_alone(observed, blame)) == Some(true)
    {
        Lifetime::Outlives(Basis::Inferred)
    } else {
        Lifetime::Unknown
    }
}

/// Whether the holder is a variable that the running loops do nothing with, but add to it.
fn is_left_alone<'a>(observed: &Observations<'a>, blame: &Blame<'a>) -> bool {
    let (program, statement) = (observed.program, blame.store.statement);
    let loops = statement.ancestors().take_while(|around| !around.is_function()).filter(|around| around.is_loop());
    let is_harmless = |mention: Syntax<'a>| {
        let is_outside = mention.scope() == statement.scope()
            && statement.outermost_loop().is_some_and(|outermost| !outermost.contains(mention));
        is_outside
            || statement.contains(mention)
            || program.is_ruled_out(mention)
            || mention.passed_to().and_then(Syntax::called_name) == Some("len")
    };
    blame.certainty > Certainty::Call
        && matches!(blame.store.target.0[..], [Piece::Variable(_)])
        && blame.holder.retainer.path.len() == 1
        && loops.count() as u32 > blame.growth.in_loop.depth
        && holder_of(&blame.store).is_some_and(|holder| program.occurrences(holder).all(is_harmless))
}

/// The size that the holder will have when its loop ends, where that counts up to a known number.
pub fn forecast<'a>(program: &Program<'a>, blame: &Blame<'a>, rate: u64) -> Option<u64> {
    let unwrap = |items: &Syntax<'a>| {
        let wraps = matches!(items.called_name(), Some("tqdm" | "enumerate"));
        items.arguments().first().filter(|_| wraps).map(|inner| program.resolved(*inner))
    };
    let items = std::iter::successors(Some(program.resolved(blame.body.right()?)), unwrap).take(4).last()?;
    let number = |expression| program.integer(expression, &|name| blame.measured(name));
    let count = match (items.called_name()?, &items.arguments()[..]) {
        ("range" | "trange", &[end]) => number(end)?,
        ("range" | "trange", &[start, end]) => number(end)?.checked_sub(number(start)?)?,
        ("range" | "trange", &[start, end, step]) => {
            number(end)?.checked_sub(number(start)?)?.checked_div(number(step)?)?
        }
        _ => return None,
    };
    let may_leave = |it: &Syntax| matches!(it.kind(), NodeKind::BreakStatement | NodeKind::ReturnStatement);
    let is_whole = blame.growth.loop_runs == 1 && !blame.body.own_statements().iter().any(may_leave);
    is_whole.then(|| rate.saturating_mul(count))
}
