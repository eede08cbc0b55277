//! `vramlens markers`: measures one test and the processes that it starts. `_pytest.py` is its only caller.
//!
//! It answers a first line on standard input with where probes are to connect, and a second with its verdict.

use std::collections::HashMap;
use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use anstream::adapter::strip_str;
use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::json;
use vramlens_analysis::diagnosis::Diagnosed;
use vramlens_protocol::gap::Hidden;
use vramlens_protocol::recording::{End, Exit, Launch, Unmeasured, Use};
use vramlens_protocol::report::Kind;
use vramlens_protocol::size::size;
use vramlens_report::annotated::listings;
use vramlens_report::coverage::kinds::LIBRARY_ONLY;
use vramlens_report::process::of_launch;
use vramlens_report::run_status::RunStatus;
use vramlens_report::{json, terminal};
use vramlens_session::Session;

use super::gates::{limited_devices, parse_size};
use crate::collect::hub::Hub;
use crate::files::settings::Settings;
use crate::installation;
use crate::job::probes::Probes;
use crate::job::watch::Watch;
use crate::os::{process_tree, procfs};

#[derive(clap::Args)]
pub struct Options {
    pid: u32,
}

#[derive(Deserialize)]
struct Markers {
    no_leak: bool,
    max_peak: Option<String>,
    /// What each device of the test's own process held as it began.
    floor: HashMap<String, u64>,
    /// The workers that are older than the test, have PyTorch, and ran meanwhile.
    older_workers: Vec<u32>,
}

pub fn run(Options { pid }: Options) -> Result<ExitCode> {
    let (hub, probes) = (Hub::for_job(false), Probes::listen()?);
    let (watch, mut request) = (Watch::from_now_on(&hub, &probes.address, pid), String::new());
    io::stdin().read_line(&mut String::new())?;
    writeln!(io::stdout(), "{}", json!({"runner": probes.address, "bootstrap": installation::bootstrap_folder()?}))?;
    let end = probes.follow(&hub, watch, pid, || io::stdin().read_line(&mut request).map(|_| Exit::Status(0)))?;
    let answer = match verdict(serde_json::from_str(&request)?, hub.sessions.all_diagnosed(), end) {
        Ok(text) => json!({"text": strip_str(&text).to_string()}),
        Err(error) => json!({"error": format!("{error:#}")}),
    };
    writeln!(io::stdout(), "{answer}")?;
    Ok(ExitCode::SUCCESS)
}

/// Empty if the test passes.
fn verdict(markers: Markers, mut sessions: Vec<Diagnosed>, mut end: End) -> Result<String> {
    let limit = markers.max_peak.map(|text| parse_size(&text).map_err(|error| anyhow!(error))).transpose()?;
    let here = env::current_dir()?;
    let (directory, ignore) = (Some(here.display().to_string()), Settings::of_folder(&here)?.ignore);
    let launch = Launch { directory, ignore, ..Launch::default() };
    sessions.extend(sessions.is_empty().then(|| Session::unmeasured().into()));
    end.unmeasured.extend(markers.older_workers.into_iter().map(|pid| Unmeasured {
        pid,
        command: procfs::short_command(&process_tree::command_line(pid)),
        uses: Use::Earlier,
    }));
    let processes = of_launch(&sessions, &launch);
    let (mut report, mut run_status) =
        (json::build(&processes), RunStatus::of(&sessions, &processes, &launch, Some(&end)));

    let own = processes.iter().find(|process| process.session.hello.pid == end.pid).map(|process| process.tag(()));
    let rises = limited_devices(&report).filter_map(|device| {
        let is_own = own.as_ref().is_some_and(|own| (own.rank, own.process) == (device.rank, device.process));
        let floor = markers.floor.get(&device.id).filter(|_| is_own).unwrap_or(&0);
        Some((device.id.clone(), device.peak_bytes?.saturating_sub(*floor)))
    });
    let rises: Vec<_> = rises.collect();
    // Those tensors are the fixtures', then.
    if rises.iter().all(|(_, rise)| *rise == 0) {
        run_status.coverage.remove(LIBRARY_ONLY);
    }
    run_status.add_to(&mut report);

    let leaks = report.findings.iter().filter(|found| markers.no_leak && found.kind == Kind::Leak);
    let leaks = leaks.map(|leak| format!("The test leaks {}.", size(leak.bytes.unwrap_or(0))));
    let excesses = rises.into_iter().filter_map(|(device, rise)| {
        let limit = limit.filter(|&limit| rise > limit)?;
        Some(format!("Tensors on {device} rose by {}, over the limit of {}.", size(rise), size(limit)))
    });
    // A rise is measured from the floor, which sampled figures do not give.
    let is_sampled = sessions.iter().any(|session| session.sampled_because().is_some());
    let doubts =
        run_status.coverage.doubts(if markers.no_leak || is_sampled { Hidden::Trends } else { Hidden::Peak }, 0);
    let doubts = doubts.map(|unseen| format!("The test's memory could not be checked, because {}.", unseen.reason));
    let reasons: Vec<_> = leaks.chain(excesses).chain(doubts).collect();
    Ok(match reasons.is_empty() {
        true => String::new(),
        false => reasons.join("\n") + "\n\n" + &terminal::render(&report, &processes, &listings(&processes), false),
    })
}
