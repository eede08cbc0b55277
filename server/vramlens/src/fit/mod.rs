//! Whether a job fits on a card, found by running it on the simulated GPU in several ways.

mod options;
mod outcome;
mod search;
mod trials;
mod values;
pub mod variable;

use std::thread;

use anyhow::{Result, bail};
use vramlens_protocol::fit::{FORMAT, Fit, Largest, Price};
use vramlens_protocol::gap::Hidden;
use vramlens_protocol::simulation::{Contrast, ReadKind};
use vramlens_protocol::size::{precise, size};
use vramlens_report::coverage::kinds::{NO_STEP, STILL_GROWING};
use vramlens_report::coverage::values::{of_contrast, reassurance};
use vramlens_report::coverage::{Coverage, Unseen};

use self::outcome::Outcome;
use self::search::{Conclusion, Search, Tried};
pub use self::trials::{Job, Watcher};
use self::trials::{Setup, Trials};
use self::variable::Variable;

/// How much larger than the simulated context real ones have been seen to be.
const CLOSE: u64 = 400 << 20;
const CLOSE_CALL: &str = "It is close, so leave a few percent to spare. A real card's context and workspaces can take \
    more than the simulated ones, and programs get less of a card than its name says: about 23.6 GiB of 24 GB.";
/// Batch normalisation cannot train on one sample.
const FIRST_VALUE: u64 = 2;

pub struct Answer {
    pub fit: Fit,
    /// The heading and the lines of the peak's split.
    pub peak: Option<(String, Vec<String>)>,
    /// The end of what the program printed, if it failed.
    pub output: Option<String>,
    /// Whether it came to call a model on the GPU.
    pub has_run_model: bool,
}

impl Answer {
    /// `None` if there is no answer to what was asked.
    pub fn fits(&self) -> Option<bool> {
        self.fit.fits.filter(|_| self.fit.reason.is_none())
    }
}

