//! What was not seen of a run, and which way its figures can err for that.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gap {
    /// Its kind, such as `no-step`.
    pub id: String,
    pub may_need: MayNeed,
    pub hides: Hidden,
    /// How much more it may need, where that is known.
    pub at_most_bytes: Option<u64>,
    pub message: String,
    /// These three are null unless one statement is to blame.
    pub file: Option<String>,
    pub cell: Option<u32>,
    pub line: Option<u32>,
}

/// What the job may need, against the figures that were seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum MayNeed {
    More,
    Less,
    Either,
}

/// Which answers a gap could turn. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Hidden {
    /// It is within the simulation's stated error, or beyond the steps that the question is about.
    Nothing,
    /// Findings that take several steps to show.
    Trends,
    Findings,
    Peak,
}
