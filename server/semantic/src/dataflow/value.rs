//! What is known of the followed tensor at one place.

use crate::syntax::{NodeKind, Syntax};

/// Where in a container the followed value is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot<'a> {
    Any,
    At(usize),
    Key(&'a str),
}

/// What is left of the tensor in a value.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Value<'a> {
    /// The containers around it, outermost last.
    pub slots: Vec<Slot<'a>>,
    pub is_detached: bool,
    /// The code has put it on a device of its own choosing.
    pub is_moved: bool,
    pub is_number: bool,
    /// It has come into its function as an argument, so it returns only to the calls that gave it.
    pub is_argument: bool,
}

impl<'a> Value<'a> {
    pub fn inside(mut self, slot: Slot<'a>) -> Self {
        self.slots.push(slot);
        self
    }

    /// The item at `wanted`; `None` where that is another.
    pub fn item(mut self, wanted: Slot) -> Option<Self> {
        match (self.slots.pop(), wanted) {
            (Some(Slot::At(a)), Slot::At(b)) if a != b => None,
            (Some(Slot::Key(a)), Slot::Key(b)) if a != b => None,
            _ => Some(self),
        }
    }

    /// Whether following it finds all that following `other` would.
    pub fn covers(&self, other: &Self) -> bool {
        self.slots.len() == other.slots.len()
            && self.slots.iter().zip(&other.slots).all(|(own, other)| own == other || *own == Slot::Any)
            && (!self.is_detached || other.is_detached)
            && (!self.is_moved || other.is_moved)
            && (!self.is_number || other.is_number)
            && (!self.is_argument || other.is_argument)
    }

    pub fn bare(self) -> Self {
        Value { slots: Vec::new(), ..self }
    }

    pub fn number(self) -> Self {
        Value { slots: Vec::new(), is_detached: true, is_moved: true, is_number: true, ..self }
    }
}

pub fn slot(key: Syntax<'_>) -> Slot<'_> {
    match key.kind() {
        NodeKind::Integer => key.text().parse().map_or(Slot::Any, Slot::At),
        NodeKind::String if key.text().starts_with(['\'', '"']) => Slot::Key(key.text().trim_matches(['\'', '"'])),
        _ => Slot::Any,
    }
}

/// Two spellings can be one key, and a list's positions can shift.
pub fn exact_slot(key: Syntax<'_>) -> Slot<'_> {
    let is_plain = key.kind() == NodeKind::String && !key.text().contains('\\');
    if is_plain { slot(key) } else { Slot::Any }
}

/// The same container after its items may have moved.
pub fn shuffled(mut value: Value<'_>) -> Value<'_> {
    value.slots.last_mut().into_iter().for_each(|slot| *slot = Slot::Any);
    value
}
