//! What a heap snapshot asks of the ledger: whether one is due, and the facts about the blocks that it has found.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::{FxHashMap, FxHashSet};
use vramlens_protocol::heap::{Edge, Failure, GrowthId, HeapSnapshot, Holding, KeptBytes, Retraction, Role};
use vramlens_protocol::host::now;
use vramlens_protocol::peaks::Phase;
use vramlens_protocol::place::{Device, Site};
use vramlens_protocol::probe::MissedGrowth;

use crate::block::{Block, SearchResult};
use crate::floor::NOTABLE_BYTES;
use crate::growth::Reached;
use crate::iterations::LoopRun;
use crate::ledger::Ledger;

const MAX_ALLOCATING_LINES: usize = 5;
/// More of one stack's blocks than a step's own variables and graphs hold.
const MANY_BLOCKS: usize = 256;
/// In a GPU program, CPU tensors are followed from one part in this many of the host's memory.
const TRACKED_HOST_PART: u64 = 8;

impl Ledger {
    /// At a safe point: whether some stack has more alive than the last snapshot explained, or a heap snapshot is due for
    /// another reason. A growth signal outlasts a backward pass, which hides too much.
    pub fn take_growth_signal(&mut self) -> bool {
        self.has_growth_signal &= self.is_in_backward();
        let has_grown = || self.tables.stacks.all[1..].iter().any(|stack| stack.has_unexplained());
        !self.is_in_backward() && (self.is_snapshot_due || has_grown())
    }

    /// Whether a loop with a large growth has just ended. If so, a heap snapshot is due, for its final size.
    #[inline]
    pub fn take_loop_end(&mut self) -> bool {
        let has_ended = self.tables.has_watched_loop_ended;
        if has_ended {
            (self.tables.has_watched_loop_ended, self.is_snapshot_due) = (false, true);
        }
        has_ended
    }

    /// A backward pass is about to go through what this growth keeps.
    pub fn note_consumed(&mut self, GrowthId { first_block, in_loop }: GrowthId) {
        self.retractions.issued.push(self.tables.revision, Retraction::Consumed { first_block, in_loop });
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn bytes_of(&self, reached: &Reached) -> u64 {
        reached.keys().filter_map(|address| self.blocks.get(address)).map(|block| block.size).sum()
    }

    /// The bytes in the tensors that matter: those on GPUs if there are any.
    pub fn level(&self) -> u64 {
        self.totals.0.iter().filter(|(device, _)| self.is_tracked(*device)).map(|(_, totals)| totals.allocated).sum()
    }

    #[inline]
    pub fn has_gpu(&self) -> bool {
        self.totals.0.iter().any(|(device, _)| *device != Device::Cpu)
    }

    /// Beside a GPU, host memory is where results are meant to go, until they take much of it, or may once a
    /// stopped program goes on.
    #[inline]
    pub fn is_tracked(&self, device: Device) -> bool {
        let is_much = |limit| self.totals.find(device).is_some_and(|it| it.allocated >= limit / TRACKED_HOST_PART);
        device != Device::Cpu
            || !self.has_gpu()
            || self.status.is_stopped
            || self.status.host_limit.is_some_and(is_much)
    }

    /// Each block that matters: its address, device, size, and the phase that allocated it.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, Device, u64, Phase)> {
        let blocks = self.blocks.iter().filter(|(_, block)| self.is_tracked(block.device));
        blocks.map(|(&address, block)| (address, block.device, block.size, block.phase))
    }

    /// The address and size of each.
    pub fn cpu_blocks(&self) -> impl Iterator<Item = (usize, u64)> {
        self.blocks
            .iter()
            .filter(|(_, block)| block.device == Device::Cpu)
            .map(|(&address, block)| (address, block.size))
    }

    /// What a model has left alive, if the failing statement called it and is now working on its result.
    pub fn left_by_model(&self, failure: &Failure) -> impl Iterator<Item = usize> {
        let statement = failure.stack.last().copied().filter(|_| failure.phase == Phase::Other);
        let is_left = move |block: &Block| {
            block.phase == Phase::Forward
                && !block.tag.detail.form.is_workspace()
                && statement.is_some_and(|statement| self.tables.sites(block.stack).any(|site| site == statement))
        };
        self.blocks.iter().filter(move |(_, block)| is_left(block)).map(|(&address, _)| address)
    }

    /// The blocks that matter and are not among those `found`.
    pub fn unreached(&self, found: &Reached) -> Reached {
        self.blocks().filter(|(address, ..)| !found.contains_key(address)).map(|(address, ..)| (address, 0)).collect()
    }

    /// The blocks that were allocated where one of these was.
    pub fn alike(&self, addresses: &[usize]) -> FxHashSet<usize> {
        let stacks: FxHashSet<_> = addresses.iter().filter_map(|it| Some(self.blocks.get(it)?.stack)).collect();
        self.blocks.iter().filter(|(_, block)| stacks.contains(&block.stack)).map(|(&address, _)| address).collect()
    }

    /// `unreached` for a walk that was cut short. If it has sampled one block of a stack in a container that it left
    /// unopened, or has found many, the others are probably there too.
    pub fn unreached_so_far(&self, found: &Reached, sampled_tensors: &[usize]) -> Reached {
        let stack_of = |address| Some(self.blocks.get(address)?.stack);
        let mut known = vec![0; self.tables.stacks.all.len()];
        found.keys().filter_map(stack_of).for_each(|stack| known[stack] += 1);
        sampled_tensors.iter().filter_map(stack_of).for_each(|stack| known[stack] = MANY_BLOCKS);
        let blocks = self.blocks.iter().filter(|(address, block)| {
            known[block.stack] < MANY_BLOCKS && self.is_tracked(block.device) && !found.contains_key(address)
        });
        blocks.map(|(&address, _)| (address, 0)).collect()
    }

