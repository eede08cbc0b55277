//! Gathers the facts about one holder, loop by loop, and has them judged.

use std::collections::BTreeSet;

use vramlens_protocol::heap::{Growth, LoopKind};
use vramlens_protocol::place::Device;
use vramlens_session::growth_log::HolderSample;

use super::blame::blame;
use super::criteria::decide;
use super::gradient::{gradient, is_recurrence};
use super::limits::limit;
use super::reason::{Basis, Reason};
use super::trend::{forecast, lifetime, trend};
use super::usage::{Usage, moves_to_host, usage};
use super::verdict::{KeptKind, Verdict, kept_kind};
use crate::observations::Observations;
use crate::thresholds::{MIN_GROWTH_BYTES, MIN_ITERATIONS, MIN_RERUNS};

/// An inner loop's growth may be innocent, and that of a loop around it, or of re-runs, a leak.
pub fn judge<'a>(observed: &Observations<'a>, sample: &'a HolderSample) -> Option<Verdict<'a>> {
    let depths: BTreeSet<_> = sample.holder().growth.iter().map(|growth| growth.in_loop.depth).collect();
    let mut best = None::<Verdict>;
    // So may one loop's, as it loads a data set into the holder, and that of a later loop a leak.
    let in_turn = |depth| {
        let mut judged = Vec::new();
        std::iter::from_fn(move || {
            judge_at(observed, sample, depth, &judged).inspect(|it| judged.push(it.blame.growth))
        })
    };
    for verdict in depths.into_iter().rev().map(Some).chain([None]).flat_map(in_turn) {
        tracing::debug!(holder = %sample.holder().retainer, verdict.bytes, ?verdict.reason, "judged a growing holder");
        if verdict.is_leak() {
            return Some(verdict);
        }
        if best.as_ref().is_none_or(|best| best.reason.kind().is_none() && verdict.reason.kind().is_some()) {
            best = Some(verdict);
        }
    }
    best
}

/// Looks at the loops down to a depth, or with none at the re-runs of cells, that ran apart from those `judged`.
fn judge_at<'a>(
    observed: &Observations<'a>,
    sample: &'a HolderSample,
    depth: Option<u32>,
    judged: &[&Growth],
) -> Option<Verdict<'a>> {
    let (holder, over_reruns) = (sample.holder(), depth.is_none());
    let counts = |growth: &&Growth| {
        let loop_kind = growth.in_loop.loop_kind;
        (loop_kind == LoopKind::Cell) == over_reruns
            && (loop_kind == LoopKind::Body && !growth.is_concatenated || growth.iterations > growth.loop_runs + 1)
            && depth.is_none_or(|depth| growth.in_loop.depth <= depth)
            && judged.iter().all(|other| growth.is_apart_from(other))
            && growth.bytes >= MIN_GROWTH_BYTES
            // The latest iteration may be large, and the others have left only crumbs.
            && growth.per_iteration.total().saturating_mul(growth.iterations) >= MIN_GROWTH_BYTES / 2
    };
    let growths: Vec<_> = holder.growth.iter().filter(counts).collect();
    let fewest = if over_reruns { MIN_RERUNS } else { MIN_ITERATIONS };
    let long: Vec<_> = growths.iter().copied().filter(|growth| growth.iterations >= fewest).collect();
    let blame = blame(observed, holder, Some(&long).filter(|long| !long.is_empty())?)?;
    let (growth, cause) = (blame.growth, kept_kind(&blame.growth.per_iteration));
    let (gradient, gradient_basis) = gradient(observed, sample, &blame);
    let rate = (u128::from(growth.per_iteration.total()) * u128::from(growth.iterations)
        / u128::from(growth.span().max(1))) as u64;
    let has_completed = observed.has_completed(sample);
    let mut verdict = Verdict {
        sample,
        cause,
        gradient,
        gradient_basis,
        limit: limit(observed, &blame),
        trend: trend(&observed.evidence.growths, &blame),
        lifetime: lifetime(observed, sample, &blame, &growths),
        usage: if cause == KeptKind::Tensors { usage(observed, sample, &blame) } else { Usage::Unread },
        is_recurrence: observed.program.bounded(|| is_recurrence(observed, &blame)) == Some(true),
        on_host: match observed.is_tracked(growth.device) {
            true => (growth.device == Device::Cpu && moves_to_host(&blame)).then_some(Basis::Inferred),
            false => Some(Basis::Observed),
        },
        has_all_source: !observed.is_kernel || observed.has_ended && has_completed,
        is_final: has_completed && (!observed.is_kernel || observed.has_ended),
        forecast: forecast(observed.program, &blame, rate).filter(|_| !has_completed),
        capacity: (observed.capacity)(growth.device),
        reason: Reason::TooSmall,
        bytes: growth.bytes,
        rate,
        blame,
    };
    verdict.reason = decide(&verdict);
    Some(verdict)
}
