//! The distinct stacks of user statements, and how much each has alive.

use rustc_hash::FxHashMap;

use crate::sources::StatementId;
use crate::swelling::Swelling;

pub type StackId = usize;

/// The stack with no user code in it.
pub const EMPTY: StackId = 0;

/// Fewer blocks than this from one stack are no sign of growth.
const GROWTH_BLOCKS: u64 = 6;
const GROWTH_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub struct Stack {
    /// Outermost first, each once however deep the recursion.
    pub statements: Vec<StatementId>,
    pub live_bytes: u64,
    pub live_blocks: u64,
    pub swelling: Swelling,
    /// The level that a census has already explained.
    explained_bytes: u64,
}

impl Stack {
    pub fn has_grown(&self) -> bool {
        self.is_above(self.explained_bytes / 4 * 5)
    }

    pub fn has_unexplained(&self) -> bool {
        self.is_above(self.explained_bytes)
    }

    fn is_above(&self, bytes: u64) -> bool {
        (self.live_blocks >= GROWTH_BLOCKS || self.swelling.steady_range().is_some())
            && self.live_bytes > bytes.max(GROWTH_BYTES)
    }
}

pub struct Stacks {
    pub all: Vec<Stack>,
    children: FxHashMap<(StackId, StatementId), StackId>,
}

impl Default for Stacks {
    fn default() -> Self {
        Self { all: vec![Stack::default()], children: FxHashMap::default() }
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

    pub fn mark_explained(&mut self) {
        for stack in &mut self.all {
            stack.explained_bytes = stack.explained_bytes.max(stack.live_bytes);
        }
    }

    /// Lets memory that was freed count as growth when it comes back.
    pub fn forget_highs(&mut self) {
        for stack in &mut self.all {
            stack.explained_bytes = stack.explained_bytes.min(stack.live_bytes);
        }
    }
}
