//! The probe's messages: one JSON object a line. Readers skip fields and message types that they do not know.
//!
//! An editor's server asks for a heap snapshot by sending a line.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::figures::{AllocatorUse, LineFigures};
use crate::heap::{GrowthId, HeapSnapshot, Retraction};
use crate::peaks::MinMax;
use crate::place::{Device, Site, SourceId};
use crate::split::Split;

/// Raised only by a change that an older reader would misread.
pub const PROTOCOL: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Message {
    Hello(Hello),
    Update(Box<Update>),
    /// The program has paused at its start or end, until the server has sampled NVML and answered with a line.
    Pause,
    /// For `vramlens run`, alone on its connection.
    Notice {
        pid: u32,
        notice: Notice,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// A worker has made tensors, too small to wake its probe.
    SmallTensors,
    /// A worker's probe has woken, so figures are to come.
    Awake,
    /// A process that has PyTorch is exiting with this status.
    Failed(i32),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    pub pid: u32,
    /// When the probe started. One that connects to `vramlens run` again sends only what is new.
    pub started: u64,
    /// A kernel's figures end with it; a script's stay on show.
    pub is_kernel: bool,
    /// Of a distributed job's worker, if it is known from the start.
    pub rank: Option<u32>,
}

/// What changed since the last update on this connection. The first one holds the whole state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Update {
    pub status: Status,
    pub devices: Vec<DeviceTotals>,
    pub sources: Vec<Source>,
    pub lines: Vec<LineFigures>,
    pub positions: Vec<Position>,
    #[serde(rename = "censuses")]
    pub snapshots: Vec<Arc<HeapSnapshot>>,
    #[serde(rename = "withdrawals")]
    pub retractions: Vec<Retraction>,
    /// Growths that were let go of while a loop around theirs went on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub renewals: Vec<GrowthId>,
    /// The statements that have now run, each with the number that the next block had when it first did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub executed: Vec<(Site, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resident: Option<Resident>,
    /// Each replaces an earlier one of the same scope and device.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub splits: Vec<Arc<Split>>,
    /// Training steps so far, or in a program with none, rounds of inference.
    pub steps: u64,
}

/// The figures of a `vramlens.measure()` block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    pub began: u64,
    pub steps: u64,
    pub devices: Vec<DeviceTotals>,
    pub lines: Vec<LineFigures>,
    pub splits: Vec<Arc<Split>>,
}

impl Update {
    /// Whether it has anything for a diagnosis, beyond figures.
    pub fn has_evidence(&self) -> bool {
        self.sources.len() + self.snapshots.len() + self.retractions.len() + self.renewals.len() + self.executed.len()
            > 0
    }
}

/// All of the process's memory that is in the machine's RAM: tensors, NumPy's arrays, Python's objects and code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Resident {
    pub bytes: u64,
    pub peak: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Status {
    /// Whether user code is running.
    pub running: bool,
    /// PyTorch's version, once the program has imported it.
    pub torch: Option<String>,
    /// Why CUDA tensors are sampled instead of counted.
    pub sampled_because: Option<String>,
    /// Whether there were CPU tensors before the probe. Not all such can be found.
    pub cpu_is_partial: bool,
    /// Whether every statement that runs is seen, and not only those that touch memory.
    pub sees_lines: bool,
    /// The RAM that the process may use: the machine's, or less under a cgroup or `ulimit`.
    pub host_limit: Option<u64>,
    /// Whether the figures are read from a file of `torch.cuda.memory._dump_snapshot`, and not from a probe.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_torch_snapshot: bool,
    /// For such a file: whether it has memory that is older than its trace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub predates_trace: bool,
    /// Why the probe switched itself off.
    pub failure: Option<String>,
    /// `CUDA_VISIBLE_DEVICES`, which numbers the devices of a program without PyTorch.
    pub visible_devices: Option<String>,
    pub role: ProcessRole,
    /// Replaces the one in `Hello`.
    pub rank: Option<u32>,
    /// What ended the process, or the first cell of a notebook that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<Exception>,
    /// The signal that is about to end it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// What ended the first thread that died in the user's code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_exception: Option<Exception>,
    /// Whether vramlens itself is ending it, as for `--steps`, with the rest of the program still to come.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_stopped: bool,
    pub progress: Progress,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_growth: Option<MissedGrowth>,
}

/// Memory that a statement kept from one iteration to the next, and that no heap snapshot has seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MissedGrowth {
    pub site: Site,
    pub bytes: u64,
    /// Why there was none.
    pub because: String,
}

/// How far a process has got with its work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Progress {
    /// Whether a layer of PyTorch's has made its weights.
    pub has_model: bool,
    /// Known once the process ends.
    pub has_optimizer: bool,
    /// Whether a model has been called, or a backward pass has run.
    pub has_stepped: bool,
    pub has_trained: bool,
    /// An error in the user's code that no step has followed. It needs Python 3.12.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_error: Option<CaughtError>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CaughtError {
    pub exception: Exception,
    /// Whether it took the program out of a loop that was making steps.
    pub has_ended_loop: bool,
    /// Whether it made the program pass over code after a model had been made.
    pub has_skipped_use: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ProcessRole {
    /// Forked, or started by `multiprocessing`.
    Worker,
    /// A DataLoader's worker.
    Loader,
    #[default]
    #[serde(other)]
    Program,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Exception {
    pub class: String,
    /// Its first line.
    pub message: String,
    /// The innermost of the user's statements in its traceback.
    pub site: Option<Site>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DeviceTotals {
    pub device: Device,
    /// As NVML spells it.
    pub uuid: Option<String>,
    pub allocated: u64,
    pub reserved: u64,
    pub peak: u64,
}

/// One version of a file or cell, as the user wrote it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Source {
    pub id: SourceId,
    pub origin: Origin,
    pub text: Arc<str>,
    /// When a file was read, or a cell last began to run.
    pub since: u64,
    /// The number that a cell got when it last ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    File(String),
    /// The `cellId` of the execute request, if it had one and the probe saw it.
    Cell(Option<String>),
}

/// Where the main thread was at one moment, and what PyTorch held then.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Position {
    pub time: u64,
    /// The cell that is beginning or running.
    pub cell: Option<SourceId>,
    /// User frames, outermost first.
    pub stack: Vec<Executing>,
    pub held: Vec<AllocatorUse>,
    /// For each device in use, the CPU included.
    #[serde(rename = "swings")]
    pub extremes: Vec<MinMax>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Executing {
    pub site: Site,
    /// Equal in two positions only if the statement ran from one to the other.
    pub execution: u64,
}
