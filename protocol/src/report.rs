//! The JSON report. What was not measured is null.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::figures::Usual;
use crate::gap::Gap;
use crate::recording::Exit;
use crate::report_peak::Peak;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Report {
    pub format: u32,
    /// Whether it ran under `--simulate`.
    #[serde(default)]
    pub simulated: bool,
    /// The processes that raised, were killed or exited with another status than 0.
    #[serde(default)]
    pub endings: Vec<Tagged<Ending>>,
    /// Those of the notes that say what part of the run is not in the report.
    #[serde(default)]
    pub missing: Vec<String>,
    /// All that was not seen.
    #[serde(default)]
    pub gaps: Vec<Gap>,
    /// Where there are several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<Tagged<Process>>,
    pub devices: Vec<Tagged<Device>>,
    #[serde(default)]
    pub hosts: Vec<Tagged<Host>>,
    /// Training steps, or in a program with none, rounds of inference. The most of any process.
    #[serde(default)]
    pub steps: Option<u64>,
    /// Each device's highest point, then the failed allocations.
    #[serde(default)]
    pub peaks: Vec<Tagged<Peak>>,
    pub lines: Vec<Tagged<Line>>,
    pub findings: Vec<Tagged<Finding>>,
    /// Sampled changes that no single line can be blamed for.
    #[serde(default)]
    pub unplaced: Vec<Tagged<Unplaced>>,
    /// What could not be measured exactly, and why.
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Ending {
    /// All of it in one sentence.
    pub message: String,
    /// The class of the exception.
    pub exception: Option<String>,
    /// The innermost of the user's statements in its traceback.
    pub place: Option<Place>,
    pub exit: Option<Exit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Process {
    pub pid: u32,
    /// Without its arguments.
    pub command: String,
}

/// Says which process something is of.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Tagged{T}"))]
pub struct Tagged<T> {
    #[serde(flatten)]
    pub item: T,
    /// Of a distributed job's worker. A finding that several share has the lowest, and that rank's figures.
    #[serde(default)]
    pub rank: Option<u32>,
    /// All that share a finding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<u32>,
    /// From 1, in the order of starting, where ranks do not tell a job's processes apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<u32>,
    /// All of those that share a finding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<u32>,
    /// Where merged recordings have no ranks to tell them apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
}

impl<T> From<T> for Tagged<T> {
    fn from(item: T) -> Self {
        Tagged { item, rank: None, ranks: Vec::new(), process: None, processes: Vec::new(), recording: None }
    }
}

impl<T> Deref for Tagged<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

/// A device when the user's last statement ends.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Device {
    /// `cuda:N` or `cpu`.
    pub id: String,
    pub name: Option<String>,
    pub uuid: Option<String>,
    pub capacity_bytes: Option<u64>,
    /// The highest `allocated_bytes` of the run.
    pub peak_bytes: Option<u64>,
    /// In tensors.
    pub allocated_bytes: Option<u64>,
    /// In tensors and PyTorch's cache.
    pub reserved_bytes: Option<u64>,
    /// All that the process has from the driver, by NVML.
    pub process_bytes: Option<u64>,
    /// `process_bytes` less `reserved_bytes`.
    pub outside_bytes: Option<u64>,
}

/// A process's part of the machine's RAM, in tensors or not. It is sampled.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Host {
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
    /// The machine's RAM, or less under a cgroup or `ulimit`.
    pub limit_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Place {
    pub file: String,
    /// From 0, among all cells; null in a script.
    pub cell: Option<u32>,
    /// From 1, within the cell or file: the first line of the statement.
    pub line: u32,
    /// What a cell is called on screen: by its prompt, such as `In[3]`, or by its first line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cell_name: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Line {
    #[serde(flatten)]
    pub place: Place,
    pub device: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Figures {
    /// Executions seen: a lower bound.
    pub hits: Option<u64>,
    /// Allocated by one execution and still alive when it ends; the largest over executions.
    pub allocated_bytes: Option<u64>,
    /// Allocated minus freed in the latest execution, the garbage collector's frees aside.
    pub delta_bytes: Option<i64>,
    /// The greatest rise over the line's starting level in any one execution.
    pub peak_bytes: Option<u64>,
    /// Allocated under this line and still alive.
    pub live_bytes: Option<u64>,
    /// Net NVML change while it executed that PyTorch's allocator does not explain. Always sampled.
    pub outside_bytes: Option<i64>,
    /// Whether the tensor figures are sampled too.
    #[serde(default)]
    pub estimated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usual: Option<Usual>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Unplaced {
    pub file: String,
    pub cell: Option<u32>,
    pub device: String,
    pub delta_bytes: Option<i64>,
    pub outside_bytes: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Finding {
    pub kind: Kind,
    pub rule: String,
    pub severity: Severity,
    pub measured: bool,
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
    pub device: Option<String>,
    pub holder: Option<String>,
    pub bytes: Option<u64>,
    pub bytes_per_iteration: Option<u64>,
    pub related: Vec<Related>,
    pub fixes: Vec<Fix>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Leak,
    Pinned,
    Spike,
    Bounded,
    VariableBatch,
    Oom,
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Information,
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Related {
    #[serde(flatten)]
    pub place: Place,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Fix {
    pub title: String,
    pub safety: Safety,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Safety {
    /// Every use of the value is visible, and results cannot change.
    Safe,
    /// The title says what may change.
    Unsafe,
    /// No edits.
    Advice,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Edit {
    pub file: String,
    pub cell: Option<u32>,
    /// Line from 1, and column in characters from 0.
    pub start: [u32; 2],
    pub end: [u32; 2],
    pub text: String,
}
