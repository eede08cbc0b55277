//! Sorts a holder's blocks by the loops and iterations that allocated them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use vramlens_protocol::census::{Growth, Kept, Loop};
use vramlens_protocol::probe::{Device, Site};

use crate::Ledger;
use crate::laps::Lap;

/// Fewer iterations than this are not worth sending.
const FEWEST_ITERATIONS: usize = 3;
const MOST_ALLOCATING_LINES: usize = 5;

/// The blocks that a holder leads to, by address: with the bytes that its tensors use, or 0 if only a graph does.
pub type Reached = FxHashMap<usize, u64>;

#[derive(Default)]
struct InLoop<'a> {
    /// By pass and index, which is the order of time.
    laps: BTreeMap<(u64, u64), (&'a Lap, Kept)>,
    allocated_at: BTreeMap<Site, u64>,
}

impl Ledger {
    pub fn growth(&self, reached: &Reached) -> Vec<Growth> {
        let mut loops: BTreeMap<(Device, usize), InLoop> = BTreeMap::new();
        for (address, &used) in reached {
            let Some(block) = self.blocks.get(address) else { continue };
            let used = used.min(block.size);
            for lap in block.lap.iter().flat_map(|lap| lap.outwards()) {
                let in_loop = loops.entry((block.device, lap.pass.header)).or_default();
                let (_, kept) = in_loop.laps.entry((lap.pass.serial, lap.index)).or_insert((lap, Kept::default()));
                kept.tensors += used;
                *(if used == 0 { &mut kept.graph } else { &mut kept.slack }) += block.size - used;
                if let Some(site) = self.book.sites(block.stack).last() {
                    *in_loop.allocated_at.entry(site).or_default() += block.size;
                }
            }
        }
        loops.into_iter().filter_map(|((device, _), in_loop)| self.summarise(device, in_loop)).collect()
    }

    fn summarise(&self, device: Device, in_loop: InLoop) -> Option<Growth> {
        let (laps, mut kept): (Vec<&Lap>, Vec<Kept>) = in_loop.laps.into_values().unzip();
        if laps.len() < FEWEST_ITERATIONS {
            return None;
        }
        let last = laps[laps.len() - 1];
        let passes = || laps.chunk_by(|a, b| a.pass.serial == b.pass.serial);
        // Work between two passes is the outer loop's, unless passes leave one iteration each.
        let longest = passes().max_by_key(|pass| pass.len()).filter(|pass| pass.len() > 1).unwrap_or(&laps);
        let (before, after) = (longest[0].work_before, longest[longest.len() - 1].work_before);
        kept.sort_by_key(Kept::total);
        let mut allocated_at: Vec<_> = in_loop.allocated_at.into_iter().collect();
        allocated_at.sort_by_key(|&(_, bytes)| Reverse(bytes));
        allocated_at.truncate(MOST_ALLOCATING_LINES);
        Some(Growth {
            device,
            in_loop: Loop {
                site: self.book.sources.statement(last.pass.header).site,
                is_callback: last.pass.is_callback,
                callers: self.book.sites(last.pass.callers).collect(),
                depth: last.outwards().count() as u32 - 1,
                inside_model: last.pass.inside_model,
            },
            iterations: laps.len() as u64,
            passes: passes().count() as u64,
            bytes: kept.iter().map(Kept::total).sum(),
            per_iteration: kept[kept.len() / 2],
            runs_backward: after.backwards > before.backwards,
            runs_model: after.model_allocations > before.model_allocations,
            allocated_at,
        })
    }
}
