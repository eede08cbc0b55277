//! Findings, annotated source and tables for a terminal. Their colours are stripped where unwanted.

use std::collections::BTreeSet;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;
use vramlens_protocol::report::{Finding, Fix, Safety, Severity, Tagged};

use crate::annotated::Listing;
use crate::name::place_label;
use crate::process::label;

/// Lines shown around each that has a figure.
const CONTEXT: u32 = 2;
const WIDEST_COLUMN: usize = 72;
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

/// The user's text must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\n' { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// Such as `3 steps`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn painted(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

pub fn colour(severity: Option<Severity>) -> Style {
    match severity {
        Some(Severity::Error) => AnsiColor::Red.on_default().bold(),
        Some(Severity::Warning) => AnsiColor::Yellow.on_default().bold(),
        Some(Severity::Information) => AnsiColor::Blue.on_default().bold(),
        None => AnsiColor::Cyan.on_default(),
    }
}

pub fn labelled<T>(tagged: &Tagged<T>, text: String) -> String {
    label(tagged).map_or(text.clone(), |label| format!("{label}, {text}"))
}

pub fn finding(finding: &Finding, whose: Option<String>) -> String {
    let Finding { severity, kind, rule, message, .. } = finding;
    let mut text = format!(
        "{}: {} {}{}\n  {}",
        painted(BOLD, &place_label(&finding.place)),
        painted(colour(Some(*severity)), &format!("{severity}: {kind}")),
        painted(DIM, &format!("[{rule}]")),
        whose.map(|whose| painted(BOLD, &format!(" on {whose}"))).unwrap_or_default(),
        printable(&message.replace('\n', "\n  ")),
    );
    for related in &finding.related {
        text += &printable(&format!("\n  {}: {}", place_label(&related.place), related.message));
    }
    for (label, fix) in labelled_fixes(&finding.fixes) {
        text += &format!("\n  {}: {}", painted(AnsiColor::Green.on_default(), label), printable(&fix.title));
    }
    text
}

/// Any one of them is enough.
pub fn labelled_fixes(fixes: &[Fix]) -> impl Iterator<Item = (&'static str, &Fix)> {
    fixes.iter().enumerate().map(|(index, fix)| match (index, fix.safety) {
        (0, Safety::Safe) => ("Fix (safe)", fix),
        (0, Safety::Unsafe) => ("Fix (unsafe)", fix),
        (0, Safety::Advice) => ("Advice", fix),
        (_, Safety::Safe) => ("Or (safe)", fix),
        (_, Safety::Unsafe) => ("Or (unsafe)", fix),
        (_, Safety::Advice) => ("Or (advice)", fix),
    })
}

pub fn annotated(listing: &Listing) -> String {
    let tidy = |code: &str| printable(&code.trim_end().replace('\t', "    "));
    let stretches = listing.stretches(CONTEXT, &BTreeSet::new());
    let hinted = stretches.iter().flatten().filter(|(line, _)| listing.hints.contains_key(line));
    let column = hinted.map(|(_, code)| tidy(code).width()).filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0);
    let row = |&(line, code): &(u32, &str)| {
        let (code, hints) = (tidy(code), listing.hints.get(&line).into_iter().flatten());
        let hints: Vec<_> = hints.map(|hint| painted(colour(hint.severity), &hint.label)).collect();
        let gap = " ".repeat(column.saturating_sub(code.width()) + 3);
        format!("\n{} {code}{gap}{}", painted(DIM, &format!("{line:4} │")), hints.join("  ·  ")).trim_end().to_owned()
    };
    let rows: Vec<String> = stretches.iter().map(|stretch| stretch.iter().map(row).collect()).collect();
    let unplaced = listing.unplaced.as_ref().map(|hint| format!("  ({hint})")).unwrap_or_default();
    format!("{}{unplaced}{}", painted(BOLD, &listing.name.label()), rows.join("\n     ⋮"))
}

/// The first row is the heading.
pub fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let lines = rows.iter().enumerate().map(|(index, row)| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width() + 2));
        painted(if index == 0 { BOLD } else { Style::new() }, cells.collect::<String>().trim_end())
    });
    lines.collect::<Vec<_>>().join("\n")
}

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
