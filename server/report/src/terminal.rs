//! The report for a terminal. It fits a screen, and has the findings last, where they do not scroll away.

use std::cmp::Reverse;

use unicode_width::UnicodeWidthStr;
use vramlens_analysis::thresholds::{MAX_CONTEXT_BYTES, MIN_ITERATIONS};
use vramlens_protocol::gap::Hidden;
use vramlens_protocol::report::{Device, Kind, Report, Tagged};
use vramlens_protocol::size::size;

use crate::annotated::{Hint, Listing};
use crate::coverage::kinds::PROCESS_FAILED;
use crate::ending::{footnotes, headlines};
use crate::hint::{NO_FIGURES, NOTABLE_ON_CPU};
use crate::hover::{device_totals, host_totals};
use crate::json::whose;
use crate::name::place_label;
use crate::peak::{self, words};
use crate::process::Process;
use crate::simulation;
use crate::text::{BOLD, DIM, annotated, colour, count, finding, labelled, painted, printable};

const MAX_LINES: usize = 10;
const LONGEST_CODE: usize = 44;
/// For each way to divide a peak.
const ROWS: usize = 3;
const FULL_ROWS: usize = 10;

/// With `is_full` it has every peak, and every line that has a figure, among its neighbours.
pub fn render(report: &Report, processes: &[Process], listings: &[Listing], is_full: bool) -> String {
    let label = report.simulated.then_some(simulation::LABEL);
    let opening = label.into_iter().chain(headlines(report)).map(str::to_owned).chain(verdict(report, processes));
    let mut blocks = vec![opening.map(|line| painted(BOLD, &line)).collect::<Vec<_>>().join("\n")];
    blocks.extend(peaks(processes, is_full));
    let shown: Vec<_> = listings.iter().filter(|it| !it.hints.is_empty() || it.unplaced.is_some()).collect();
    match (&shown[..], is_full) {
        ([], _) if processes.iter().any(|it| !it.session.status.is_torch_snapshot) => {
            blocks.push(NO_FIGURES.to_owned())
        }
        (_, true) => blocks.extend(shown.into_iter().map(annotated)),
        (_, false) => blocks.push(largest_lines(&shown)),
    }
    let has_gpu = processes.iter().any(|process| process.session.uses_gpu());
    let is_shown =
        |it: &&Tagged<Device>| is_full || !has_gpu || it.id != "cpu" || it.peak_bytes >= Some(NOTABLE_ON_CPU);
    let totals = report.devices.iter().filter(is_shown).map(|device| labelled(device, device_totals(device)));
    let hosts = report.hosts.iter().map(|host| labelled(host, host_totals(host)));
    blocks.push(printable(&totals.chain(hosts).chain(footnotes(report).cloned()).collect::<Vec<_>>().join("\n")));
    blocks.extend(report.findings.iter().map(|found| finding(found, whose(found, report))));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

/// It never says that there is no leak in what was not seen.
pub fn verdict(report: &Report, processes: &[Process]) -> Option<String> {
    let leaks = report.findings.iter().filter(|found| found.kind == Kind::Leak).count();
    let has_failed = report.findings.iter().any(|found| found.kind == Kind::Oom);
    let steps = report.steps.map(|steps| format!(" in {}", count(steps, "step")));
    let steps = steps.unwrap_or_default();
    let was_seen = |it: &Process| !it.session.status.is_torch_snapshot && it.session.status.torch.is_some();
    let hiding = |least| report.gaps.iter().filter(move |gap| gap.hides >= least && gap.at_most_bytes.is_none());
    Some(match leaks {
        _ if processes.is_empty() => return None,
        1 => format!("1 leak found{steps}."),
        2.. => format!("{leaks} leaks found{steps}."),
        0 if has_failed
            || hiding(Hidden::Findings).any(|gap| gap.id != PROCESS_FAILED.id)
            || !processes.iter().any(was_seen) =>
        {
            return None;
        }
        0 if report.steps.is_some_and(|steps| steps < MIN_ITERATIONS) => {
            format!("No leak found{steps}, but a leak needs {MIN_ITERATIONS} to show.")
        }
        0 if hiding(Hidden::Trends).next().is_some() => format!("No leak found{steps}, up to there."),
        0 => match report.devices.iter().filter_map(|device| device.outside_bytes).max() {
            Some(bytes) if bytes > MAX_CONTEXT_BYTES => format!(
                "No leak found{steps} among PyTorch's tensors. Leaks are not looked for in the ≈{} outside PyTorch.",
                size(bytes)
            ),
            _ => format!("No leak found{steps}."),
        },
    })
}

/// Otherwise only the fullest, or the first failure: ranks are much alike.
fn peaks(processes: &[Process], is_full: bool) -> Vec<String> {
    let all = processes.iter().flat_map(|it| words::notable(it.session).into_iter().map(move |split| (it, split)));
    let mut all: Vec<_> = all.collect();
    if !is_full {
        all.sort_by_key(|(_, split)| Reverse((split.request.is_some(), split.bytes)));
        all.truncate(1);
    }
    let blocks = all.iter().map(|(process, split)| {
        let peak = process.tag(peak::json::build(process, split));
        let (heading, lines) = words::plain(split, &peak, if is_full { FULL_ROWS } else { ROWS });
        let lines: String = lines.iter().map(|line| format!("\n  {}", printable(line))).collect();
        painted(BOLD, &labelled(&peak, heading)) + &lines
    });
    blocks.collect()
}

/// In the order of the source.
fn largest_lines(listings: &[&Listing]) -> String {
    let all =
        listings.iter().flat_map(|listing| listing.hints.iter().map(move |(&line, hints)| (*listing, line, hints)));
    let mut all: Vec<_> = all.enumerate().collect();
    let weight = |hints: &[Hint]| hints.iter().map(|hint| (hint.severity.is_some(), hint.bytes)).max();
    all.sort_by_key(|(_, (.., hints))| Reverse(weight(hints)));
    let left_out = all.split_off(all.len().min(MAX_LINES)).len();
    all.sort_by_key(|(order, _)| *order);
    let rows = all.into_iter().map(|(_, (Listing { name, text, .. }, line, hints))| {
        let code = text.lines().nth(line as usize - 1).unwrap_or_default().trim().replace('\t', " ");
        let cut = if code.chars().count() > LONGEST_CODE { "…" } else { "" };
        let code = code.chars().take(LONGEST_CODE - cut.chars().count()).collect::<String>() + cut;
        (printable(&place_label(&name.at(line))), printable(&code), hints)
    });
    let rows: Vec<_> = rows.collect();
    let widths =
        rows.iter().fold((0, 0), |most, (place, code, _)| (place.width().max(most.0), code.width().max(most.1)));
    let rows = rows.iter().map(|(place, code, hints)| {
        let hints: Vec<_> = hints.iter().map(|hint| painted(colour(hint.severity), &hint.label)).collect();
        let gaps = [widths.0 - place.width(), widths.1 - code.width()].map(|short| " ".repeat(short + 2));
        format!("  {}{}{code}{}{}", painted(DIM, place), gaps[0], gaps[1], hints.join("  ·  "))
    });
    // Beside exact figures, what is on no line is mostly the CUDA context, which the totals have.
    let without_lines = listings.iter().filter(|listing| listing.hints.is_empty());
    let unplaced =
        without_lines.filter_map(|it| Some(printable(&format!("  {}: {}", it.name.file, it.unplaced.as_ref()?))));
    let more = (left_out > 0).then(|| painted(DIM, &format!("  --full shows {left_out} more.")));
    let lines: Vec<_> = rows.chain(unplaced).chain(more).collect();
    if lines.is_empty() { String::new() } else { format!("{}\n{}", painted(BOLD, "Largest lines"), lines.join("\n")) }
}
