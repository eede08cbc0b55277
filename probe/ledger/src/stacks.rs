//! The distinct stacks of user statements, and how much each has alive.

use rustc_hash::FxHashMap;
use vramlens_protocol::place::Device;

use crate::concat_growth::ConcatGrowth;
use crate::ids::{StackId, StatementId};
use crate::iterations::Iteration;
use crate::lines::PerDevice;

/// Fewer blocks than this from one stack are no sign of growth.
const GROWTH_BLOCKS: u64 = 6;
const GROWTH_BYTES: u64 = 256 << 10;
/// No finding is smaller.
const MIN_MISSED_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub struct Stack {
    /// Outermost first, each once however deep the recursion.
    pub statements: Vec<StatementId>,
    pub live_bytes: u64,
    pub live_blocks: u64,
    /// The change that its statements' figures still lack.
    pub unsettled: PerDevice<i64>,
    pub largest: PerDevice<u64>,
    pub concat_growth: ConcatGrowth,
    /// The level that a heap snapshot has already explained.
    explained_bytes: u64,
    /// The levels that have raised a growth signal, at any moment and as an iteration began. What is gone again before a
    /// snapshot can see it, such as an operation's temporaries, must not raise one in every step.
    signalled_peak: u64,
    signalled_floor: u64,
    iteration: (u64, u64),
    /// The floor that called for a heap snapshot and got none.
    pub missed_bytes: u64,
}

impl Stack {
    /// Whether it has grown enough for a heap snapshot, by the block of `size` just allocated in `iteration`.
    #[inline]
    pub fn signals_growth(&mut self, iteration: &Iteration, size: u64) -> bool {
        let is_first = std::mem::replace(&mut self.iteration, iteration.id()) != iteration.id();
        let has_grown = |bytes, from: u64| bytes > from && self.is_above(bytes, from.max(self.explained_bytes) / 4 * 5);
        let floor = self.live_bytes - size;
        let (at_peak, at_floor) =
            (has_grown(self.live_bytes, self.signalled_peak), is_first && has_grown(floor, self.signalled_floor));
        if at_peak {
            self.signalled_peak = self.live_bytes;
        }
        if at_floor {
            self.signalled_floor = floor;
        }
        at_peak || at_floor
    }

    pub fn has_unexplained(&self) -> bool {
        self.is_above(self.live_bytes, self.explained_bytes)
    }

    #[inline]
    fn is_above(&self, bytes: u64, level: u64) -> bool {
        bytes > level.max(GROWTH_BYTES)
            && (self.live_blocks >= GROWTH_BLOCKS || self.concat_growth.steady_range().is_some())
    }
}

pub struct Stacks {
    pub all: Vec<Stack>,
    pub unsettled: Vec<StackId>,
    children: FxHashMap<(StackId, StatementId), StackId>,
}

impl Default for Stacks {
    fn default() -> Self {
        Self { all: vec![Stack::default()], unsettled: Vec::new(), children: FxHashMap::default() }
    }
}

impl Stacks {
    /// `parent` with `statement` on top; `parent` itself if it has that statement already.
    pub fn push(&mut self, parent: StackId, statement: StatementId) -> StackId {
        *self.children.entry((parent, statement)).or_insert_with(|| {
            let below = &self.all[parent].statements;
            if below.contains(&statement) {
                return parent;
            }
            self.all.push(Stack { statements: [below, &[statement][..]].concat(), ..Stack::default() });
            self.all.len() - 1
        })
    }

    /// Counts a block in, or with negative numbers, out.
    #[inline(always)]
    pub fn count(&mut self, id: StackId, device: Device, size: i64, blocks: i64) -> &mut Stack {
        let stack = &mut self.all[id];
        stack.live_bytes = stack.live_bytes.wrapping_add_signed(size);
        stack.live_blocks = stack.live_blocks.wrapping_add_signed(blocks);
        if stack.unsettled.0.is_empty() {
            self.unsettled.push(id);
        }
        *stack.unsettled.at(device) += size;
        stack
    }

    pub fn mark_explained(&mut self) {
        for stack in &mut self.all {
            stack.explained_bytes = stack.explained_bytes.max(stack.live_bytes);
        }
    }

    /// For when a heap snapshot is due and there is none. Growth that has doubled since the last could be a new leak.
    pub fn mark_missed(&mut self) {
        for stack in self.all.iter_mut().filter(|it| it.signalled_floor >= MIN_MISSED_BYTES.max(it.explained_bytes * 2))
        {
            stack.missed_bytes = stack.missed_bytes.max(stack.signalled_floor);
        }
    }

    /// For when a heap snapshot has seen all that is alive.
    pub fn mark_seen(&mut self) {
        self.all.iter_mut().filter(|it| it.live_bytes * 2 >= it.missed_bytes).for_each(|it| it.missed_bytes = 0);
    }

    /// For a new cell run: memory that was freed counts as growth when it comes back, and blocks are traced anew.
    pub fn forget_highs(&mut self) {
        for stack in &mut self.all {
            stack.explained_bytes = stack.explained_bytes.min(stack.live_bytes);
            (stack.signalled_peak, stack.signalled_floor) = (0, 0);
            stack.largest.0.clear();
        }
    }
}
