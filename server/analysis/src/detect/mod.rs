//! Applies the rules to what was measured.

mod growth;
pub mod oom;
mod peaks;
#[cfg(test)]
mod tests;
mod unused;

use crate::finding::Finding;
use crate::observations::Observations;

pub use self::growth::{accounts, undecided};

/// The most severe first.
pub fn findings<'a>(observed: &Observations<'a>, oom_causes: &oom::Causes) -> Vec<Finding> {
    let mut found = growth::findings(observed);
    found.extend(unused::findings(observed, &found));
    peaks::add_findings(observed, &mut found);
    found.extend(oom::findings(observed, oom_causes));
    found.sort_by_key(|finding| (finding.severity as u8, finding.place));
    found
}
