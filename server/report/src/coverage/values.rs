//! What the values that a program reads from the simulated GPU, which are all zeros, may hide.

use vramlens_protocol::report::Place;
use vramlens_protocol::simulation::ReadKind::{self, Branch, Count, Real, Selection};
use vramlens_protocol::simulation::{Contrast, Facts};
use vramlens_protocol::size::precise;

use super::Unseen;
use super::kinds::{VALUE_SETS_SHAPE, VALUES_MAY_ADD, VALUES_MAY_SAVE, VALUES_NOT_TRIED};
use crate::simulation::places;

/// A difference of under one part in this many is within the simulation's own error.
const MATERIAL: u64 = 50;

/// What other values than zeros were seen to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Any amount more may be needed.
    SetsShapes,
    EndsRun,
    ChangesNeed,
    Little,
}

pub fn effect(Contrast { kinds, is_cut_short, has_new_sizes, needs_bytes: [plain, other] }: &Contrast) -> Effect {
    match *is_cut_short {
        _ if are_numbers(kinds) && *has_new_sizes => Effect::SetsShapes,
        true if kinds.contains(&Selection) => Effect::SetsShapes,
        true => Effect::EndsRun,
        false if plain.abs_diff(*other) > plain / MATERIAL => Effect::ChangesNeed,
        false => Effect::Little,
    }
}

fn are_numbers(kinds: &[ReadKind]) -> bool {
    kinds.iter().all(|kind| matches!(kind, Count | Real))
}

/// The statement that read them, if there is just one and it is in a file.
fn place(all: &[Facts], kinds: &[ReadKind]) -> Option<Place> {
    let mut reads = all.iter().flat_map(|facts| &facts.reads).filter(|read| kinds.contains(&read.kind));
    let first = &reads.next()?.place;
    let (file, line) = first.rsplit_once(':').filter(|_| reads.all(|read| read.place == *first))?;
    Some(Place { file: file.to_owned(), cell: None, line: line.parse().ok()?, cell_name: None })
}

fn opening(all: &[Facts], kinds: &[ReadKind]) -> String {
    let what = if kinds.contains(&Selection) { "shapes" } else { "branches" };
    format!("values decide {what} at {}", places(all, kinds).unwrap_or_default())
}

pub fn of_contrast(all: &[Facts], contrast: &Contrast) -> Option<Unseen> {
    let (kinds, [plain, other]) = (&contrast.kinds, contrast.needs_bytes);
    let opening = opening(all, kinds);
    let unseen = match effect(contrast) {
        Effect::SetsShapes => {
            let at = places(all, kinds).unwrap_or_default();
            Unseen::because(VALUE_SETS_SHAPE, format!("values decide shapes at {at}, and are not simulated")).worded(format!(
                "Values that it reads from the GPU decide shapes, at {at}. They are not simulated, so it may need any amount more."
            ))
        }
        Effect::EndsRun if *kinds != [Real] => {
            let rest = "The program does not go on with other values than zeros, so what they may add was not seen";
            Unseen::because(VALUES_NOT_TRIED, format!("{opening}. {rest}"))
        }
        Effect::ChangesNeed => {
            let [zeros, ones] = [plain, other].map(precise);
            let reason =
                format!("{opening}. It needs {zeros} if all are zero or false, and {ones} if all are one or true");
            let kind = if other > plain { VALUES_MAY_ADD } else { VALUES_MAY_SAVE };
            Unseen { at_most: other.checked_sub(plain), ..Unseen::because(kind, reason) }
        }
        Effect::EndsRun | Effect::Little => return None,
    };
    Some(unseen.at(place(all, kinds)))
}

/// For conditions that turn out to be no gap.
pub fn reassurance(all: &[Facts], contrast: &Contrast) -> Option<String> {
    let opening = crate::text::capitalised(&opening(all, &contrast.kinds));
    let is_due = effect(contrast) == Effect::Little && !are_numbers(&contrast.kinds);
    is_due.then(|| format!("{opening}. With all of them true it needs much the same."))
}

/// For a run that has only the zeros to go by.
pub(crate) fn untried(all: &[Facts]) -> impl Iterator<Item = Unseen> {
    let selections = places(all, &[Selection]).map(|places| {
        let reason =
            format!("values decide shapes at {places}, and a mask or `nonzero` selects nothing on the simulated GPU");
        Unseen::because(VALUE_SETS_SHAPE, reason).at(place(all, &[Selection]))
    });
    let others = places(all, &[Branch, Count]).map(|places| {
        let reason = format!(
            "the program read values from the GPU at {places}, and got zeros. If they decide shapes or branches, a real \
             run may need more; `vramlens fit` and gates try other values"
        );
        Unseen::because(VALUES_NOT_TRIED, reason).at(place(all, &[Branch, Count]))
    });
    selections.into_iter().chain(others)
}
