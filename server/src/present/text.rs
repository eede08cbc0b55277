//! The report for a terminal: findings, annotated source, then devices.

use std::collections::BTreeMap;

use unicode_width::UnicodeWidthStr;
use vramlens_protocol::probe::Site;
use vramlens_protocol::report::{Finding, Place, Report, Safety};

use super::hint::{DEFAULT_MINIMUM, Style};
use super::hover::device_totals;
use super::report::Namer;
use crate::measure::Session;

/// Lines shown around each that has a figure.
const CONTEXT: u32 = 2;
const WIDEST_COLUMN: usize = 72;

pub fn render(session: &Session, report: &Report, name: Namer) -> String {
    let mut blocks: Vec<String> = report.findings.iter().map(finding).collect();
    let (summary, style) = (session.summary(), Style::new(session, DEFAULT_MINIMUM));
    let mut named: Vec<_> =
        session.program().0.into_iter().filter_map(|module| Some((name(module.id)?, module))).collect();
    named.sort_by(|a, b| a.0.cmp(&b.0));
    for ((file, cell), module) in named {
        let hint = |line| {
            let site = Site { source: module.id, line };
            Some((line, style.hint(summary.at(site), session.finding_at(site))?))
        };
        let hints: BTreeMap<_, _> = (1..=module.text.lines().count() as u32).filter_map(hint).collect();
        let unplaced = summary.unplaced.get(&module.id).and_then(|figures| style.unplaced_hint(figures));
        if !hints.is_empty() || unplaced.is_some() {
            let unplaced = unplaced.map(|hint| format!("  ({hint})")).unwrap_or_default();
            blocks.push(format!("{}{unplaced}{}", source_name(&file, cell), annotated(&module.text, &hints)));
        }
    }
    if blocks.is_empty() {
        blocks.push("No line took or freed 1 MiB or more.".to_owned());
    }
    let totals: Vec<_> = report.devices.iter().map(device_totals).chain(report.notes.iter().cloned()).collect();
    blocks.extend(Some(totals.join("\n")).filter(|totals| !totals.is_empty()));
    // The user's text must not drive the terminal.
    let printable = |c: char| if c.is_control() && c != '\n' { char::REPLACEMENT_CHARACTER } else { c };
    blocks.join("\n\n").chars().map(printable).chain(['\n']).collect()
}

fn source_name(file: &str, cell: Option<u32>) -> String {
    cell.map_or(file.to_owned(), |cell| format!("{file}, cell {cell}"))
}

fn place(place: &Place) -> String {
    match place.cell {
        Some(_) => format!("{}, line {}", source_name(&place.file, place.cell), place.line),
        None => format!("{}:{}", place.file, place.line),
    }
}

pub fn finding(finding: &Finding) -> String {
    let Finding { severity, kind, rule, message, .. } = finding;
    let message = message.replace('\n', "\n  ");
    let mut text = format!("{}: {severity}: {kind} [{rule}]\n  {message}", place(&finding.place));
    for related in &finding.related {
        text += &format!("\n  {}: {}", place(&related.place), related.message);
    }
    for fix in &finding.fixes {
        text += &format!("\n  {}: {}", if fix.safety == Safety::Advice { "Advice" } else { "Fix" }, fix.title);
    }
    text
}

fn annotated(source: &str, hints: &BTreeMap<u32, String>) -> String {
    let is_shown = |line: u32| hints.range(line.saturating_sub(CONTEXT)..=line + CONTEXT).next().is_some();
    let shown: Vec<_> = (1..)
        .zip(source.lines())
        .filter(|(line, _)| is_shown(*line))
        .map(|(line, code)| (line, code.trim_end().replace('\t', "    ")))
        .collect();
    let column = shown
        .iter()
        .filter(|(line, _)| hints.contains_key(line))
        .map(|(_, code)| code.width())
        .filter(|width| *width <= WIDEST_COLUMN)
        .max()
        .unwrap_or(0);
    let (mut text, mut previous) = (String::new(), None);
    for (line, code) in shown {
        if previous.replace(line).is_some_and(|previous| previous + 1 < line) {
            text += "\n     ⋮";
        }
        let gap = " ".repeat(column.saturating_sub(code.width()) + 3);
        text += format!("\n{line:4} │ {code}{gap}{}", hints.get(&line).map_or("", String::as_str)).trim_end();
    }
    text
}
