//! What a process on the simulated GPU says of itself as it ends.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "SimulatedProcess"))]
#[serde(default)]
pub struct Facts {
    pub pid: u32,
    /// When it began and ended, in seconds.
    pub span: [f64; 2],
    /// Why this PyTorch cannot run on the simulated GPU.
    pub refusal: Option<String>,
    /// Whether it raised because it could not reach the network.
    pub lacks_download: bool,
    /// How many processes a launcher was asked for, if it started just one for want of GPUs.
    pub processes_asked: Option<u32>,
    pub counts_steps: bool,
    /// Of the busiest optimizer, if steps were counted.
    pub steps: u64,
    /// The most of one outermost module, between two steps.
    pub calls: u64,
    pub stopped: Option<Stop>,
    pub reads: Vec<Read>,
    pub unsimulated: Vec<Unsimulated>,
    /// The files, other than PyTorch's, whose kernels were launched.
    pub kernel_libraries: Vec<String>,
    /// The largest that cuDNN was taken to ask for.
    pub workspace_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub trial: Option<TrialFacts>,
}

/// Why vramlens ended it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    Steps,
    Calls,
    /// It went round a loop without getting to a step.
    Endless,
}

/// A statement that read a value from the GPU.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Read {
    pub kind: ReadKind,
    pub place: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum ReadKind {
    /// How many elements a mask, `nonzero` or `unique` gives.
    Selection,
    /// A truth value.
    Branch,
    /// A whole number.
    Count,
    /// Any other number.
    Real,
}

/// How a run differed from the one on zeros when some kinds of reads were answered with one, true or all.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Contrast {
    pub kinds: Vec<ReadKind>,
    /// Whether it failed, or took fewer steps.
    pub is_cut_short: bool,
    /// Whether it asked for sizes that the other did not.
    pub has_new_sizes: bool,
    /// The smallest card on zeros, and with the other answers.
    pub needs_bytes: [u64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Unsimulated {
    AsyncAllocator,
    Compile,
    CudaGraphs,
    Cudnn,
    Cufft,
    Cusolver,
    Cusparse,
    HubKernels,
    ManagedMemory,
    Nccl,
    Triton,
    #[serde(other)]
    Unknown,
}

/// What only the runs of `vramlens fit` find out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrialFacts {
    /// The smallest card on which its allocations all succeed.
    pub needs_bytes: u64,
    /// Each size that was asked for.
    pub sizes: Vec<u64>,
    /// For each step, if the memory kept rising.
    pub growth_bytes: u64,
    /// The lowest and the highest of the steps' peaks, if they differ.
    pub peak_range: Option<[u64; 2]>,
    /// Those that apply and are not in use.
    pub changes: Vec<Change>,
}

/// An option, as `vramlens._simulation.options` offers it and is asked to make it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub id: String,
    pub way: String,
    /// Of the model or the optimizer.
    pub class: String,
    pub line: String,
}
