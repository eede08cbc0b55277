//! Finds short-lived peaks that neither a model nor an optimizer explains.

use std::cmp::Reverse;

use vramlens_protocol::peaks::{Crest, Temporaries};
use vramlens_protocol::probe::{LineFigures, Site};
use vramlens_protocol::report::{Kind, Related};

use super::Case;
use super::wording::{amount, listed, measured};
use crate::finding::Finding;
use crate::fixes::advice;
use crate::present::size::size;

const FEWEST_BYTES: u64 = 16 << 20;
const MOST_PARTS: usize = 4;

pub fn findings(case: &Case, earlier: &[Finding]) -> Vec<Finding> {
    let crests = || case.lines.values().filter_map(|line| Some((line, line.crest.as_deref()?)));
    let has_inner = |line: &LineFigures, crest: &Crest| {
        crests().any(|(_, inner)| inner.callers.contains(&line.site) && inner.bytes() * 5 >= crest.bytes() * 4)
    };
    // Growth that a function lets go of, or a large batch, looks the same from outside.
    let is_explained = |line: &LineFigures, crest: &Crest| {
        let made_it = |site: Site| {
            site == line.site
                || crest.temporaries.iter().any(|part| part.site == site && part.bytes * 2 > crest.bytes())
        };
        let mut known = earlier.iter().filter(|finding| finding.kind != Kind::Pinned);
        known.any(|finding| {
            made_it(finding.place) || !is_in_hook(crest) && finding.related.iter().any(|it| made_it(it.place))
        })
    };
    let spikes = crests()
        .filter(|(line, crest)| is_spike(case, line, crest) && !has_inner(line, crest) && !is_explained(line, crest));
    let mut spikes: Vec<_> = spikes.collect();
    spikes.sort_by_key(|(_, crest)| (Reverse(crest.callers.len()), Reverse(crest.bytes())));
    let mut kept = Vec::<(&LineFigures, &Crest)>::new();
    for (line, crest) in spikes {
        if kept.iter().all(|(_, inner)| !inner.callers.contains(&line.site)) {
            kept.push((line, crest));
        }
    }
    kept.into_iter().map(|(line, crest)| finding(case, line, crest)).collect()
}

fn place(case: &Case, site: Site) -> String {
    let function = case.program.statement(site).and_then(|statement| statement.scope().field("name"));
    function.map_or(format!("line {}", site.line), |name| format!("`{}` (line {})", name.text(), site.line))
}

fn is_in_hook(crest: &Crest) -> bool {
    crest.temporaries.iter().filter(|part| part.in_hook).map(|part| part.bytes).sum::<u64>() * 2 > crest.bytes()
}

fn is_spike(case: &Case, line: &LineFigures, crest: &Crest) -> bool {
    let (bytes, totals) = (crest.bytes(), case.totals.iter().find(|totals| totals.device == line.device));
    let rest = crest.level.saturating_sub(bytes);
    // What the statement around a hook keeps, such as gradients, says nothing about the hook.
    let stands_out =
        if is_in_hook(crest) { bytes * 4 >= rest } else { bytes * 2 >= rest && bytes >= line.allocated * 2 };
    case.matters(line.device)
        && bytes >= FEWEST_BYTES
        && stands_out
        && totals.is_some_and(|totals| crest.level * 2 >= totals.peak)
}

fn finding(case: &Case, line: &LineFigures, crest: &Crest) -> Finding {
    let mut parts: Vec<_> = crest.temporaries.iter().collect();
    parts.sort_by_key(|part| Reverse(part.bytes));
    let tensors = |part: &Temporaries| match part.blocks {
        1 => format!("one tensor of {}", size(part.bytes)),
        count => format!("{count} tensors of {} in all", size(part.bytes)),
    };
    let made = |part: &&Temporaries| match &part.maker {
        Some(maker) => format!("{} from {maker}", tensors(part)),
        None if part.site == line.site => format!("{} from this line", tensors(part)),
        None => format!("{} from {}", tensors(part), place(case, part.site)),
    };
    let rest = (parts.len() > MOST_PARTS).then(|| "smaller ones".to_owned());
    let message = format!(
        "For a moment {} {}, which takes the total from {} to {}. Nothing leaks. The temporaries are {}.",
        if is_in_hook(crest) { "a hook that runs during this line needs" } else { "this line needs" },
        amount(crest.bytes(), line.device),
        size(crest.level.saturating_sub(crest.bytes())),
        size(crest.level),
        listed(parts.iter().take(MOST_PARTS).map(made).chain(rest)),
    );
    let elsewhere = parts.iter().filter(|part| part.site != line.site);
    Finding {
        bytes: Some(crest.bytes()),
        related: elsewhere
            .map(|part| Related { place: part.site, message: format!("Made {}", tensors(part)) })
            .collect(),
        fixes: advice::spike(case.program, is_in_hook(crest)),
        ..measured(
            Kind::Spike,
            if is_in_hook(crest) { "spike-in-hook" } else { "spike" },
            line.site,
            line.device,
            message,
        )
    }
}