pub fn answer(job: &Job, watcher: &Watcher) -> Result<Answer> {
    let trials = Trials::new(job, watcher)?;
    let is_open = matches!(job.variable, Some(Variable::Placeholder(_)));
    let mut setup = Setup { value: is_open.then_some(FIRST_VALUE), ..Setup::default() };
    let mut outcome = trials.run(&setup)?;
    let fit = Fit { format: FORMAT, simulated: true, memory_bytes: job.memory, ..Fit::default() };
    let mut answer = Answer { fit, peak: None, output: None, has_run_model: outcome.has_run_model() };
    let fit = &mut answer.fit;
    if outcome.failure().is_some() {
        conclude_early(job, &outcome, fit);
        return Ok(Answer { output: Some(outcome.output), ..answer });
    }
    let mut range = values::range(&trials, &setup, &outcome)?;
    // A leak, or shapes that cannot be known, would make nonsense of any other figure.
    let is_settled = !range.is_unbounded() && endless_growth(job, &outcome).is_none();
    setup.contrasted = range.worst.clone();
    let changes = |outcome: &Outcome| if is_settled && job.prices_options { outcome.changes() } else { Vec::new() };
    // Where the value stays as it is, the options need not wait for the search, which leaves cores idle.
    let (early, first) = (if is_open { Vec::new() } else { changes(&outcome) }, setup.value);
    let (value, singles) = thread::scope(|scope| {
        let singles = scope.spawn(|| options::run_each(&trials, &setup, early));
        let known = range.highest.as_ref().unwrap_or(&outcome);
        let search = |it: &Variable| find_largest(&trials, &setup, it, (it.value().unwrap_or(FIRST_VALUE), known), fit);
        let value = job.variable.as_ref().filter(|_| is_settled).map(search).transpose();
        (value, singles.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (value, mut singles) = (value?, singles?);
    if is_open {
        setup.value = value.or(first);
        if setup.value != first {
            let plain = Setup { contrasted: Vec::new(), ..setup.clone() };
            outcome = trials.run(&plain)?;
            range = values::range(&trials, &plain, &outcome)?;
        }
        singles = options::run_each(&trials, &setup, changes(&outcome))?;
    }
    conclude(job, &outcome, &range, fit);
    options::price(&trials, &setup, singles, fit)?;
    Ok(Answer { peak: outcome.peak_words.clone(), ..answer })
}

/// What other values than zeros do to the job as it stands.
pub fn contrasts(job: &Job, watcher: &Watcher) -> Result<Vec<Contrast>> {
    let (trials, setup) = (Trials::new(job, watcher)?, Setup::default());
    let on_zeros = trials.run(&setup)?;
    if let Some(failure) = on_zeros.failure() {
        bail!("{failure}");
    }
    Ok(values::range(&trials, &setup, &on_zeros)?.contrasts)
}

/// With `--steps`, the question is about those steps alone.
fn endless_growth(job: &Job, outcome: &Outcome) -> Option<u64> {
    outcome.growth().filter(|_| job.steps.is_none())
}

fn conclude(job: &Job, outcome: &Outcome, range: &values::Range, fit: &mut Fit) {
    let most = range.highest.as_ref().unwrap_or(outcome).price;
    (fit.peak_bytes, fit.needs_bytes) = (Some(outcome.price.peak_bytes), Some(most.needs_bytes));
    fit.peak = outcome.peak.clone();
    let (mut coverage, room) = (outcome.coverage.clone(), job.memory.saturating_sub(outcome.price.needs_bytes));
    coverage.extend(range.contrasts.iter().filter_map(|contrast| of_contrast(&outcome.facts, contrast)));
    coverage.extend(endless_growth(job, outcome).map(|rate| {
        let (rate, steps) = (size(rate), job.memory.saturating_sub(most.needs_bytes) / rate);
        let reason = format!("its memory grows by {rate} in each step, and would fill the card in about {steps} more");
        Unseen::because(STILL_GROWING, reason)
    }));
    let depends = (most.needs_bytes > job.memory).then(|| {
        format!("It needs from {} to {}, depending on values.", precise(range.least), precise(most.needs_bytes))
    });
    let unbounded = coverage.doubts(Hidden::Peak, room).find(|unseen| unseen.at_most.is_none());
    let doubt = unbounded.map(|unseen| unseen.message.clone()).or(depends);
    fit.fits = if range.least > job.memory { Some(false) } else { doubt.is_none().then_some(true) };
    fit.reason = doubt.filter(|_| fit.fits.is_none()).or(fit.reason.take());
    let mut needs = [most.needs_bytes].into_iter().chain(fit.largest.as_ref().map(|it| it.price.needs_bytes));
    let is_close = needs.any(|needs| needs <= job.memory && needs + CLOSE + job.memory / 50 > job.memory);
    let reassurances = range.contrasts.iter().filter_map(|contrast| reassurance(&outcome.facts, contrast));
    let notes = outcome.notes().into_iter().chain(notes_on(&coverage, fit)).chain(reassurances);
    fit.notes.splice(..0, Vec::from_iter(notes.chain(is_close.then(|| CLOSE_CALL.to_owned()))));
    fit.gaps = coverage.to_json();
}

/// For a run that left out some of the job. What it did get to may be too much already.
fn conclude_early(job: &Job, outcome: &Outcome, fit: &mut Fit) {
    let Price { peak_bytes, needs_bytes } = outcome.price;
    let has_read = outcome.facts.iter().flat_map(|facts| &facts.reads).any(|read| read.kind != ReadKind::Real);
    if needs_bytes > job.memory && job.variable.is_none() && !outcome.coverage.may_need_less() && !has_read {
        (fit.fits, fit.peak_bytes, fit.needs_bytes) = (Some(false), Some(peak_bytes), Some(needs_bytes));
    } else {
        fit.reason = outcome.failure();
    }
    fit.notes = [outcome.notes_on_failure(), notes_on(&outcome.coverage, fit)].concat();
    fit.gaps = outcome.coverage.to_json();
}

/// The gaps that bear on memory and that the reason does not name.
fn notes_on(coverage: &Coverage, fit: &Fit) -> Vec<String> {
    let gaps = coverage.to_json().into_iter().filter(|gap| matches!(gap.hides, Hidden::Nothing | Hidden::Peak));
    let is_new = |message: &String| fit.reason.as_ref().is_none_or(|reason| !reason.contains(message));
    gaps.map(|gap| gap.message).filter(is_new).collect()
}

/// Returns the largest value that fits, or else the smallest that was tried.
fn find_largest(
    trials: &Trials,
    setup: &Setup,
    variable: &Variable,
    (first, known): (u64, &Outcome),
    fit: &mut Fit,
) -> Result<u64> {
    let (mut search, name) = (Search::new(fit.memory_bytes, (first, tried(known))), variable.name().to_owned());
    let trains = known.steps() > 0;
    let conclusion = loop {
        let values = match search.next() {
            Ok(values) => values,
            Err(conclusion) => break conclusion,
        };
        let setups = values.iter().map(|&value| Setup { value: Some(value), ..setup.clone() });
        for (&value, outcome) in values.iter().zip(trials.run_all(setups)?) {
            // As when a loader drops its last batch, which is then its only one.
            let is_idle =
                trains && outcome.steps() == 0 && (outcome.failure().is_none() || outcome.coverage.has(NO_STEP));
            search.add(value, if is_idle { Tried::Failed("It takes no step.".to_owned()) } else { tried(&outcome) });
        }
    };
    Ok(match conclusion {
        Conclusion::Largest { value, price, limit } => {
            fit.notes.extend(limit.map(|limit| format!("Memory is not what limits {name}. {limit}")));
            fit.largest = Some(Largest { name, value, price });
            value
        }
        Conclusion::NoneFits { smallest } => {
            fit.notes.push(format!("No value of {name} fits."));
            smallest
        }
        Conclusion::NoEffect { value } => {
            fit.reason = Some(format!("Changing {name} changes nothing on the GPU. Is it set again elsewhere?"));
            value
        }
    })
}

fn tried(outcome: &Outcome) -> Tried {
    outcome.failure().map_or_else(|| Tried::Ran(outcome.price, outcome.sizes()), Tried::Failed)
}
