//! `vramlens report`.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use vramlens_analysis::replay::Recording;
use vramlens_report::comparison::{self, Side};
use vramlens_report::html;
use vramlens_report::process::{Process, of_launch};
use vramlens_report::run_status::RunStatus;
use vramlens_report::text::{BOLD, painted, printable, table};

use super::conclusion::conclude;
use super::gates::Gates;
use super::output::{self, Format, Reporting};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    gates: Gates,
    /// Compare two recordings line by line, the earlier first
    #[arg(long, conflicts_with_all = ["fix", "fail_on", "max_peak"])]
    compare: bool,
    /// Files written by `vramlens run --record` or by PyTorch's `_dump_snapshot`; several are merged, as the nodes of one job
    #[arg(value_name = "RECORDING", required = true)]
    recordings: Vec<PathBuf>,
}

pub fn run(Options { reporting, gates, compare, recordings: paths }: Options) -> Result<ExitCode> {
    ensure!(!compare || paths.len() == 2, "--compare takes two recordings, the earlier first");
    let recordings = paths.iter().map(|path| Recording::open(path)).collect::<Result<Vec<_>>>()?;
    let output = reporting.open(paths.iter().map(PathBuf::as_path), "a recording")?;
    if compare {
        reporting.write(output, io::stdout(), &compared(&recordings[0], &recordings[1], reporting.format())?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let title = recordings.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
    let (processes, mut run_status) = (merged(&recordings), RunStatus::default());
    recordings.iter().for_each(|recording| run_status.extend(RunStatus::of_recording(recording, &processes)));
    let conclusion = conclude(&title, &processes, run_status, &reporting, &gates)?;
    reporting.write(output, io::stdout(), &conclusion.rendered)?;
    Ok(ExitCode::from(u8::from(conclusion.has_tripped)))
}

/// Processes go by their ranks, and by their recordings too unless the ranks are all different.
fn merged<'a>(recordings: &'a [Recording]) -> Vec<Process<'a>> {
    let each =
        recordings.iter().flat_map(|it| of_launch(&it.sessions, &it.launch).into_iter().map(move |one| (it, one)));
    let mut each: Vec<_> = each.collect();
    let mut owners = BTreeMap::new();
    let mut ranks = each.iter().filter_map(|(recording, process)| Some((*recording, process.session.hello.rank?)));
    let is_one_job = ranks.all(|(recording, rank)| std::ptr::eq(*owners.entry(rank).or_insert(recording), recording))
        && recordings.iter().all(|recording| owners.values().any(|&owner| std::ptr::eq(owner, recording)));
    if is_one_job {
        each.sort_by_key(|(_, process)| process.session.hello.rank);
    }
    let named = |(recording, process): (&Recording, Process<'a>)| {
        let needs_name = recordings.len() > 1 && !(is_one_job && process.session.hello.rank.is_some());
        Process { recording: needs_name.then(|| recording.name.clone()), ..process }
    };
    each.into_iter().map(named).collect()
}

fn side(recording: &Recording) -> Side<'_> {
    let processes = of_launch(&recording.sessions, &recording.launch);
    let run_status = RunStatus::of_recording(recording, &processes);
    Side { recording: recording.name.clone(), target: recording.launch.target.as_deref(), processes, run_status }
}

fn compared(before: &Recording, after: &Recording, format: Format) -> Result<String> {
    let comparison = comparison::build(&side(before), &side(after));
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