    /// Whether enough of these blocks have lasted. What a search has found is looked at again only where no
    /// work is waiting.
    pub fn are_worth_a_search(&self, unreached: &Reached, is_between_runs: bool, may_take_long: bool) -> bool {
        let is_due = |block: &&Block| match block.search_result {
            SearchResult::Never => is_between_runs || block.steps_since(self.tables.work) >= 4,
            SearchResult::Found => is_between_runs || may_take_long,
            SearchResult::NotFound => false,
        };
        let blocks = unreached.keys().filter_map(|address| self.blocks.get(address));
        blocks.filter(is_due).map(|block| block.size).sum::<u64>() >= NOTABLE_BYTES
    }

    /// `hopeless` are the unreached blocks that no Python object leads to, such as cuBLAS's workspaces.
    pub fn mark_searched(&mut self, unreached: &Reached, hopeless: &Reached) {
        for address in unreached.keys() {
            let search_result =
                if hopeless.contains_key(address) { SearchResult::NotFound } else { SearchResult::Found };
            self.blocks.get_mut(address).into_iter().for_each(|block| block.search_result = search_result);
        }
    }

    /// Sums up blocks of one device. Returns the address of the largest too.
    pub fn holding(&self, role: Role, reached: &Reached) -> Option<(Holding, usize)> {
        let blocks =
            || reached.iter().filter_map(|(&address, &used)| Some((self.blocks.get(&address)?, address, used)));
        let (largest, address, _) = blocks().max_by_key(|(block, ..)| block.rank())?;
        let mut kept = KeptBytes::default();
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
            stack: self.tables.sites(largest.stack).collect(),
            steps_since: largest.steps_since(self.tables.work),
            allocated_at: self.allocating_lines(blocks().map(|(block, ..)| block)),
            lacks_optimizer: false,
            earlier: None,
        };
        Some((holding, address))
    }

    pub(crate) fn allocating_lines<'a>(&self, blocks: impl IntoIterator<Item = &'a Block>) -> Vec<(Site, u64)> {
        let mut by_site = BTreeMap::<Site, u64>::new();
        for block in blocks {
            if let Some(site) = self.tables.sites(block.stack).last() {
                *by_site.entry(site).or_default() += block.size;
            }
        }
        let mut lines: Vec<_> = by_site.into_iter().collect();
        lines.sort_by_key(|&(_, bytes)| Reverse(bytes));
        lines.truncate(MAX_ALLOCATING_LINES);
        lines
    }

    /// For each large growth that is still going, the iteration by which it would be seen to have stopped, and the next
    /// of the loop around it. The ends of its loops are watched too.
    fn follow_ups(&self, snapshot: &HeapSnapshot) -> Vec<(Arc<LoopRun>, u64)> {
        let all = snapshot.holders.iter().flat_map(|holder| &holder.growth);
        let going =
            all.filter(|growth| growth.bytes >= NOTABLE_BYTES && growth.later_iterations < growth.plateau_iterations());
        let mut due = Vec::new();
        for growth in going {
            let block = self.blocks.values().find(|block| block.event == growth.first_block);
            let mut around = block.into_iter().flat_map(Block::iterations);
            let Some(iteration) = around.find(|iteration| iteration.loop_run.site == growth.in_loop.site) else {
                continue;
            };
            iteration.outwards().for_each(|around| around.loop_run.is_watched.store(true, Ordering::Relaxed));
            let wait = growth.plateau_iterations() + self.overlap(&iteration.loop_run) + 1;
            due.push((iteration.loop_run.clone(), iteration.loop_run.latest() + wait));
            let outer = iteration.loop_run.outer.as_ref().filter(|outer| outer.later_iterations() == 0);
            due.extend(outer.map(|outer| (outer.loop_run.clone(), outer.index + 1)));
        }
        due
    }

    pub fn note_missed_snapshot(&mut self, because: &str) {
        self.tables.stacks.mark_missed();
        self.status.missed_growth = self.largest_missed(because.to_owned());
    }

    fn largest_missed(&self, because: String) -> Option<MissedGrowth> {
        let missed = self.tables.stacks.all.iter().enumerate().filter(|(_, stack)| stack.missed_bytes > 0);
        let (id, stack) = missed.max_by_key(|(_, stack)| stack.missed_bytes)?;
        Some(MissedGrowth { site: self.tables.sites(id).last()?, bytes: stack.missed_bytes, because })
    }

    /// Publishes a heap snapshot, and watches the first block of each growth to see whether it is let go.
    pub fn add_snapshot(&mut self, snapshot: HeapSnapshot) -> Arc<HeapSnapshot> {
        self.tables.stacks.mark_explained();
        if snapshot.holdings.is_some()
            && !self.is_in_backward()
            && let Some(missed) = self.status.missed_growth.take()
        {
            self.tables.stacks.mark_seen();
            self.status.missed_growth = self.largest_missed(missed.because);
        }
        self.is_snapshot_due = false;
        let mut watched = FxHashMap::<u64, Vec<Site>>::default();
        let lasting = snapshot.holders.iter().filter(|holder| !holder.retainer.passes(Edge::Cycle));
        for growth in lasting.flat_map(|holder| &holder.growth).filter(|growth| !growth.is_concatenated) {
            watched.entry(growth.first_block).or_default().push(growth.in_loop.site);
            self.within_calls.watch(growth);
        }
        self.retractions.watch(watched);
        self.retractions.follow_ups = self.follow_ups(&snapshot);
        let snapshot = Arc::new(HeapSnapshot { time: now(), cell: self.cell(), held: self.held(), ..snapshot });
        self.publish_snapshot(snapshot.clone());
        snapshot
    }
}
