//! The answer of `vramlens fit`, for a terminal.

use vramlens_protocol::fit::{Fit, PricedOption};
use vramlens_protocol::gap::Hidden;
use vramlens_protocol::size::precise;

use crate::text::{BOLD, DIM, painted, printable};

/// `job` says what was run. `peak` is the heading and the lines of the peak's split.
pub fn render(fit: &Fit, job: &str, peak: Option<&(String, Vec<String>)>) -> String {
    let reason = fit.reason.iter().map(|reason| printable(reason));
    let mut blocks = vec![[painted(BOLD, &verdict(fit, job))].into_iter().chain(reason).collect::<Vec<_>>().join("\n")];
    blocks.extend(largest(fit).map(|line| painted(BOLD, &line)));
    blocks.extend(peak.map(|(heading, lines)| {
        let lines: String = lines.iter().map(|line| format!("\n  {}", printable(line))).collect();
        painted(BOLD, &format!("{heading} (simulated)")) + &lines
    }));
    blocks.extend(options(fit));
    blocks.extend((!fit.notes.is_empty()).then(|| painted(DIM, &fit.notes.join("\n"))));
    blocks.join("\n\n") + "\n"
}

pub fn verdict(fit: &Fit, job: &str) -> String {
    let card = precise(fit.memory_bytes);
    match (fit.fits, fit.needs_bytes.map(precise)) {
        (Some(true), Some(needs)) => format!("It fits: {job} needs {needs} of a simulated card of {card}."),
        (Some(false), Some(needs)) => {
            let is_least = fit.gaps.iter().any(|gap| gap.hides == Hidden::Peak && gap.at_most_bytes.is_none());
            let least = if is_least { "at least " } else { "" };
            format!("It does not fit: {job} needs {least}{needs}, and the simulated card has {card}.")
        }
        _ => format!("Cannot tell whether {job} fits on a simulated card of {card}."),
    }
}

pub fn largest(fit: &Fit) -> Option<String> {
    let largest = fit.largest.as_ref()?;
    let needs = precise(largest.price.needs_bytes);
    Some(format!("The largest {} that fits is {}, which needs {needs} (simulated).", largest.name, largest.value))
}

fn options(fit: &Fit) -> Option<String> {
    let width = fit.options.iter().map(|option| option.title.len()).max()?;
    let row = |option: &PricedOption| {
        let (needs, fits) = (precise(option.price.needs_bytes), if option.fits { "fits" } else { "does not fit" });
        let line = painted(DIM, &option.line.replace('\n', "\n      "));
        format!("\n  {:width$}  {needs:>10}  {fits}\n      {line}", option.title)
    };
    let conclusion = match (&fit.combination, fit.fits) {
        (Some(combination), _) => {
            let (ids, needs) = (combination.ids.join(" + "), precise(combination.price.needs_bytes));
            format!("\n  The smallest combination that fits is {ids}, which needs {needs}.")
        }
        (None, Some(false)) => "\n  No combination of these fits.".to_owned(),
        (None, _) => String::new(),
    };
    let rows: String = fit.options.iter().map(row).collect();
    Some(painted(BOLD, "What it needs with each option (simulated)") + &rows + &conclusion)
}
