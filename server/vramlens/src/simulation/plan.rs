//! What is asked of a simulated run. `vramlens._simulation.plan` reads it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use vramlens_protocol::simulation::{Change, ReadKind};

#[derive(Serialize)]
pub struct Plan {
    pub steps: Option<u64>,
    /// The file that has a notebook's cells, since a kernel knows only those that have begun.
    pub cells: Option<PathBuf>,
    pub trial: Option<Trial>,
}

/// One of the runs of `vramlens fit`. Its card refuses no allocation.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    /// A folder that all trials share.
    pub bytecode: PathBuf,
    pub contrasted: Vec<ReadKind>,
    pub changes: Vec<Change>,
    pub replacement: Option<Replacement>,
}

/// The job finds the bytes of `content` in `file`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Replacement {
    pub file: PathBuf,
    pub content: PathBuf,
}
