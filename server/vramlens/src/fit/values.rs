//! How much the answer depends on values, which the simulated GPU does not compute.
//!
//! A program that has read any is run again with other answers than zero, and the runs are compared.

use anyhow::Result;
use vramlens_protocol::simulation::Contrast;
use vramlens_protocol::simulation::ReadKind::{self, Branch, Count, Real, Selection};
use vramlens_report::coverage::values::{Effect, effect};

use super::outcome::Outcome;
use super::trials::{Setup, Trials};

#[derive(Default)]
pub struct Range {
    /// The least that the job may need.
    pub least: u64,
    /// The run that needs the most, if it is not the one on zeros, and what was contrasted in it.
    pub highest: Option<Outcome>,
    pub worst: Vec<ReadKind>,
    pub contrasts: Vec<Contrast>,
}

pub fn range(trials: &Trials, setup: &Setup, on_zeros: &Outcome) -> Result<Range> {
    let read = |kinds: [ReadKind; 2]| Vec::from_iter(kinds.into_iter().filter(|&kind| on_zeros.has_read(kind)));
    let contrasts = [read([Selection, Branch]), read([Count, Real])];
    let contrasts: Vec<_> = contrasts.into_iter().filter(|kinds| !kinds.is_empty()).collect();
    let with = |kinds: &[ReadKind]| Setup { contrasted: kinds.to_vec(), ..setup.clone() };
    let outcomes = trials.run_all(contrasts.iter().map(|kinds| with(kinds)))?;
    let mut range = Range { least: on_zeros.price.needs_bytes, ..Range::default() };
    for (mut kinds, mut outcome) in contrasts.into_iter().zip(outcomes) {
        // The second kind of each pair matters less, and may be what has cut the run short.
        if kinds.len() > 1 && is_cut_short(&outcome, on_zeros) {
            kinds.pop();
            outcome = trials.run(&with(&kinds))?;
        }
        range.add(kinds, outcome, on_zeros);
    }
    Ok(range)
}

fn is_cut_short(outcome: &Outcome, on_zeros: &Outcome) -> bool {
    outcome.failure().is_some() || outcome.steps() < on_zeros.steps().min(2)
}

impl Range {
    /// Whether there is no telling how much more it may need.
    pub fn is_unbounded(&self) -> bool {
        self.contrasts.iter().any(|contrast| effect(contrast) == Effect::SetsShapes)
    }

    fn add(&mut self, kinds: Vec<ReadKind>, outcome: Outcome, on_zeros: &Outcome) {
        let [plain, other] = [on_zeros, &outcome].map(|it| it.price.needs_bytes);
        let contrast = Contrast {
            kinds,
            is_cut_short: is_cut_short(&outcome, on_zeros),
            has_new_sizes: !outcome.sizes().is_subset(&on_zeros.sizes()),
            needs_bytes: [plain, other],
        };
        if effect(&contrast) == Effect::ChangesNeed {
            // A shorter run needs less whatever its values.
            if outcome.facts.iter().map(|it| it.calls).max() >= on_zeros.facts.iter().map(|it| it.calls).max() {
                self.least = self.least.min(other);
            }
            if other > self.highest.as_ref().map_or(plain, |highest| highest.price.needs_bytes) {
                (self.highest, self.worst) = (Some(outcome), contrast.kinds.clone());
            }
        }
        self.contrasts.push(contrast);
    }
}
