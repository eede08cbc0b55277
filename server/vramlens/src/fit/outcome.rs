//! What one simulated run shows.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use vramlens_analysis::replay::Recording;
use vramlens_protocol::fit::Price;
use vramlens_protocol::gap::Hidden;
use vramlens_protocol::place::Device;
use vramlens_protocol::report::{Kind, Report};
use vramlens_protocol::report_peak::Peak;
use vramlens_protocol::simulation::{Change, Facts, ReadKind, TrialFacts};
use vramlens_protocol::size::{precise, size};
use vramlens_report::coverage::kinds::{NO_TENSORS, PROCESS_FAILED, VALUE_SETS_SHAPE, VALUES_NOT_TRIED};
use vramlens_report::coverage::{Coverage, Unseen};
use vramlens_report::name::place_label;
use vramlens_report::peak::{self, words};
use vramlens_report::process::of_launch;
use vramlens_report::run_status::RunStatus;
use vramlens_report::{json, simulation};

/// For each way to divide the peak.
const ROWS: usize = 3;

#[derive(Clone)]
pub struct Outcome {
    pub coverage: Coverage,
    pub price: Price,
    pub peak: Option<Peak>,
    pub peak_words: Option<(String, Vec<String>)>,
    pub facts: Vec<Facts>,
    /// The end of what the program printed.
    pub output: String,
    report: Report,
}

impl Outcome {
    pub fn of(recording: &Recording, output: String) -> Result<Outcome> {
        let facts = recording.end.as_ref().map(|end| end.simulated.clone()).unwrap_or_default();
        if let Some(refusal) = facts.iter().find_map(|facts| facts.refusal.as_ref()) {
            bail!("{refusal}");
        }
        let processes = of_launch(&recording.sessions, &recording.launch);
        let report = json::build(&processes);
        let run_status = RunStatus::of_recording(recording, &processes);
        let splits = processes.iter().flat_map(|it| it.session.all_splits().into_iter().map(move |split| (it, split)));
        let highest = splits.filter(|(_, split)| split.device != Device::Cpu).max_by_key(|(_, split)| split.bytes);
        let peak = highest.as_ref().map(|(process, split)| peak::json::build(process, split));
        // The options are priced by running them, which is better than the advice's estimates.
        let peak = peak.map(|peak| Peak { advice: Vec::new(), ..peak });
        let peak_words = highest.zip(peak.as_ref()).map(|((_, split), peak)| words::plain(&split, peak, ROWS));
        let on_gpu = report.devices.iter().filter(|device| device.id != "cpu");
        let peak_bytes = on_gpu.filter_map(|device| device.peak_bytes).max().unwrap_or(0);
        let price = Price { peak_bytes, needs_bytes: needs(&facts) };
        let mut coverage = run_status.coverage;
        // `fit` tries other values, and goes by what they show.
        [VALUE_SETS_SHAPE, VALUES_NOT_TRIED, NO_TENSORS].into_iter().for_each(|kind| coverage.remove(kind));
        if !coverage.has(PROCESS_FAILED) && (peak_bytes == 0 || price.needs_bytes == 0) {
            let reason = "the program made no tensors on the GPU";
            coverage.add(Unseen::because(NO_TENSORS, reason).worded("The program made no tensors on the GPU."));
        }
        Ok(Outcome { coverage, price, peak, peak_words, facts, output, report })
    }

    /// Why its figures are not those of the job, in sentences.
    pub fn failure(&self) -> Option<String> {
        let messages = self.coverage.doubts(Hidden::Peak, 0).map(|unseen| unseen.message.as_str());
        Some(Vec::from_iter(messages).join(" ")).filter(|failure| !failure.is_empty())
    }

    fn trials(&self) -> impl Iterator<Item = &TrialFacts> {
        self.facts.iter().filter_map(|facts| facts.trial.as_ref())
    }

    pub fn has_run_model(&self) -> bool {
        self.facts.iter().any(|facts| facts.calls + facts.steps > 0)
    }

    pub fn steps(&self) -> u64 {
        self.facts.iter().map(|facts| facts.steps).max().unwrap_or(0)
    }

    pub fn sizes(&self) -> BTreeSet<u64> {
        self.trials().flat_map(|trial| &trial.sizes).copied().collect()
    }

    pub fn has_read(&self, kind: ReadKind) -> bool {
        self.facts.iter().flat_map(|facts| &facts.reads).any(|read| read.kind == kind)
    }

    /// Those of the process that needs the most.
    pub fn changes(&self) -> Vec<Change> {
        let mut changes =
            self.trials().max_by_key(|trial| trial.needs_bytes).map_or(Vec::new(), |it| it.changes.clone());
        changes.sort_by_key(|change| (change.id != "checkpointing", change.id.clone()));
        changes
    }

    /// Bytes for each step, if memory was still rising when the run was stopped.
    pub fn growth(&self) -> Option<u64> {
        let stopped = self.facts.iter().filter(|facts| facts.stopped.is_some());
        stopped.filter_map(|facts| Some(facts.trial.as_ref()?.growth_bytes)).max().filter(|&bytes| bytes > 0)
    }

    /// How many such runs half of the machine's memory holds.
    pub fn copies_in_host_memory(&self) -> usize {
        let taken: u64 = self.report.hosts.iter().map(|host| host.peak_resident_bytes).sum();
        let limit = self.report.hosts.iter().filter_map(|host| host.limit_bytes).min().unwrap_or(u64::MAX);
        (limit / 2 / taken.max(1)) as usize
    }

    pub fn notes(&self) -> Vec<String> {
        let leaks = self.report.findings.iter().filter(|found| found.kind == Kind::Leak).map(|found| {
            format!("Leak at {}: {}", place_label(&found.place), found.message.lines().next().unwrap_or_default())
        });
        let growth = self.growth().map(|bytes| format!("Memory was still growing, by {} in each step.", size(bytes)));
        let range = self.trials().find_map(|trial| trial.peak_range.filter(|_| trial.growth_bytes == 0));
        let range = range.filter(|[low, high]| high - low > high / 100).map(|range| {
            let [low, high] = range.map(precise);
            format!("The steps' peaks go from {low} to {high}. A later batch may be larger still; --steps sees more.")
        });
        leaks.chain(growth).chain(range).collect()
    }

    pub fn notes_on_failure(&self) -> Vec<String> {
        let all = [ReadKind::Selection, ReadKind::Branch, ReadKind::Count, ReadKind::Real];
        let zeros = simulation::places(&self.facts, &all).map(|places| {
            format!("The program read values from the GPU at {places}. They were zeros, which may be why.")
        });
        let unwritable = self.failure().as_deref().and_then(simulation::unwritable);
        unwritable.or(zeros).into_iter().collect()
    }
}

/// Processes that run at the same time share the card.
fn needs(all: &[Facts]) -> u64 {
    let at = |time: f64| {
        let running = all.iter().filter(|facts| (facts.span[0]..=facts.span[1]).contains(&time));
        running.filter_map(|facts| Some(facts.trial.as_ref()?.needs_bytes)).sum()
    };
    all.iter().map(|facts| at(facts.span[0])).max().unwrap_or(0)
}
