//! Says where growth that has a limit will stop.

use vramlens_protocol::report::{Kind, Related};

use super::growth::{Verdict, has_levelled_off};
use super::limits::PER_PARAMETER;
use super::wording::{allocating_lines, measured};
use super::{Case, remedies};
use crate::finding::Finding;
use crate::present::size::size;

/// The size at which the holder levels off, if its limit is a known number of entries.
pub fn level(verdict: &Verdict) -> Option<u64> {
    let (_, most) = verdict.limit.as_ref()?.setting.as_ref()?;
    let entries = verdict.blame.holder.entries.filter(|_| !verdict.blame.growth.swells)?;
    Some(
        (u128::from(verdict.bytes) * u128::from(*most.max(&entries)) / u128::from(entries.max(1)))
            .try_into()
            .unwrap_or(u64::MAX),
    )
}

pub fn finding(case: &Case, verdict: &Verdict) -> Finding {
    let (blame, growth) = (&verdict.blame, verdict.blame.growth);
    let limit = verdict.limit.as_ref();
    let unit = if growth.swells { "" } else { " entries" };
    let cap = match limit.and_then(|limit| limit.setting.as_ref()) {
        Some((name, most)) if name.is_empty() => format!("the code cuts it to {most}{unit}"),
        Some((name, most)) if name == PER_PARAMETER => format!("it has one entry for each of {most} parameters"),
        Some((name, most)) => format!("`{name}` limits it to {most}{unit}"),
        None if limit.is_some() => "the code limits its length".to_owned(),
        None => format!("the {} iterations since have added nothing", growth.later_iterations),
    };
    let end = match level(verdict) {
        _ if has_levelled_off(growth) => "It has levelled off there".to_owned(),
        Some(level) if level > verdict.bytes => format!("It will level off at about {}", size(level)),
        Some(level) => format!("It has levelled off at {}", size(level)),
        None => "It will level off".to_owned(),
    };
    let message = format!(
        "This is not a leak. `{}` grows by {} with each iteration, to {}. {end}, because {cap}.",
        blame.name.as_deref().unwrap_or("It"),
        size(verdict.rate),
        verdict.so_far(),
    );
    let mut related = allocating_lines(&growth.allocated_at, growth.bytes);
    let trimmed = limit.and_then(|limit| limit.statement);
    related.extend(trimmed.map(|it| Related { place: it.site(), message: "The limit is kept here".to_owned() }));
    Finding {
        holder: blame.name.clone(),
        bytes: Some(verdict.bytes),
        bytes_per_iteration: Some(verdict.rate),
        related,
        fixes: remedies::of_bounded(case, verdict),
        ..measured(Kind::Bounded, "bounded-growth", blame.store.statement.site(), growth.device, message)
    }
}
