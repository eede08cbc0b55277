//! Pairs the lines, devices and findings of two runs, across edits to the code.

mod sections;

use std::collections::{BTreeMap, BTreeSet};

use vramlens_protocol::comparison::{Comparison, LinePair, Pair};
use vramlens_protocol::gap::Hidden;
use vramlens_protocol::report::{Device, FORMAT, Place, Tagged};
use vramlens_protocol::report_peak::Peak;
use vramlens_semantic::line_mapping::earlier_lines;

use crate::annotated::{Listing, listings};
use crate::coverage::kinds::ONE_STEP;
use crate::json;
use crate::process::Process;
use crate::run_status::RunStatus;

pub use sections::{Section, sections};

pub struct Side<'a> {
    pub recording: String,
    /// The two sides' targets are taken to be versions of each other, whatever they are called.
    pub target: Option<&'a str>,
    pub processes: Vec<Process<'a>>,
    pub run_status: RunStatus,
}

impl Side<'_> {
    fn incomplete(&self) -> Option<Vec<String>> {
        let doubts = self.run_status.coverage.doubts(Hidden::Trends, u64::MAX).map(|unseen| match unseen.kind.hides {
            Hidden::Peak if unseen.kind != ONE_STEP => unseen.message.clone(),
            _ => format!("Not all was checked, because {}.", unseen.reason),
        });
        Some(Vec::from_iter(doubts)).filter(|doubts| !doubts.is_empty())
    }
}

/// Each file's lines in order, a notebook's cells joined.
type Files<'a> = BTreeMap<&'a str, BTreeMap<Place, &'a str>>;

pub fn build(before: &Side, after: &Side) -> Comparison {
    let (old_listings, new_listings) = (listings(&before.processes), listings(&after.processes));
    let (old_files, new_files) = (files(&old_listings), files(&new_listings));
    let mut earlier = BTreeMap::new();
    for (&file, new) in &new_files {
        let was_called = before.target.filter(|_| after.target == Some(file)).unwrap_or(file);
        let Some(old) = old_files.get(was_called) else { continue };
        let old_places: Vec<_> = old.keys().collect();
        let indices = earlier_lines(old.values().copied(), new.values().copied());
        earlier.extend(new.keys().zip(indices).filter_map(|(place, index)| Some((place, old_places[index?]))));
    }
    let then = |place: &Place| earlier.get(place).map(|&place| place.clone());
    let code = |files: &Files, place: &Place| Some(files.get(place.file.as_str())?.get(place)?.trim().to_owned());

    let [old, new] = [before, after].map(|side| {
        let mut report = json::build(&side.processes);
        report.notes.extend(side.run_status.footnotes());
        report
    });
    let lines = paired(
        old.lines,
        new.lines,
        |line| (line.place.clone(), (line.rank, line.process), line.device.clone()),
        |line| Some((then(&line.place)?, (line.rank, line.process), line.device.clone())),
    );
    let lines = lines.into_iter().map(|figures| {
        let code = match &figures {
            Pair { after: Some(line), .. } => code(&new_files, &line.place),
            Pair { before, .. } => before.as_ref().and_then(|line| code(&old_files, &line.place)),
        };
        LinePair { code: code.unwrap_or_default(), figures }
    });
    let device_key = |it: &Tagged<Device>| (it.rank, it.process, it.id.clone());
    let of = |side: &Side, note: String| format!("{}: {note}", side.recording);
    let notes =
        old.notes.into_iter().map(|note| of(before, note)).chain(new.notes.into_iter().map(|note| of(after, note)));
    Comparison {
        format: FORMAT,
        recordings: Pair { before: Some(before.recording.clone()), after: Some(after.recording.clone()) },
        incomplete: Pair { before: before.incomplete(), after: after.incomplete() },
        devices: paired(old.devices, new.devices, device_key, |it| Some(device_key(it))),
        peaks: paired(highest(old.peaks), highest(new.peaks), peak_key, |it| Some(peak_key(it))),
        lines: lines.collect(),
        findings: paired(
            old.findings,
            new.findings,
            |found| (found.place.clone(), found.kind.to_string()),
            |found| Some((then(&found.place)?, found.kind.to_string())),
        ),
        notes: notes.collect(),
    }
}

fn peak_key(peak: &Tagged<Peak>) -> (Option<u32>, Option<u32>, String) {
    (peak.rank, peak.process, peak.device.clone())
}

/// The first of each device is its highest.
fn highest(mut peaks: Vec<Tagged<Peak>>) -> Vec<Tagged<Peak>> {
    let mut seen = BTreeSet::new();
    peaks.retain(|peak| seen.insert(peak_key(peak)));
    peaks
}

fn files(listings: &[Listing]) -> Files<'_> {
    let mut files = Files::new();
    for Listing { name, text, .. } in listings {
        let lines = (1..).zip(text.lines()).map(|(line, code)| (name.at(line), code));
        files.entry(&name.file).or_default().extend(lines);
    }
    files
}

/// In the later run's order, then what only the earlier had. `key_before` gives what a later item's key was then.
fn paired<T, K: Ord>(
    before: Vec<T>,
    after: Vec<T>,
    key: impl Fn(&T) -> K,
    key_before: impl Fn(&T) -> Option<K>,
) -> Vec<Pair<T>> {
    let mut indices = BTreeMap::<K, BTreeSet<usize>>::new();
    for (index, item) in before.iter().enumerate() {
        indices.entry(key(item)).or_default().insert(index);
    }
    let mut before: Vec<_> = before.into_iter().map(Some).collect();
    let mut counterpart = |item: &T| before[indices.get_mut(&key_before(item)?)?.pop_first()?].take();
    let mut pairs: Vec<_> =
        after.into_iter().map(|item| Pair { before: counterpart(&item), after: Some(item) }).collect();
    pairs.extend(before.into_iter().flatten().map(|item| Pair { before: Some(item), after: None }));
    pairs
}
