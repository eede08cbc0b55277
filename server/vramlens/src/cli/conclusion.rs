//! What `run` and `report` end with: fixes, gates and the report.

use anyhow::Result;
use vramlens_report::annotated::listings;
use vramlens_report::process::Process;
use vramlens_report::run_status::RunStatus;
use vramlens_report::text::printable;
use vramlens_report::{html, json, terminal};

use super::gates::Gates;
use super::output::{self, Format, Reporting};
use crate::installation;

pub struct Conclusion {
    pub rendered: String,
    pub has_tripped: bool,
}

pub fn conclude(
    title: &str,
    processes: &[Process],
    run_status: RunStatus,
    reporting: &Reporting,
    gates: &Gates,
) -> Result<Conclusion> {
    let mut report = json::build(processes);
    run_status.add_to(&mut report);
    let tripped = gates.tripped(&report, &run_status.coverage);
    if reporting.output.is_some() {
        // A CI log should say why the job failed.
        tripped.iter().for_each(|reason| eprintln!("vramlens: {}", printable(reason)));
    }
    let has_tripped = !tripped.is_empty();
    report.notes.extend([reporting.fixing.after_run(processes), tripped].concat());
    let rendered = match reporting.format() {
        Format::Text => terminal::render(&report, processes, &listings(processes), reporting.full),
        Format::Json => output::json(&report)?,
        Format::Sarif => output::sarif(&report)?,
        Format::Html => html::of_run(title, &report, processes, &installation::view_assets()?),
    };
    Ok(Conclusion { rendered, has_tripped })
}
