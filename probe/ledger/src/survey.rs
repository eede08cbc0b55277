//! What a census asks of the ledger: whether one is due, and the facts about the blocks that it has found.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use vramlens_protocol::census::{Census, Holding, Kept, Link, Role};
use vramlens_protocol::host::now;
use vramlens_protocol::peaks::Phase;
use vramlens_protocol::probe::{Device, Site};

use crate::blocks::Block;
use crate::{Ledger, Reached};

const MOST_ALLOCATING_LINES: usize = 5;
/// Less than this is not worth a census of its own, nor a search of the whole heap.
pub const NOTABLE_BYTES: u64 = 8 << 20;
/// Memory that outlasts this many calls of a model and backward passes belongs to no one step.
const LASTING_STEPS: usize = 6;

/// Notices when the level between steps has risen for good.
#[derive(Default)]
pub struct Floor {
    latest: [u64; LASTING_STEPS],
    surveyed: u64,
}

impl Floor {
    pub fn has_risen(&mut self, level: u64) -> bool {
        self.latest.rotate_left(1);
        self.latest[LASTING_STEPS - 1] = level;
        let floor = self.latest.into_iter().min().unwrap_or(0);
        let has_risen = floor >= self.surveyed + NOTABLE_BYTES.max(self.surveyed / 4);
        self.surveyed = if has_risen { floor } else { self.surveyed.min(floor) };
        has_risen
    }
}

impl Ledger {
    /// Whether some stack has more alive than the last census explained, or the floor has risen.
    pub fn has_growth(&self) -> bool {
        self.floor_has_risen || self.book.stacks.all[1..].iter().any(|stack| stack.has_unexplained())
    }

    /// The bytes in the tensors that matter: those on GPUs if there are any.
    pub fn level(&self) -> u64 {
        self.totals.0.iter().filter(|(device, _)| self.matters(*device)).map(|(_, totals)| totals.allocated).sum()
    }

    /// Beside a GPU, host memory is where results are meant to go.
    pub(crate) fn matters(&self, device: Device) -> bool {
        device != Device::Cpu || self.totals.0.iter().all(|(known, _)| *known == Device::Cpu)
    }

    /// Each block that matters: its address, device, size, and the phase that allocated it.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, Device, u64, Phase)> {
        let blocks = self.blocks.iter().filter(|(_, block)| self.matters(block.device));
        blocks.map(|(&address, block)| (address, block.device, block.size, block.phase))
    }

    /// The blocks that matter and are not among those `found`.
    pub fn strays(&self, found: &FxHashSet<usize>) -> Reached {
        self.blocks().filter(|(address, ..)| !found.contains(address)).map(|(address, ..)| (address, 0)).collect()
    }

    /// Whether enough of these blocks have lasted, with no search for their holder having failed yet.
    pub fn are_worth_seeking(&self, strays: &Reached, is_at_rest: bool) -> bool {
        let has_lasted = |block: &&Block| is_at_rest || block.steps + 4 <= self.book.work.steps();
        let blocks = strays.keys().filter_map(|address| self.blocks.get(address)).filter(has_lasted);
        blocks.filter(|block| !block.was_sought).map(|block| block.size).sum::<u64>() >= NOTABLE_BYTES
    }

    /// Notes that no Python object leads to these blocks, as with cuBLAS's workspaces.
    pub fn mark_sought(&mut self, strays: &Reached) {
        for address in strays.keys() {
            self.blocks.get_mut(address).into_iter().for_each(|block| block.was_sought = true);
        }
    }

    /// Sums up blocks of one device. Returns the address of the largest too.
    pub fn holding(&self, role: Role, reached: &Reached) -> Option<(Holding, usize)> {
        let blocks =
            || reached.iter().filter_map(|(&address, &used)| Some((self.blocks.get(&address)?, address, used)));
        let (largest, address, _) = blocks().max_by_key(|(block, ..)| block.rank())?;
        let mut kept = Kept::default();
        blocks().for_each(|(block, _, used)| kept.add(block.size, used));
        let holding = Holding {
            device: largest.device,
            role,
            owners: Vec::new(),
            kept,
            blocks: blocks().count() as u64,
            shape: None,
            dtype: None,
            largest_block: largest.event,
            stack: self.book.sites(largest.stack).collect(),
            steps_since: self.book.work.steps() - largest.steps,
            allocated_at: self.allocating_lines(blocks().map(|(block, ..)| block)),
        };
        Some((holding, address))
    }

    pub(crate) fn allocating_lines<'a>(&self, blocks: impl IntoIterator<Item = &'a Block>) -> Vec<(Site, u64)> {
        let mut by_site = BTreeMap::<Site, u64>::new();
        for block in blocks {
            if let Some(site) = self.book.sites(block.stack).last() {
                *by_site.entry(site).or_default() += block.size;
            }
        }
        let mut lines: Vec<_> = by_site.into_iter().collect();
        lines.sort_by_key(|&(_, bytes)| Reverse(bytes));
        lines.truncate(MOST_ALLOCATING_LINES);
        lines
    }

    /// Publishes a census, and watches the first block of each growth to see whether it is let go.
    pub fn add_census(&mut self, census: Census) -> Arc<Census> {
        self.book.stacks.mark_explained();
        self.floor_has_risen = false;
        let mut watched = FxHashMap::<u64, Vec<Site>>::default();
        let lasting = census.holders.iter().filter(|holder| !holder.route.passes(Link::Cycle));
        for growth in lasting.flat_map(|holder| &holder.growth).filter(|growth| !growth.swells) {
            watched.entry(growth.first_block).or_default().push(growth.in_loop.site);
        }
        self.second_thoughts.watch(watched);
        let census = Arc::new(Census { time: now(), cell: self.cell, held: self.held(), ..census });
        self.censuses.push(self.book.revision, census.clone());
        census
    }
}
