//! `vramlens report`.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use super::conclusion::{self, conclude};
use super::gates::Gates;
use super::output::{self, Format, Reporting};
use crate::present::comparison::{self, Side};
use crate::present::html;
use crate::present::process::{Process, of_launch};
use crate::present::report;
use crate::present::text::{BOLD, painted, printable, table};
use crate::recording::Recording;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    gates: Gates,
    /// Compare two recordings line by line, the earlier first
    #[arg(long, conflicts_with_all = ["fix", "fail_on", "max_peak"])]
    compare: bool,
    /// Files written by `vramlens run --record`; several are merged, as the nodes of one job
    #[arg(value_name = "RECORDING", required = true)]
    recordings: Vec<PathBuf>,
}

pub fn run(Options { reporting, gates, compare, recordings: paths }: Options) -> Result<ExitCode> {
    ensure!(!compare || paths.len() == 2, "--compare takes two recordings, the earlier first");
    let recordings = paths.iter().map(|path| Recording::open(path)).collect::<Result<Vec<_>>>()?;
    let output = reporting.open(paths.iter().map(PathBuf::as_path), "a recording")?;
    if compare {
        reporting.write(output, io::stdout(), &compared(&recordings[0], &recordings[1], reporting.format)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let title = recordings.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
    let notes = recordings.iter().filter_map(|recording| recording.shortfall.clone()).collect();
    let conclusion = conclude(&title, &merged(&recordings), notes, &reporting, &gates)?;
    reporting.write(output, io::stdout(), &conclusion.rendered)?;
    Ok(ExitCode::from(u8::from(conclusion.has_tripped)))
}

/// For an editor that opens a recording.
pub fn page(path: &Path) -> Result<String> {
    let recording = Recording::open(path)?;
    let processes = &of_launch(&recording.sessions, &recording.launch);
    let mut report = report::build(processes);
    report.notes.extend(recording.shortfall.clone());
    conclusion::page(&path.file_name().unwrap_or_default().to_string_lossy(), &report, processes)
}

/// Processes go by their ranks, and by their recordings too unless the ranks are all different.
fn merged(recordings: &[Recording]) -> Vec<Process<'_>> {
    let each =
        recordings.iter().flat_map(|it| of_launch(&it.sessions, &it.launch).into_iter().map(move |one| (it, one)));
    let mut each: Vec<_> = each.collect();
    let mut owners = BTreeMap::new();
    let is_one_job = each.iter().all(|(recording, process)| {
        process
            .session
            .hello
            .rank
            .is_some_and(|rank| std::ptr::eq(*owners.entry(rank).or_insert(*recording), *recording))
    });
    if is_one_job {
        each.sort_by_key(|(_, process)| process.session.hello.rank);
    }
    let name = |recording: &Recording| (recordings.len() > 1 && !is_one_job).then(|| recording.name.clone());
    each.into_iter().map(|(recording, process)| Process { recording: name(recording), ..process }).collect()
}

fn side(recording: &Recording) -> Side<'_> {
    let processes = of_launch(&recording.sessions, &recording.launch);
    Side { recording: recording.name.clone(), target: recording.launch.target.as_deref(), processes }
}

fn compared(before: &Recording, after: &Recording, format: Format) -> Result<String> {
    let mut comparison = comparison::build(&side(before), &side(after));
    comparison.notes.extend([before, after].into_iter().filter_map(|recording| recording.shortfall.clone()));
    let (title, sections) = (format!("{} → {}", before.name, after.name), comparison::sections(&comparison));
    Ok(match format {
        Format::Json => output::json(&comparison)?,
        Format::Html => html::comparison(&title, &sections),
        Format::Sarif => bail!("a comparison has no SARIF form: choose text, json or html"),
        Format::Text => {
            let blocks = sections.iter().flat_map(|section| {
                let sentences = (!section.sentences.is_empty()).then(|| printable(&section.sentences.join("\n")));
                let body: Vec<_> =
                    (section.rows.len() > 1).then(|| table(&section.rows)).into_iter().chain(sentences).collect();
                ["\n".to_owned(), painted(BOLD.underline(), section.title), "\n".to_owned(), body.join("\n") + "\n"]
            });
            printable(&title) + "\n" + &blocks.collect::<String>()
        }
    })
}
