//! Who holds memory, and in which iterations it was allocated. Facts only: the server judges them.

use std::fmt;
use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::figures::{AllocatorUse, LineFigures};
use crate::peaks::{LibraryFrame, Phase};
use crate::place::{Device, Site, SourceId};
use crate::split::Split;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct HeapSnapshot {
    pub time: u64,
    /// The cell that was running.
    pub cell: Option<SourceId>,
    /// Whether it was taken as that cell, or the script, ended.
    #[serde(rename = "is_at_rest")]
    pub is_between_runs: bool,
    pub held: Vec<AllocatorUse>,
    pub holders: Vec<Holder>,
    /// The largest first; null if the time ran out.
    pub holdings: Option<Vec<Holding>>,
    /// Whether the holdings leave out what very long containers hold.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// The allocation whose failure called for it.
    pub failure: Option<Failure>,
    /// With a failure, the figures that the statements had on its device.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<LineFigures>,
}

/// The way from a variable to some memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct RetainerPath {
    /// In the pieces that the user would type: `self`, `.history`, `['loss']`. A bare name after the first is a
    /// variable of a closure or frame. Empty where no variable leads there.
    pub path: Vec<String>,
    pub through: Vec<Edge>,
    /// The statement that displayed or raised it, or that defined the function on the way.
    pub site: Option<Site>,
}

impl RetainerPath {
    pub fn passes(&self, edge: Edge) -> bool {
        self.through.contains(&edge)
    }

    /// Whether it starts at garbage, at what C code keeps, or nowhere.
    pub fn has_no_variable(&self) -> bool {
        self.path.is_empty() || [Edge::Cycle, Edge::ExitTable, Edge::NodeHook].into_iter().any(|edge| self.passes(edge))
    }

    /// The path within each function, generator or frame on the way.
    fn scopes(&self) -> Vec<String> {
        self.path.chunk_by(|_, next| next.starts_with(['.', '['])).map(<[_]>::concat).collect()
    }

    pub fn innermost_name(&self) -> String {
        self.scopes().pop().unwrap_or_default()
    }

    /// Whether it starts at a call and not at a variable, as `input in forward()` does.
    pub fn is_in_library_call(&self) -> bool {
        self.path.first().is_some_and(|start| start.ends_with("()"))
    }
}

/// Readers rely on each beginning with a variable.
fn named_retainers<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<RetainerPath>, D::Error> {
    let retainers = Vec::<RetainerPath>::deserialize(input)?;
    let are_named = retainers.iter().all(|retainer| !retainer.path.is_empty());
    are_named.then_some(retainers).ok_or_else(|| Error::custom("an owner of memory has no name"))
}

impl fmt::Display for RetainerPath {
    /// `self.history['loss']`, or `captured in layer._forward_hooks[0]`.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scopes = self.scopes();
        match &scopes[..] {
            [outer, .., inner] => write!(out, "{inner} in {outer}"),
            _ => out.write_str(&scopes.concat()),
        }
    }
}

/// Something on a path that a user would not think of as holding memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Edge {
    /// A function's captured or default values, a bound method or a partial.
    Closure,
    Generator,
    Hook,
    /// `functools.lru_cache`.
    Cache,
    Traceback,
    /// The traceback of the latest uncaught error, which the interpreter keeps.
    LastError,
    /// IPython's `Out`, `_` and the like.
    History,
    Optimizer,
    Model,
    /// A `torchmetrics.Metric`.
    Metric,
    /// An autograd graph.
    Graph,
    /// Garbage that waits for the cycle collector. The path starts at a class or function name.
    Cycle,
    /// A library's global.
    LibraryState,
    /// A variable of a library's running function.
    LibraryCall,
    /// A learning rate scheduler.
    Scheduler,
    /// A `transformers.Cache`.
    KeyValueCache,
    /// A queue or a future.
    Handover,
    /// `itertools.cycle`.
    Repeater,
    /// The table of `atexit`.
    ExitTable,
    /// The table of signal handlers.
    SignalTable,
    /// A hook that only an autograd node refers to. The path starts at the hook's name.
    NodeHook,
    #[serde(other)]
    Unknown,
}

