//! Warnings as they are found, for a log that has no live line. A job may be killed long before its report.

use std::collections::BTreeSet;

use anstream::adapter::strip_str;
use vramlens_protocol::report::{Place, Severity};
use vramlens_report::name::place_label;
use vramlens_report::process::Process;
use vramlens_report::{json, text};

#[derive(Default)]
pub struct LiveWarnings {
    /// Each is told once, whichever process has it first, until it is withdrawn.
    told: BTreeSet<(Place, String)>,
}

impl LiveWarnings {
    pub fn news(&mut self, processes: &[Process]) -> String {
        let mut news = String::new();
        for (process, found) in warnings(processes) {
            if self.told.insert((found.place.clone(), found.rule.clone())) {
                news += &format!("vramlens: {}\n", strip_str(&text::finding(&found, process.label())));
            }
        }
        self.withdrawals(processes) + &news
    }

    /// For the warnings that were told and no longer stand.
    pub fn withdrawals(&mut self, processes: &[Process]) -> String {
        let standing: BTreeSet<_> = warnings(processes).map(|(_, found)| (found.place, found.rule)).collect();
        let (kept, withdrawn) = std::mem::take(&mut self.told).into_iter().partition(|told| standing.contains(told));
        self.told = kept;
        let line = |(place, rule): (Place, String)| {
            let place = text::printable(&place_label(&place));
            format!(
                "vramlens: {place}: the warning [{rule}] is withdrawn, as the rest of the run did not bear it out.\n"
            )
        };
        withdrawn.into_iter().map(line).collect()
    }
}

fn warnings<'a>(
    processes: &'a [Process<'a>],
) -> impl Iterator<Item = (&'a Process<'a>, vramlens_protocol::report::Finding)> {
    processes.iter().flat_map(|process| {
        let warnings = process.findings.iter().filter(|found| found.severity != Severity::Information);
        warnings
            .filter_map(move |&found| Some((process, json::finding(&|source| process.name(source), found.clone())?)))
    })
}
