//! Whether a job fits on a card, found by running it on the simulated GPU in several ways.

mod options;
mod outcome;
mod search;
mod trials;
mod values;
pub mod variable;

use std::thread;

use anyhow::Result;
use vramlens_protocol::fit::{FORMAT, Fit, Largest};
use vramlens_protocol::size::{precise, size};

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
    if let Some(failure) = &outcome.failure {
        (fit.reason, fit.notes) = (Some(failure.clone()), outcome.notes_on_failure());
        return Ok(Answer { output: Some(outcome.output), ..answer });
    }
    let mut range = values::range(&trials, &setup, &outcome)?;
    // A leak, or shapes that cannot be known, would make nonsense of any other figure.
    let is_settled = range.unbounded.is_none() && endless_growth(job, &outcome).is_none();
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

/// With `--steps`, the question is about those steps alone.
fn endless_growth(job: &Job, outcome: &Outcome) -> Option<u64> {
    outcome.growth().filter(|_| job.steps.is_none())
}

fn conclude(job: &Job, outcome: &Outcome, range: &values::Range, fit: &mut Fit) {
    let most = range.highest.as_ref().unwrap_or(outcome).price;
    (fit.peak_bytes, fit.needs_bytes) = (Some(outcome.price.peak_bytes), Some(most.needs_bytes));
    fit.peak = outcome.peak.clone();
    let growth = endless_growth(job, outcome).map(|rate| {
        let steps = job.memory.saturating_sub(most.needs_bytes) / rate;
        format!("Its memory grows by {} in each step, and would fill the card in about {steps} more.", size(rate))
    });
    let depends = (most.needs_bytes > job.memory).then(|| {
        format!("It needs from {} to {}, depending on values.", precise(range.least), precise(most.needs_bytes))
    });
    let doubt = range.unbounded.clone().or(growth).or(depends);
    fit.fits = if range.least > job.memory { Some(false) } else { doubt.is_none().then_some(true) };
    match fit.fits {
        None => fit.reason = doubt,
        Some(_) => fit.notes.extend(range.unbounded.clone()),
    }
    let mut needs = [most.needs_bytes].into_iter().chain(fit.largest.as_ref().map(|it| it.price.needs_bytes));
    let is_close = needs.any(|needs| needs <= job.memory && needs + CLOSE + job.memory / 50 > job.memory);
    let notes = outcome.notes().into_iter().chain(range.notes.clone()).chain(is_close.then(|| CLOSE_CALL.to_owned()));
    fit.notes.splice(..0, notes);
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
            let is_idle = trains && outcome.steps() == 0 && outcome.failure.is_none();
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
    outcome.failure.clone().map_or_else(|| Tried::Ran(outcome.price, outcome.sizes()), Tried::Failed)
}
