//! A recording: gzip of JSON lines, a `Header` and then `Entry`s. It holds facts, which the reader judges afresh.
//!
//! Readers skip fields that they do not know. Times are microseconds on the recorded machine's monotonic clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::place::{Device, Site, SourceId};
use crate::probe::{Hello, Update};
use crate::simulation::{Contrast, Facts};

/// Raised only by a change that an older reader would misread.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Header {
    /// The format.
    pub vramlens_recording: u32,
    /// Of the vramlens that wrote it.
    pub version: String,
    #[serde(flatten)]
    pub launch: Launch,
}

/// What was run, and where.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Launch {
    /// The script or notebook as it was typed, if one was.
    pub target: Option<String>,
    pub target_path: Option<String>,
    pub directory: Option<String>,
    /// Each cell's index in the notebook, by the id that it ran under.
    pub cells: BTreeMap<String, u32>,
    /// By the same ids: what each is called on screen.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub cell_names: BTreeMap<String, String>,
    /// The rules that the project's settings silenced.
    pub ignore: Vec<String>,
    /// The size of the simulated card, if it ran on one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub simulated_bytes: Option<u64>,
}

/// What has changed in one process since its previous entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Entry {
    pub process: u64,
    /// In its first entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hello: Option<Hello>,
    /// With `hello`: the program, without its arguments.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub command: String,
    /// Without their positions, of which the rest is made. A source's text is empty until it is needed.
    pub updates: Vec<Update>,
    /// Of sources in earlier entries, which are needed now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub texts: Vec<(SourceId, Arc<str>)>,
    /// All of it, if any has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Sampled>,
    pub moments: Vec<(Device, Vec<Moment>)>,
    /// Each replaces the one that began at the same time.
    pub runs: Vec<CellRun>,
    pub has_ended: bool,
    /// For an editor on another machine: when the entry before it was taken, and when this one was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relayed: Option<[u64; 2]>,
    /// In the last entry, which is of no process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
}

/// How things stood when the command had ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct End {
    /// The command's own.
    pub pid: u32,
    /// By pid: the command's, and those of measured processes that were seen to fail.
    pub exits: Vec<(u32, Exit)>,
    pub unmeasured: Vec<Unmeasured>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub simulated: Vec<Facts>,
    /// What other values than zeros did to a simulated run; null unless they were tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contrasts: Option<Vec<Contrast>>,
    /// By pid: the status of each process that had PyTorch and said that it was failing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<(u32, i32)>,
    /// The pids of workers that began to use tensors, and ended before any figures of theirs arrived.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<u32>,
    /// Whether a worker made tensors that were too small to be reported.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_small_tensors: bool,
}

impl End {
    pub fn exit_of(&self, pid: u32) -> Option<Exit> {
        let told = || self.failures.iter().find(|(known, _)| *known == pid).map(|&(_, status)| Exit::Status(status));
        self.exits.iter().find(|(known, _)| *known == pid).map(|(_, exit)| *exit).or_else(told)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Status(i32),
    Signal(i32),
}

/// A process of the job that no probe reported on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Unmeasured {
    pub pid: u32,
    pub command: String,
    pub uses: Use,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Use {
    Pytorch,
    Gpu,
    /// PyTorch, after the command's end.
    Later,
    /// PyTorch, in a test, although it was started before the test.
    Earlier,
}

/// What NVML's samples and the allocator's totals have shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Sampled {
    /// Why there are no NVML figures, if there are none.
    pub no_nvml: Option<String>,
    pub gpus: Vec<GpuUse>,
    /// Each with the GPU's UUID.
    pub outside: Vec<((Attribution, String), i64)>,
    pub estimates: Vec<((Attribution, Device), Estimate)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gpu {
    pub index: u32,
    pub uuid: String,
    pub name: String,
    pub capacity: Option<u64>,
}

/// One process's part of a GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct GpuUse {
    pub gpu: Gpu,
    pub basis: UsageSource,
    pub error: Option<String>,
    pub process_bytes: Option<u64>,
    /// Outside PyTorch at the last usable sample, unless that was before the process had a context.
    pub outside_bytes: Option<u64>,
    /// Other processes'.
    pub others_bytes: Option<u64>,
    /// Whether the process has ever had memory on it.
    pub was_used: bool,
}

/// How a process's part of a GPU is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum UsageSource {
    /// NVML lists the process with its bytes, or it is not on the device.
    #[default]
    Listed,
    /// The only process on the device, under the id that it has outside this container.
    OnlyProcess,
    /// The device's total, while nobody else is on it.
    DeviceTotal,
    #[serde(other)]
    Unknown,
}

/// Who a sampled change is charged to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Attribution {
    Line(Site),
    /// A cell or file, where no one line can be named.
    Source(SourceId),
}

impl Attribution {
    pub fn source(self) -> SourceId {
        match self {
            Attribution::Line(site) => site.source,
            Attribution::Source(source) => source,
        }
    }
}

/// Tensor figures from the allocator's totals, where its events cannot be seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Estimate {
    pub execution: u64,
    /// The net change in the latest execution, and the largest in earlier ones.
    pub delta: i64,
    pub largest_earlier: i64,
    pub peak: i64,
}

/// A device's memory at one time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Moment {
    pub time: u64,
    pub layers: Layers,
    /// The innermost user statement that was executing.
    pub site: Option<Site>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CellRun {
    pub source: SourceId,
    pub from: u64,
    pub to: u64,
    pub levels: Vec<Levels>,
}

/// The bytes in tensors on one device during a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Levels {
    pub device: Device,
    pub first: u64,
    pub last: u64,
    pub highest: u64,
}

impl Levels {
    pub fn change(&self) -> i64 {
        self.last.wrapping_sub(self.first) as i64
    }

    /// The peak over the level at the start.
    pub fn rise(&self) -> u64 {
        self.highest.saturating_sub(self.first)
    }
}

/// The parts of a device's memory, which add up to what is in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Layers {
    pub tensors: u64,
    /// Reserved by PyTorch, and free.
    pub cache: u64,
    /// The process's, outside PyTorch.
    pub outside: Option<u64>,
    /// Other processes'.
    pub others: Option<u64>,
}

impl Layers {
    pub fn total(&self) -> u64 {
        [self.cache, self.outside.unwrap_or(0), self.others.unwrap_or(0)]
            .into_iter()
            .fold(self.tensors, u64::saturating_add)
    }
}
