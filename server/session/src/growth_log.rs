//! What the snapshots so far have shown of the holders that grow.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use vramlens_protocol::heap::{Growth, HeapSnapshot, Holder, Holding, RetainerPath};
use vramlens_protocol::place::{Site, SourceId};

use crate::series::Series;

const MAX_FIRST_BLOCKS: usize = 1024;

/// A holder as one snapshot found it.
#[derive(Clone)]
pub struct HolderSample {
    pub snapshot: Arc<HeapSnapshot>,
    index: usize,
}

impl HolderSample {
    pub fn holder(&self) -> &Holder {
        &self.snapshot.holders[self.index]
    }

    fn bytes(&self) -> Option<u64> {
        self.holder().growth.iter().map(|growth| growth.bytes).max()
    }
}

/// What is known of the holders that grow.
#[derive(Clone, Default)]
pub struct GrowthLog {
    /// The most that each holder had in the same loops, by the cell that was running.
    samples: BTreeMap<(String, Vec<Site>), BTreeMap<Option<SourceId>, HolderSample>>,
    /// By the loop, and the last name of the holder.
    marks: BTreeSet<(Site, String, Mark)>,
    /// The latest growths' first blocks, each with the last name of its holder.
    first_blocks: VecDeque<(u64, String)>,
    /// By the loop, and the holder's path.
    series: BTreeMap<(Site, String), Series>,
    /// When a cell or the script last ended.
    last_rest: Option<u64>,
}

/// What a holder was seen to do after a snapshot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// It let go of its oldest block while its loop went on.
    Emptied,
    /// The same while a loop around its own went on.
    Renewed,
    /// Its statement's memory fell by half while its loop went on.
    Shrank,
    /// A backward pass went through its graph.
    Consumed,
}

impl GrowthLog {
    pub fn add(&mut self, snapshot: &Arc<HeapSnapshot>) {
        self.last_rest = self.last_rest.max(snapshot.is_between_runs.then_some(snapshot.time));
        for (index, holder) in snapshot.holders.iter().enumerate() {
            holder.growth.iter().for_each(|growth| self.follow(holder, growth));
            let sample = HolderSample { snapshot: snapshot.clone(), index };
            let identity = (whole_name(holder), holder.growth.iter().map(|growth| growth.in_loop.site).collect());
            let runs = self.samples.entry(identity).or_default();
            // What an earlier cell left is that cell's doing, and goes when that cell runs again.
            let is_leftover = |known: &HolderSample| known.bytes() >= sample.bytes() && shares_memory(known, holder);
            let is_news = match runs.get(&snapshot.cell) {
                Some(known) => known.bytes() <= sample.bytes() || has_stopped(holder),
                None => !runs.values().any(is_leftover),
            };
            if is_news {
                runs.insert(snapshot.cell, sample);
            }
        }
    }

    fn follow(&mut self, holder: &Holder, growth: &Growth) {
        let (site, named) = (growth.in_loop.site, (growth.first_block, last_name(holder)));
        let has_fallen = self.series.entry((site, whole_name(holder))).or_default().add(growth);
        if has_fallen && growth.in_loop.depth == 0 {
            self.marks.insert((site, named.1.clone(), Mark::Shrank));
        } else if has_fallen && growth.is_concatenated {
            self.marks.insert((site, named.1.clone(), Mark::Renewed));
        }
        if !self.first_blocks.contains(&named) {
            self.first_blocks.push_front(named);
            self.first_blocks.truncate(MAX_FIRST_BLOCKS);
        }
    }

    fn retain(&mut self, keeps: impl Fn(&HolderSample) -> bool) {
        self.samples.values_mut().for_each(|runs| runs.retain(|_, sample| keeps(sample)));
        self.samples.retain(|_, runs| !runs.is_empty());
    }

    /// The growth that the snapshot of a failure shows, and what earlier ones showed that it could not.
    pub(crate) fn still_held(&self, snapshot: &Arc<HeapSnapshot>) -> GrowthLog {
        let is_nameless = |holder: &Holder| holder.retainer.has_no_variable();
        let has_it = |holder: &Holder, holding: &Holding| {
            if is_nameless(holder) {
                holding.owners.iter().all(RetainerPath::has_no_variable)
            } else {
                holding.owners.iter().any(|owner| owner.path.first() == holder.retainer.path.first())
            }
        };
        let mut growths = self.clone();
        // In a backward pass a heap snapshot finds no holders, and it searches for nameless ones only now and then.
        growths.retain(|sample| {
            let holder = sample.holder();
            let is_unseen = snapshot.holders.iter().all(|seen| is_nameless(holder) && !is_nameless(seen));
            is_unseen && snapshot.holdings.as_ref().is_none_or(|all| all.iter().any(|holding| has_it(holder, holding)))
        });
        growths.add(snapshot);
        growths
    }

    /// The last names of the holders whose growth begins with this block.
    pub(crate) fn names_beginning_with(&self, first_block: u64) -> Vec<String> {
        self.first_blocks.iter().filter(|(block, _)| *block == first_block).map(|(_, name)| name.clone()).collect()
    }

    pub(crate) fn mark(&mut self, names: &[String], in_loop: Site, mark: Mark) {
        self.marks.extend(names.iter().map(|name| (in_loop, name.clone(), mark)));
    }

    pub(crate) fn forget(&mut self, source: SourceId) {
        self.retain(|sample| sample.snapshot.cell != Some(source));
        self.marks.retain(|(site, ..)| site.source != source);
        self.series.retain(|(site, _), _| site.source != source);
    }

    pub fn samples(&self) -> impl Iterator<Item = &HolderSample> {
        self.samples.values().flat_map(BTreeMap::values)
    }

    pub fn has(&self, holder: &Holder, growth: &Growth, mark: Mark) -> bool {
        self.marks.contains(&(growth.in_loop.site, last_name(holder), mark))
    }

    pub fn series(&self, holder: &Holder, growth: &Growth) -> Option<&Series> {
        self.series.get(&(growth.in_loop.site, whole_name(holder)))
    }

    /// Whether the cell or script of a sample has come to its end.
    pub fn has_rested_since(&self, sample: &HolderSample) -> bool {
        self.last_rest >= Some(sample.snapshot.time)
    }
}

fn whole_name(holder: &Holder) -> String {
    if holder.is_remainder { last_name(holder) } else { holder.retainer.path.concat() }
}

fn last_name(holder: &Holder) -> String {
    if holder.is_remainder {
        return "…".to_owned();
    }
    holder.retainer.path.iter().rfind(|piece| !piece.starts_with('[')).cloned().unwrap_or_default()
}

pub(crate) fn begins_with(holder: &Holder, first_block: u64) -> bool {
    holder.growth.iter().any(|growth| growth.first_block == first_block)
}

fn has_stopped(holder: &Holder) -> bool {
    holder.growth.iter().any(|growth| growth.later_iterations >= growth.plateau_iterations())
}

fn shares_memory(known: &HolderSample, holder: &Holder) -> bool {
    let first_blocks = |holder: &Holder| holder.growth.iter().map(|growth| growth.first_block).min();
    first_blocks(known.holder()) == first_blocks(holder)
}