/// A variable, attribute or container that keeps blocks from several iterations.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Holder {
    #[serde(flatten)]
    pub retainer: RetainerPath,
    /// Other paths to it, from variables that point to something on the path.
    pub aliases: Vec<Vec<String>>,
    /// What lies between it and its tensors.
    #[serde(rename = "beneath")]
    pub inner_edges: Vec<Edge>,
    /// The path from one of its entries to the largest tensor there, one with a graph if any has.
    pub within_entry: Vec<String>,
    /// Whether that tensor keeps most of the entry's memory, beside other fields.
    pub is_one_field: bool,
    /// The tensors of that entry; none if they are many.
    pub fields: Vec<EntryField>,
    /// What it is itself, what it is an item of, and what that entry is.
    pub container: Option<Container>,
    pub outer_container: Option<Container>,
    pub entry_container: Option<Container>,
    /// The user statements that were running as it was seen to change, outermost first.
    pub stored_at: Vec<Site>,
    /// Whether it stands for all the growth in a loop, of which the holders that were found keep less than half.
    pub is_remainder: bool,
    /// The way round the cycle, from the start of the path back to it.
    pub cycle: Vec<String>,
    /// How many more of the same name, as in other layers of a model, are counted with it.
    #[serde(rename = "namesakes")]
    pub siblings: u64,
    /// The length of a container; null for a single tensor.
    pub entries: Option<u64>,
    /// The length that the container cannot pass.
    pub limit: Option<u64>,
    /// The sizes among the attributes of libraries' objects on the path, such as `history_size`.
    pub settings: Vec<(String, u64)>,
    /// The user's whole numbers on and beside the path that the code compares, counts to or slices by.
    pub numbers: Vec<(String, u64)>,
    /// How many hooks are registered beside the one on the path, itself included.
    pub hooks: u64,
    /// Whether it is a tensor, or a container of nothing else.
    pub entries_are_tensors: bool,
    /// Whether all of its tensors have one element.
    pub has_only_scalars: bool,
    /// Whether any of its tensors has a `grad_fn`.
    pub has_graph: bool,
    /// Whether all of its tensors are parameters.
    pub has_only_parameters: bool,
    /// Whether the version counter of any of its tensors shows a change in place; null if some have no counter.
    pub was_written: Option<bool>,
    pub growth: Vec<Growth>,
}

/// One tensor in an entry of a holder.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct EntryField {
    pub path: Vec<String>,
    pub has_graph: bool,
    /// The bytes of its own elements, and of the block that they are in.
    pub used: u64,
    pub block: u64,
}

/// One of Python's own, and not a subclass.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Container {
    pub kind: ContainerKind,
    pub has_only_tensors: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ContainerKind {
    List,
    Tuple,
    Dict,
}

impl Holder {
    pub fn involves(&self, edge: Edge) -> bool {
        self.retainer.passes(edge) || self.inner_edges.contains(&edge)
    }
}

/// The blocks of one holder that were allocated in one loop.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Growth {
    pub device: Device,
    #[serde(rename = "loop")]
    pub in_loop: Loop,
    /// The number of the earliest iteration's largest block. Holders that share it keep the same memory.
    pub first_block: u64,
    /// The number of the latest iteration's largest block.
    #[serde(default)]
    pub last_block: u64,
    /// Iterations that left a block behind.
    pub iterations: u64,
    /// Iterations between those that left none.
    pub gaps: u64,
    /// Whether the first of them began its run of the loop, so that none has been let go of.
    #[serde(default)]
    pub is_from_start: bool,
    /// Iterations that the same run of the loop has begun since the last of those.
    pub later_iterations: u64,
    /// The most that any loop around it has begun since.
    #[serde(default)]
    pub later_outer_iterations: u64,
    /// How the allocating statement's memory has moved; null for small blocks.
    #[serde(default)]
    pub rise: Option<Rise>,
    /// Runs of the whole loop that left a block behind.
    #[serde(rename = "passes")]
    pub loop_runs: u64,
    pub bytes: u64,
    /// What the median iteration left.
    pub per_iteration: KeptBytes,
    /// Whether each iteration replaces its blocks with more or larger ones, as `torch.cat` does.
    #[serde(rename = "swells")]
    pub is_concatenated: bool,
    /// Whether `backward()` or `autograd.grad()` ran between those iterations.
    pub runs_backward: bool,
    /// Whether one of those passes was told to retain its graph, other than to differentiate a result again.
    #[serde(default)]
    pub retains_graph: bool,
    /// Whether an `nn.Module` was called between those iterations.
    pub runs_model: bool,
    /// What the program was doing when it allocated the first block.
    pub phase: Phase,
    /// The user statements that allocated the first block, outermost first.
    pub stack: Vec<Site>,
    /// The innermost user statements that allocated the blocks, largest first.
    pub allocated_at: Vec<(Site, u64)>,
}

/// A stretch in which the memory that a statement has alive never fell by half.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Rise {
    /// Equal in two snapshots only if the stretch went on between them.
    pub start: u64,
    pub iterations: u64,
}

/// Names a growth that a snapshot has found.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct GrowthId {
    pub first_block: u64,
    pub in_loop: Site,
}

impl Growth {
    /// The iterations from the first that left a block to the last.
    pub fn span(&self) -> u64 {
        self.iterations.saturating_add(self.gaps)
    }

    pub fn is_of_same_loop(&self, other: &Growth) -> bool {
        let key = |growth: &Growth| (growth.device, growth.in_loop.site, growth.in_loop.loop_kind);
        key(self) == key(other)
    }

    /// Whether they are of two loops, and one made all its blocks before the other made any.
    /// Old recordings have no last block.
    pub fn is_apart_from(&self, other: &Growth) -> bool {
        let is_before = |a: &Growth, b: &Growth| (a.first_block..b.first_block).contains(&a.last_block);
        !self.is_of_same_loop(other) && (is_before(self, other) || is_before(other, self))
    }

