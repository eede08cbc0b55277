//! What a report must say of a run on the simulated GPU.

use std::collections::BTreeSet;

use vramlens_protocol::simulation::{Facts, ReadKind};
use vramlens_protocol::size::precise;

pub const LABEL: &str = "Simulated: no real GPU was used, and nothing was computed.";
const MAX_PLACES: usize = 3;

pub fn card(bytes: u64) -> String {
    format!("Every figure is simulated, on a card of {}. Nothing that the program wrote was kept.", precise(bytes))
}

/// For a program that has ended with this message.
pub fn unwritable(ending: &str) -> Option<String> {
    let sentence = "Linux cannot pretend to write beneath a folder of another user or group. Name the folder in an \
        argument or in an environment variable, and vramlens prepares it.";
    ending.contains("[Errno 75]").then(|| sentence.to_owned())
}

/// Where values of these kinds were read, such as `a.py:1, b.py:2 and 3 more`.
pub fn places(all: &[Facts], kinds: &[ReadKind]) -> Option<String> {
    let reads = all.iter().flat_map(|facts| &facts.reads).filter(|read| kinds.contains(&read.kind));
    let mut seen = BTreeSet::new();
    let places: Vec<_> = reads.map(|read| read.place.as_str()).filter(|place| seen.insert(*place)).collect();
    let (named, rest) = places.split_at(places.len().min(MAX_PLACES));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    (!named.is_empty()).then(|| named.join(", ") + &more)
}
