//! What each way of saving memory is worth, and the fewest of them that make the job fit.

use anyhow::Result;
use vramlens_protocol::fit::{Combination, Fit, PricedOption};
use vramlens_protocol::simulation::Change;

use super::outcome::Outcome;
use super::trials::{Setup, Trials};

fn with(setup: &Setup, changes: &[Change]) -> Setup {
    Setup { changes: changes.to_vec(), ..setup.clone() }
}

pub fn run_each(trials: &Trials, setup: &Setup, changes: Vec<Change>) -> Result<Vec<(Change, Outcome)>> {
    let outcomes = trials.run_all(changes.chunks(1).map(|single| with(setup, single)))?;
    Ok(changes.into_iter().zip(outcomes).collect())
}

pub fn price(trials: &Trials, setup: &Setup, singles: Vec<(Change, Outcome)>, fit: &mut Fit) -> Result<()> {
    let mut working = Vec::new();
    for (change, outcome) in singles {
        let (id, title, price) = (change.id.clone(), title(&change.id).to_owned(), outcome.price);
        if let Some(failure) = outcome.failure() {
            fit.notes.push(format!("The option {id} does not work here. {failure}"));
            continue;
        }
        let fits = price.needs_bytes <= fit.memory_bytes;
        fit.options.push(PricedOption { id, title, line: change.line.clone(), fits, price });
        working.push(change);
    }
    if fit.fits != Some(false) {
        return Ok(());
    }
    let singles = fit.options.iter().map(|option| Combination { ids: vec![option.id.clone()], price: option.price });
    let mut priced: Vec<_> = singles.collect();
    for length in 2.. {
        priced.retain(|combination| combination.price.needs_bytes <= fit.memory_bytes);
        fit.combination = priced.into_iter().min_by_key(|combination| combination.price.needs_bytes);
        if fit.combination.is_some() || length > working.len() {
            break;
        }
        let sets = subsets(&working, length);
        let outcomes = sets.iter().zip(trials.run_all(sets.iter().map(|set| with(setup, set)))?);
        let combination = |(set, outcome): (&Vec<Change>, Outcome)| {
            let ids = set.iter().map(|change| change.id.clone()).collect();
            outcome.failure().is_none().then_some(Combination { ids, price: outcome.price })
        };
        priced = outcomes.filter_map(combination).collect();
    }
    Ok(())
}

fn subsets(changes: &[Change], length: usize) -> Vec<Vec<Change>> {
    let chosen = |bits: u32| (0..).zip(changes).filter(move |(index, _)| bits >> index & 1 == 1).map(|it| it.1.clone());
    (0..1u32 << changes.len())
        .filter(|bits| bits.count_ones() as usize == length)
        .map(|it| chosen(it).collect())
        .collect()
}

fn title(id: &str) -> &str {
    match id {
        "checkpointing" => "Checkpoint the repeated blocks",
        "bf16-autocast" => "Compute in bfloat16 with autocast",
        "fused-optimizer" => "Use the fused optimizer",
        _ => id,
    }
}
