//! `vramlens companion`: the server for a kernel or test run that has no editor. `_companion.py` is its only caller.
//!
//! It follows one process, and answers each line of JSON on standard input with one on standard output.

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs, thread};

use anstream::adapter::strip_str;
use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use vramlens_protocol::host::{self, now};
use vramlens_protocol::probe::Origin;
use vramlens_protocol::recording::Launch;
use vramlens_protocol::report::{Kind, Report};

use super::gates::{limited_devices, parse_size};
use super::python;
use crate::measure::{Hub, Session, lock};
use crate::present::html::{self, Assets, Contents};
use crate::present::listing::{Listing, listings};
use crate::present::process::Process;
use crate::present::size::size;
use crate::present::{report, text};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Options {
    pid: u32,
    /// Keep what the `entries` question needs
    #[arg(long)]
    journal: bool,
}

#[derive(Deserialize)]
struct Request {
    /// The answer waits for the probe's figures of this time, and with `at_rest` for the end of that run.
    after: u64,
    at_rest: bool,
    /// The cells that have been typed since the last request, with their numbers.
    #[serde(default)]
    typed: Vec<(u64, String)>,
    #[serde(flatten)]
    question: Question,
}

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
enum Question {
    /// Answered once the probe is connected.
    Ready,
    /// What was found during the latest cell, and if `annotated` its source and plot.
    Cell {
        annotated: bool,
    },
    Report,
    Entries,
    /// Why a test fails. `floor` is what each device held as it began.
    Verdict {
        no_leak: bool,
        max_peak: Option<String>,
        floor: HashMap<String, u64>,
    },
}

pub fn run(options: Options) -> Result<ExitCode> {
    let sockets = fs::read_dir(host::socket_directory()?)?.flatten().map(|entry| entry.path());
    let mut streams =
        sockets.filter(|path| host::socket_pid(path) == Some(options.pid)).flat_map(|it| host::connect(&it));
    let stream = streams.next().context("the probe is not listening")?;
    let hub = Hub::for_command(options.journal);
    let follower = hub.clone();
    thread::spawn(move || {
        // Forked workers may keep standard input open long after the process has gone.
        let outcome = follower.follow(&stream).map_err(|error| eprintln!("vramlens: {error:#}"));
        std::process::exit(outcome.map_or(2, |()| 0));
    });
    let mut numbers = HashMap::new();
    for line in io::stdin().lines() {
        let Request { after, at_rest, typed, question } = serde_json::from_str(&line?)?;
        numbers.extend(typed.into_iter().map(|(number, text)| (text.trim().to_owned(), number)));
        let is_current = |it: &Session| it.history.heard_until >= after && !(at_rest && it.status.running);
        while !lock(&hub.sessions).first().is_some_and(|it| is_current(it) || it.status.failure.is_some()) {
            thread::sleep(Duration::from_millis(1));
        }
        let answer = answer(question, &mut lock(&hub.sessions)[0], &numbers);
        writeln!(io::stdout(), "{}", answer.unwrap_or_else(|error| json!({"error": format!("{error:#}")})))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn answer(question: Question, session: &mut Session, numbers: &HashMap<String, u64>) -> Result<Value> {
    match question {
        Question::Ready => Ok(json!({})),
        Question::Entries => Ok(json!({"text": serde_json::to_string(&session.take_entry())? + "\n"})),
        Question::Report => {
            let processes = [process(session, numbers)?];
            let mut listings = listings(&processes);
            // `In[9]` before `In[10]`.
            listings.sort_by_key(|listing| listing.name.0.len());
            output(&report::build(&processes), &listings, &processes, None)
        }
        Question::Cell { annotated } => cell(process(session, numbers)?, annotated),
        Question::Verdict { no_leak, max_peak, floor } => {
            let limit = max_peak.map(|text| parse_size(&text).map_err(|error| anyhow!(error))).transpose()?;
            Ok(json!({"text": strip_str(&verdict(process(session, numbers)?, no_leak, limit, &floor)).to_string()}))
        }
    }
}

/// Cells are named as IPython names them.
fn process<'a>(session: &'a Session, numbers: &HashMap<String, u64>) -> Result<Process<'a>> {
    let here = env::current_dir()?;
    let (directory, ignore) = (Some(here.display().to_string()), Settings::of_folder(&here)?.ignore);
    let mut process = Process::new(session, &Launch { directory, ignore, ..Launch::default() });
    for cell in session.program().0.into_iter().filter(|module| matches!(module.origin, Origin::Cell(_))) {
        let name = numbers.get(cell.text.trim()).map_or("a cell".to_owned(), |number| format!("In[{number}]"));
        process.names.insert(cell.id, (name, None));
    }
    Ok(process)
}

fn cell(mut process: Process, annotated: bool) -> Result<Value> {
    let session = process.session;
    let Some(run) = session.history.runs.back() else { return Ok(json!({})) };
    process.findings.retain(|found| session.first_made(found) >= run.from);
    if process.findings.is_empty() && !annotated {
        return Ok(json!({}));
    }
    let (processes, span) = ([process], Some((run.from, run.to)));
    let mut report = report::build(&processes);
    if !annotated {
        (report.devices, report.notes) = Default::default();
        return output(&report, &listings(&processes), &[], span);
    }
    let own = processes[0].name(run.source);
    let is_shown = |it: &Listing| {
        Some(&it.name) == own.as_ref() || report.findings.iter().any(|found| found.place.file == it.name.0)
    };
    output(&report, &listings(&processes).into_iter().filter(is_shown).collect::<Vec<_>>(), &processes, span)
}

fn output(report: &Report, listings: &[Listing], processes: &[Process], span: Option<(u64, u64)>) -> Result<Value> {
    let (assets, annotated) =
        if processes.is_empty() { (Assets::default(), &[][..]) } else { (python::view_assets()?, listings) };
    let html = html::fragment(&format!("vramlens-{}", now()), &Contents { report, listings, processes, span }, &assets);
    Ok(json!({"html": html, "text": strip_str(text::render(report, annotated).trim_end()).to_string()}))
}

/// Empty if the test passes.
fn verdict(process: Process, no_leak: bool, limit: Option<u64>, floor: &HashMap<String, u64>) -> String {
    let status = &process.session.status;
    if let Some(reason) = status.failure.as_ref().or(status.sampled_because.as_ref()) {
        return format!("The test's memory could not be checked, because {reason}.");
    }
    let processes = [process];
    let report = report::build(&processes);
    let leaks = report.findings.iter().filter(|found| no_leak && found.kind == Kind::Leak);
    let leaks = leaks.map(|leak| format!("The test leaks {}.", size(leak.bytes.unwrap_or(0))));
    let excesses = limited_devices(&report).filter_map(|device| {
        let (rise, limit) = (device.peak_bytes?.saturating_sub(*floor.get(&device.id).unwrap_or(&0)), limit?);
        (rise > limit)
            .then(|| format!("Tensors on {} rose by {}, over the limit of {}.", device.id, size(rise), size(limit)))
    });
    let reasons: Vec<_> = leaks.chain(excesses).collect();
    if reasons.is_empty() {
        return String::new();
    }
    format!("{}\n\n{}", reasons.join("\n"), text::render(&report, &listings(&processes)))
}
