//! Reports as HTML that loads nothing. Maud escapes every value, so the user's text stays text.

mod findings;
mod source;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};
use vramlens_analysis::replay::Recording;
use vramlens_protocol::listing::COLUMNS;
use vramlens_protocol::report::Report;
use vramlens_protocol::view::{Target, View};
use vramlens_semantic::Module;

use self::source::Anchors;
use crate::annotated::{Listing, listings};
use crate::comparison::Section;
use crate::ending::{footnotes, headlines};
use crate::hover::{device_totals, host_totals};
use crate::json;
use crate::name::{self, place_label};
use crate::peak::{self, words};
use crate::places::Locator;
use crate::process::{Process, of_launch};
use crate::run_status::RunStatus;
use crate::simulation;
use crate::terminal::verdict;
use crate::text::labelled;
use crate::view::{self, ViewRequest};

const STYLE: &str = include_str!("style.css");
/// Shared among the processes' timelines, so that there is something to zoom into.
const POINTS: usize = 6_000;
const MIN_POINTS: usize = 500;
const MAX_HOLDERS: usize = 10;
const MAX_PEAK_ROWS: usize = 5;

/// The timeline's script and style.
#[derive(Default)]
pub struct Assets {
    pub script: String,
    pub style: String,
}

pub struct Contents<'a> {
    pub report: &'a Report,
    pub listings: &'a [Listing],
    /// Without any, there is neither timeline nor source.
    pub processes: &'a [Process<'a>],
    /// Of one cell's run, which gets no headings and no totals.
    pub span: Option<(u64, u64)>,
}

pub fn page(title: &str, contents: &Contents, assets: &Assets) -> String {
    document(title, body(contents, "line"), assets)
}

pub fn of_run(title: &str, report: &Report, processes: &[Process], assets: &Assets) -> String {
    page(title, &Contents { report, listings: &listings(processes), processes, span: None }, assets)
}

pub fn of_recording(title: &str, recording: &Recording, assets: &Assets) -> String {
    let processes = &of_launch(&recording.sessions, &recording.launch);
    let mut report = json::build(processes);
    RunStatus::of_recording(recording, processes).add_to(&mut report);
    of_run(title, &report, processes, assets)
}

/// For a cell's output. `name` tells its elements' ids from those of other outputs.
pub fn fragment(name: &str, contents: &Contents, assets: &Assets) -> String {
    let fragment = html! {
        style { (PreEscaped(STYLE)) (PreEscaped(&assets.style)) }
        .vramlens-report { (visible(body(contents, name))) }
        @if !assets.script.is_empty() { script { (PreEscaped(&assets.script)) } }
    };
    fragment.into_string()
}

pub fn comparison(title: &str, sections: &[Section]) -> String {
    let body = html! {
        @for section in sections {
            h2 { (section.title) }
            @if section.rows.len() > 1 { (table(&section.rows)) }
            @for sentence in &section.sentences { p { (sentence) } }
        }
    };
    document(title, body, &Assets::default())
}

fn document(title: &str, body: Markup, assets: &Assets) -> String {
    let (title, body) = (visible(html! { (title) }), visible(body));
    let style = STYLE.to_owned() + &assets.style;
    let [style_hash, script_hash] = [&style, &assets.script].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    let policy = format!("default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width";
                meta name="color-scheme" content="light dark";
                title { "vramlens: " (title) }
                style { (PreEscaped(style)) }
            }
            body.vramlens-report {
                h1 { span.muted { "vramlens " } (title) }
                (body)
                script { (PreEscaped(&assets.script)) }
            }
        }
    };
    page.into_string() + "\n"
}

/// HTML has no escapes for control characters, and they can drive a terminal that the page is printed in.
fn visible(markup: Markup) -> Markup {
    PreEscaped(markup.0.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}"))
}

