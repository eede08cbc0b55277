//! What was not seen of a run. Gates, pytest's markers, `fit` and the report's headline all go by this one account.
//!
//! To add a kind of gap, list it in `kinds.rs`, and call `Coverage::add` where its facts are.

pub mod kinds;
pub(crate) mod probes;
pub(crate) mod simulated;
pub mod values;
pub(crate) mod work;

use vramlens_protocol::gap::{Gap, Hidden, MayNeed};
use vramlens_protocol::report::Place;

use self::kinds::{GapKind, Told};
use crate::text::capitalised;

#[derive(Clone, PartialEq)]
pub struct Unseen {
    pub kind: GapKind,
    /// It follows "because".
    pub reason: String,
    pub message: String,
    pub place: Option<Place>,
    /// How much it can add, if that is known.
    pub at_most: Option<u64>,
}

impl Unseen {
    pub fn because(kind: GapKind, reason: impl Into<String>) -> Unseen {
        let reason = reason.into();
        let message = match kind.told {
            Told::First => format!("Figures are incomplete: {reason}."),
            Told::InNotes | Told::Elsewhere => capitalised(&reason) + ".",
        };
        Unseen { kind, reason, message, place: None, at_most: None }
    }

    /// With other words for the report than for a gate.
    pub fn worded(self, message: impl Into<String>) -> Unseen {
        Unseen { message: message.into(), ..self }
    }

    pub fn at(self, place: Option<Place>) -> Unseen {
        Unseen { place, ..self }
    }

    fn to_json(&self) -> Gap {
        let (GapKind { id, may_need, hides, .. }, place) = (self.kind, self.place.as_ref());
        Gap {
            id: id.to_owned(),
            may_need,
            hides,
            at_most_bytes: self.at_most,
            message: self.message.clone(),
            file: place.map(|place| place.file.clone()),
            cell: place.and_then(|place| place.cell),
            line: place.map(|place| place.line),
        }
    }
}

#[derive(Clone, Default)]
pub struct Coverage(Vec<Unseen>);

impl Coverage {
    pub fn add(&mut self, unseen: Unseen) {
        self.0.extend(Some(unseen).filter(|unseen| !self.0.contains(unseen)));
    }

    pub fn remove(&mut self, kind: GapKind) {
        self.0.retain(|unseen| unseen.kind != kind);
    }

    pub fn has(&self, kind: GapKind) -> bool {
        self.0.iter().any(|unseen| unseen.kind == kind)
    }

    /// The gaps that could turn a pass into a failure, for a question about that much. `room` is how many bytes the
    /// answer has to spare.
    pub fn doubts(&self, about: Hidden, room: u64) -> impl Iterator<Item = &Unseen> {
        let could_turn = move |it: &&Unseen| it.kind.hides >= about && it.at_most.is_none_or(|bytes| bytes > room);
        self.0.iter().filter(|it| it.kind.may_need != MayNeed::Less).filter(could_turn)
    }

    /// Whether a job that is seen not to fit could do so after all.
    pub fn may_need_less(&self) -> bool {
        self.0.iter().any(|it| it.kind.hides == Hidden::Peak && it.kind.may_need != MayNeed::More)
    }

    pub(crate) fn hides_peak(&self) -> bool {
        self.doubts(Hidden::Peak, u64::MAX).next().is_some()
    }

    pub fn messages(&self, told: Told) -> impl Iterator<Item = String> {
        self.0.iter().filter(move |it| it.kind.told == told).map(|it| it.message.clone())
    }

    pub fn to_json(&self) -> Vec<Gap> {
        self.0.iter().map(Unseen::to_json).collect()
    }
}

impl Extend<Unseen> for Coverage {
    fn extend<T: IntoIterator<Item = Unseen>>(&mut self, all: T) {
        all.into_iter().for_each(|unseen| self.add(unseen));
    }
}

impl IntoIterator for Coverage {
    type Item = Unseen;
    type IntoIter = std::vec::IntoIter<Unseen>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
