//! What is kept of a process's censuses. Its size follows the holders, not the length of the run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use vramlens_protocol::census::{Census, Holder, Withdrawal};
use vramlens_protocol::probe::{Site, SourceId};

const MOST_RUNNING: usize = 64;

/// A holder as one census found it.
pub struct Sighted {
    pub census: Arc<Census>,
    index: usize,
}

impl Sighted {
    pub fn holder(&self) -> &Holder {
        &self.census.holders[self.index]
    }

    fn bytes(&self) -> Option<u64> {
        self.holder().growth.iter().map(|growth| growth.bytes).max()
    }
}

#[derive(Default)]
pub struct Evidence {
    /// The most that each holder had in the same loops, by the cell that was running.
    sightings: BTreeMap<(String, Vec<Site>), BTreeMap<Option<SourceId>, Sighted>>,
    /// Loops and the last names of their holders: those that let go while the loop went on.
    emptied: BTreeSet<(Site, String)>,
    /// Likewise, those whose graphs a backward pass has used.
    consumed: BTreeSet<(Site, String)>,
    /// The censuses at the end of the last two cells, the later last.
    pub(super) rests: Vec<Arc<Census>>,
    /// Those of the running cell, or of the script.
    pub(super) running: Vec<Arc<Census>>,
    /// The first failure at each statement, and how many there have been.
    pub(super) failures: BTreeMap<Site, (Arc<Census>, u64)>,
    /// The latest that divided up the memory.
    pub latest: Option<Arc<Census>>,
}

fn last_name(holder: &Holder) -> String {
    holder.route.path.iter().rfind(|piece| !piece.starts_with('[')).cloned().unwrap_or_default()
}

impl Evidence {
    pub fn add(&mut self, census: &Arc<Census>) {
        for (index, holder) in census.holders.iter().enumerate() {
            let sighted = Sighted { census: census.clone(), index };
            let identity =
                (holder.route.path.concat(), holder.growth.iter().map(|growth| growth.in_loop.site).collect());
            let runs = self.sightings.entry(identity).or_default();
            // What an earlier cell left is that cell's doing, and goes when that cell runs again.
            let is_leftover = |known: &Sighted| known.bytes() >= sighted.bytes() && shares_memory(known, holder);
            let is_news = match runs.get(&census.cell) {
                Some(known) => known.bytes() <= sighted.bytes() || has_stopped(holder),
                None => !runs.values().any(is_leftover),
            };
            if is_news {
                runs.insert(census.cell, sighted);
            }
        }
        if let Some(&site) = census.failure.as_ref().and_then(|failure| failure.stack.last()) {
            self.failures.entry(site).or_insert((census.clone(), 0)).1 += 1;
        }
        if census.holdings.is_none() {
            return;
        }
        self.latest = Some(census.clone());
        let (kept, most) = if census.is_at_rest { (&mut self.rests, 2) } else { (&mut self.running, MOST_RUNNING) };
        kept.push(census.clone());
        kept.drain(..kept.len().saturating_sub(most));
        if census.is_at_rest && census.cell.is_some() {
            self.running.clear();
        }
    }

    pub fn withdraw(&mut self, withdrawal: Withdrawal) {
        let (first_block, in_loop, marked) = match withdrawal {
            Withdrawal::Emptied { first_block, in_loop } => (first_block, in_loop, &mut self.emptied),
            Withdrawal::Consumed { first_block, in_loop } => (first_block, in_loop, &mut self.consumed),
            Withdrawal::Failure { block } => {
                let is_it = |census: &Census| census.failure.as_ref().is_some_and(|failure| failure.block == block);
                return self.failures.retain(|_, (census, _)| !is_it(census));
            }
        };
        let holders = self.sightings.values().flat_map(BTreeMap::values).map(Sighted::holder);
        let meant = holders.filter(|holder| holder.growth.iter().any(|growth| growth.first_block == first_block));
        marked.extend(meant.map(|holder| (in_loop, last_name(holder))));
    }

    /// Drops what was seen while a cell ran, as it runs again.
    pub fn forget(&mut self, source: SourceId) {
        self.sightings.values_mut().for_each(|runs| drop(runs.remove(&Some(source))));
        self.sightings.retain(|_, runs| !runs.is_empty());
        self.failures.retain(|_, (census, _)| census.cell != Some(source));
        self.emptied.retain(|(site, _)| site.source != source);
        self.consumed.retain(|(site, _)| site.source != source);
    }

    pub(super) fn sightings(&self) -> impl Iterator<Item = &Sighted> {
        self.sightings.values().flat_map(BTreeMap::values)
    }

    pub(super) fn was_emptied(&self, holder: &Holder, in_loop: Site) -> bool {
        self.emptied.contains(&(in_loop, last_name(holder)))
    }

    pub(super) fn was_consumed(&self, holder: &Holder, in_loop: Site) -> bool {
        self.consumed.contains(&(in_loop, last_name(holder)))
    }
}

fn has_stopped(holder: &Holder) -> bool {
    holder.growth.iter().any(|growth| growth.later_iterations >= growth.quiet_spell())
}

fn shares_memory(known: &Sighted, holder: &Holder) -> bool {
    let first_blocks = |holder: &Holder| holder.growth.iter().map(|growth| growth.first_block).min();
    first_blocks(known.holder()) == first_blocks(holder)
}