fn body(&Contents { report, listings, processes, span }: &Contents, name: &str) -> Markup {
    let mut anchors = Anchors::new(name, listings, !processes.is_empty());
    let points = (POINTS / processes.len().max(1)).max(MIN_POINTS);
    let wanted = ViewRequest { span, range: None, points };
    let views: Vec<_> = processes.iter().map(|process| view_of(process, wanted, &mut anchors)).collect();
    let findings = findings::all(report, &mut anchors);
    let holders: Vec<_> = views.iter().filter(|_| span.is_none()).flat_map(holder_rows).collect();
    let heading = |text: &str| html! { @if span.is_none() { h2 { (text) } } };
    let headlines = headlines(report);
    html! {
        @if report.simulated { .headlines { p { (simulation::LABEL) } } }
        @if !headlines.is_empty() { .headlines.error { @for headline in &headlines { p { (headline) } } } }
        (heading("Findings"))
        (findings)
        @if report.findings.is_empty() && span.is_none() {
            p {
                @if !headlines.is_empty() { "None in the part that ran and was measured." }
                @else if processes.iter().any(|it| it.session.status.is_torch_snapshot) { "Leaks are not looked for in a snapshot." }
                @else { (verdict(report, processes).filter(|_| report.steps.is_some()).unwrap_or("Nothing was found.".to_owned())) }
            }
        }
        @if views.iter().any(|view| !view.peaks.is_empty()) {
            (heading("Peak"))
            div data-vramlens-peaks { @if span.is_none() { (peak_in_words(processes)) } }
        }
        @if views.iter().any(|view| !view.devices.is_empty()) {
            (heading("Timeline"))
            @for view in &views {
                div data-vramlens-view=(serde_json::to_string(view).unwrap_or_default()) {
                    p.muted { "The timeline is drawn where scripts may run, as in a trusted notebook." }
                }
            }
        }
        @if !processes.is_empty() { (heading("Source")) (source::all(&anchors)) }
        @if !holders.is_empty() {
            (heading("Largest holders at the last look"))
            @let columns = COLUMNS.map(str::to_owned);
            (table(&[vec![columns.to_vec()], holders].concat()))
        }
        @if !report.devices.is_empty() && span.is_none() {
            (heading("At the end"))
            @for device in &report.devices { p { (labelled(device, device_totals(device))) } }
            @for host in &report.hosts { p { (labelled(host, host_totals(host))) } }
        }
        @for note in footnotes(report) { p.muted { (note) } }
    }
}

fn view_of(process: &Process, wanted: ViewRequest, anchors: &mut Anchors) -> View {
    let mut locate = |module: &Module, line: Option<u32>| {
        let Some(name) = process.name(module.id) else { return (name::of_cell(None, &module.text), None) };
        let place = name.at(line.unwrap_or(1));
        let label = if line.is_some() { place_label(&place) } else { name.label() };
        (label, anchors.link(&place).map(|uri| Target { uri, line: place.line.saturating_sub(1) }))
    };
    let view =
        view::build(process.session, &process.findings, wanted, Locator { own: &mut locate, of_library: |_| None });
    // The page has the notes in full.
    View { label: process.label(), notes: Vec::new(), host: None, driver_problem: None, ..view }
}

/// It stands in for the icicle where scripts do not run.
fn peak_in_words(processes: &[Process]) -> Markup {
    html! {
        @for process in processes {
            @for split in words::notable(process.session) {
                @let (title, lines) = words::plain(&split, &peak::json::build(process, &split), MAX_PEAK_ROWS);
                pre.scrolls { (labelled(&process.tag(()), title)) @for line in lines { "\n  " (line) } }
            }
        }
    }
}

fn holder_rows(view: &View) -> impl Iterator<Item = Vec<String>> {
    view.holders.iter().flatten().take(MAX_HOLDERS).map(|holder| {
        let mut row = holder.row(|allocation| view.places[allocation.place].label.clone());
        view.label.iter().for_each(|label| row[1] = format!("{label}, {}", holder.device));
        row.to_vec()
    })
}

/// The first row is the heading.
fn table(rows: &[Vec<String>]) -> Markup {
    html! {
        .scrolls { table {
            thead { tr { @for cell in &rows[0] { th { (cell) } } } }
            tbody { @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } } }
        } }
    }
}