    /// How many later iterations without growth show that it has stopped.
    pub fn plateau_iterations(&self) -> u64 {
        (self.span() / 2).max(8)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Loop {
    pub site: Site,
    #[serde(rename = "repeats")]
    pub loop_kind: LoopKind,
    /// The user statements that led to its function, outermost first.
    pub callers: Vec<Site>,
    /// How many loops were running around it, re-runs aside.
    pub depth: u32,
    /// Whether it ran within a call of an `nn.Module`.
    pub inside_model: bool,
    /// Whether it ran on another thread than the main one or in an asyncio task, or is made of such calls.
    #[serde(default)]
    pub is_concurrent: bool,
}

/// What a loop's site is, and what counts as one iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum LoopKind {
    /// A `for` or `while` header.
    Body,
    /// The `def` of a function that a library calls again and again.
    Callback,
    /// A statement with a comprehension, generator expression or lambda.
    Expression,
    /// A call into a library that runs a model or a backward pass again and again.
    Library,
    /// The first line of a cell that is run again and again.
    Cell,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct KeptBytes {
    /// Blocks that only the stored tensors' autograd graphs lead to.
    pub graph: u64,
    /// The stored tensors' own elements.
    pub tensors: u64,
    /// The rest of the blocks that the stored tensors sit in.
    pub slack: u64,
}

impl KeptBytes {
    pub fn total(&self) -> u64 {
        self.graph + self.tensors + self.slack
    }

    /// Counts a block of which the stored tensors use `used` bytes.
    pub fn add(&mut self, size: u64, used: u64) {
        let used = used.min(size);
        self.tensors += used;
        *(if used == 0 { &mut self.graph } else { &mut self.slack }) += size - used;
    }
}

/// The blocks of one role that the same variables hold. They are freed when all of those let go.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Holding {
    pub device: Device,
    pub role: Role,
    /// The most direct first. None where no variable leads to the blocks.
    #[serde(deserialize_with = "named_retainers")]
    pub owners: Vec<RetainerPath>,
    pub kept: KeptBytes,
    pub blocks: u64,
    /// Of the tensor in the largest block.
    pub shape: Option<Vec<u64>>,
    pub dtype: Option<String>,
    /// The number of the largest block.
    pub largest_block: u64,
    /// The user statements that allocated it, outermost first.
    pub stack: Vec<Site>,
    /// Calls of a model and backward passes since then.
    pub steps_since: u64,
    /// The innermost user statements that allocated the blocks, largest first.
    pub allocated_at: Vec<(Site, u64)>,
    /// Whether they are gradients of parameters that none of the program's optimizers has.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_optimizer: bool,
    /// Only at a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<EarlierRounds>,
}

/// The part of a holding that was made in earlier iterations of a loop which is still running and runs a model.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct EarlierRounds {
    pub in_loop: Site,
    /// Those that left at least a quarter of what the largest did.
    pub rounds: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Parameters,
    Gradients,
    OptimizerState,
    /// Saved for a backward pass.
    Activations,
    Other,
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Role::Parameters => "parameters",
            Role::Gradients => "gradients",
            Role::OptimizerState => "optimizer state",
            Role::Activations => "saved activations",
            Role::Other => "other tensors",
        })
    }
}

/// An allocation that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Failure {
    /// The number that its block would have had.
    pub block: u64,
    pub device: Device,
    /// What the allocator asked the driver for.
    pub request: u64,
    /// The user statements that were running, outermost first.
    pub stack: Vec<Site>,
    pub phase: Phase,
    #[serde(rename = "maker")]
    pub library_frame: Option<LibraryFrame>,
    pub allocated: u64,
    /// The bytes in tensors by role; empty if the time ran out.
    pub roles: Vec<(Role, u64)>,
    /// Null for the CPU.
    pub room: Option<Headroom>,
    /// Null if the time ran out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<Arc<Split>>,
}

/// What NVML listed on a GPU when an allocation failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ProcessList {
    /// What the process had outside PyTorch's allocator, if it was listed with its bytes.
    pub outside: Option<u64>,
    pub others: Vec<OtherProcess>,
}

/// Another process on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct OtherProcess {
    /// Null where the driver does not tell this process from the others.
    pub pid: Option<u32>,
    pub bytes: Option<u64>,
}

/// What a GPU had left when an allocation failed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Headroom {
    /// The device's capacity, or this process's share of it if one is set.
    pub limit: u64,
    /// The device's capacity.
    pub total: Option<u64>,
    /// By the driver, which may refuse a request with a few MiB more than that left.
    pub free: u64,
    pub reserved: u64,
    /// Unused in private pools, which serve only their own allocations.
    pub private: u64,
    /// The unused stretches of the rest of PyTorch's cache.
    pub pieces: u64,
    pub largest_piece: u64,
    /// Added by a server that was connected at the time.
    pub listing: Option<ProcessList>,
}

/// Says that what a heap snapshot found was not what it seemed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Retraction {
    /// The first block of a growth was freed, and its loop went on.
    Emptied { first_block: u64, in_loop: Site },
    /// A backward pass went through it, so the graph was needed.
    Consumed { first_block: u64, in_loop: Site },
    /// The operation got by with less. Only in recordings: a probe holds a failure back until it is raised.
    Failure { block: u64 },
}
