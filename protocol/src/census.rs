//! Who holds memory, and in which iterations it was allocated. Facts only: the server judges them.

use serde::{Deserialize, Serialize};

use crate::probe::{Device, Held, Site, SourceId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Census {
    pub time: u64,
    /// The cell that was running.
    pub cell: Option<SourceId>,
    pub held: Vec<Held>,
    pub holders: Vec<Holder>,
}

/// A variable, attribute or container that keeps blocks from several iterations.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Holder {
    /// The shortest way to it, in the pieces that the user would type: `self`, `.history`, `['loss']`.
    pub path: Vec<String>,
    /// The length of a container; null for a single tensor.
    pub entries: Option<u64>,
    /// The length that the container cannot pass.
    pub limit: Option<u64>,
    /// Whether every entry of the container is itself a tensor.
    pub entries_are_tensors: bool,
    /// Whether any of its tensors has a `grad_fn`.
    pub has_graph: bool,
    pub growth: Vec<Growth>,
}

/// The blocks of one holder that were allocated in one loop.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Growth {
    pub device: Device,
    #[serde(rename = "loop")]
    pub in_loop: Loop,
    /// Iterations that left a block behind.
    pub iterations: u64,
    /// Runs of the whole loop that left a block behind.
    pub passes: u64,
    pub bytes: u64,
    /// What the median iteration left.
    pub per_iteration: Kept,
    /// Whether `backward()` or `autograd.grad()` ran between those iterations.
    pub runs_backward: bool,
    /// Whether an `nn.Module` allocated between those iterations.
    pub runs_model: bool,
    /// The innermost user statements that allocated the blocks, largest first.
    pub allocated_at: Vec<(Site, u64)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Loop {
    /// The `for` or `while` header, or the `def` of a function that a library calls again and again.
    pub site: Site,
    pub is_callback: bool,
    /// The user statements that led to its function, outermost first.
    pub callers: Vec<Site>,
    /// How many loops were running around it.
    pub depth: u32,
    /// Whether it ran within a call of an `nn.Module`.
    pub inside_model: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Kept {
    /// Blocks that only the stored tensors' autograd graphs lead to.
    pub graph: u64,
    /// The stored tensors' own elements.
    pub tensors: u64,
    /// The rest of the blocks that the stored tensors sit in.
    pub slack: u64,
}

impl Kept {
    pub fn total(&self) -> u64 {
        self.graph + self.tensors + self.slack
    }
}
