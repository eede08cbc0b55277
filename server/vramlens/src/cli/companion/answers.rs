//! What a companion can be asked, and its answers.

use std::collections::HashMap;
use std::env;

use anstream::adapter::strip_str;
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use vramlens_analysis::diagnosis::Diagnosed;
use vramlens_analysis::finding::Finding;
use vramlens_protocol::host::now;
use vramlens_protocol::probe::{Origin, Window};
use vramlens_protocol::recording::Launch;
use vramlens_protocol::report::{Kind, Report};
use vramlens_report::annotated::{Listing, listings};
use vramlens_report::html::{self, Assets, Contents};
use vramlens_report::name::{self, Name};
use vramlens_report::process::Process;
use vramlens_report::run_status::RunStatus;
use vramlens_report::{json, terminal};

use crate::collect::sessions::Sessions;
use crate::files::settings::Settings;
use crate::installation;

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub enum Question {
    /// Answered once the probe is connected.
    Ready,
    /// What was found since the start of the cell that was running at `after`, and if `annotated` its source and plot.
    Cell {
        annotated: bool,
    },
    Report,
    /// The JSON report, of all so far or of one `vramlens.measure()` block.
    Json {
        window: Option<Window>,
    },
    Entries,
}

/// `numbers` has IPython's number for each cell's text.
pub fn answer(
    question: Question,
    after: u64,
    all: &Sessions,
    session: &Diagnosed,
    numbers: &HashMap<String, u64>,
) -> Result<Value> {
    match question {
        Question::Ready => Ok(json!({})),
        Question::Entries => {
            let entry = all.change(session.id, |slot| slot.journal.as_mut()?.take_relayed(&slot.state)).flatten();
            Ok(json!({"text": serde_json::to_string(&entry)? + "\n"}))
        }
        Question::Report => {
            let processes = [process(session, numbers)?];
            let mut listings = listings(&processes);
            // `In[9]` before `In[10]`.
            listings.sort_by_key(|listing| listing.name.file.len());
            output(&json::build(&processes), &listings, &processes, None)
        }
        Question::Json { window } => json_report(session, window, numbers),
        Question::Cell { annotated } => cell(process(session, numbers)?, after, annotated),
    }
}

/// Cells are named as IPython names them.
fn process<'a>(session: &'a Diagnosed, numbers: &HashMap<String, u64>) -> Result<Process<'a>> {
    let here = env::current_dir()?;
    let (directory, ignore) = (Some(here.display().to_string()), Settings::of_folder(&here)?.ignore);
    let mut process = Process::new(session, &Launch { directory, ignore, ..Launch::default() });
    for cell in session.program().modules.into_iter().filter(|module| matches!(module.origin, Origin::Cell(_))) {
        let prompt = cell.prompt.or(numbers.get(cell.text.trim()).copied());
        process.names.insert(cell.id, Name::in_kernel(name::of_cell(prompt, &cell.text)));
    }
    Ok(process)
}

fn json_report(session: &Diagnosed, window: Option<Window>, numbers: &HashMap<String, u64>) -> Result<Value> {
    let began = window.as_ref().map_or(0, |window| window.began);
    let within = window.map(|window| Diagnosed { session: session.within(window).into(), ..session.clone() });
    let sessions = [within.unwrap_or_else(|| session.clone())];
    let mut process = process(&sessions[0], numbers)?;
    let has_run =
        |found: &Finding| found.kind != Kind::Oom && sessions[0].lines.keys().any(|(site, _)| *site == found.place);
    process.findings.retain(|found| session.first_seen(found) >= began || has_run(found));
    let processes = [process];
    let mut report = json::build(&processes);
    RunStatus::of(&sessions, &processes, &Launch::default(), None).add_to(&mut report);
    report.simulated = std::env::var_os("VRAMLENS_SIM_PLAN").is_some();
    Ok(serde_json::to_value(report)?)
}

fn cell(mut process: Process, after: u64, annotated: bool) -> Result<Value> {
    let session = process.session;
    let runs = &session.history.runs;
    let Some(last) = runs.back() else { return Ok(json!({})) };
    let run = runs.iter().rfind(|run| run.from <= after).unwrap_or(last);
    process.findings.retain(|found| session.first_seen(found) >= run.from);
    if process.findings.is_empty() && !annotated {
        return Ok(json!({}));
    }
    let (processes, span) = ([process], Some((run.from, last.to)));
    let mut report = json::build(&processes);
    if !annotated {
        (report.devices, report.hosts, report.notes) = Default::default();
        return output(&report, &listings(&processes), &[], span);
    }
    let own = processes[0].name(run.source);
    let is_shown = |it: &Listing| {
        Some(&it.name) == own.as_ref() || report.findings.iter().any(|found| found.place.file == it.name.file)
    };
    output(&report, &listings(&processes).into_iter().filter(is_shown).collect::<Vec<_>>(), &processes, span)
}

fn output(report: &Report, listings: &[Listing], processes: &[Process], span: Option<(u64, u64)>) -> Result<Value> {
    let (assets, annotated) =
        if processes.is_empty() { (Assets::default(), &[][..]) } else { (installation::view_assets()?, listings) };
    let whole = if span.is_none() { processes } else { &[] };
    let html = html::fragment(&format!("vramlens-{}", now()), &Contents { report, listings, processes, span }, &assets);
    Ok(
        json!({"html": html, "text": strip_str(terminal::render(report, whole, annotated, true).trim_end()).to_string()}),
    )
}
