//! The answer of `vramlens fit`. What could not be found out is null.

use serde::{Deserialize, Serialize};

use crate::gap::Gap;
use crate::report_peak::Peak;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Fit {
    pub format: u32,
    /// Always true.
    pub simulated: bool,
    pub memory_bytes: u64,
    /// Of the job as it stands. With `{NAME}` it is taken at the largest value that fits, or else the smallest tried.
    pub fits: Option<bool>,
    /// The tensors' peak, with room to spare.
    pub peak_bytes: Option<u64>,
    /// The smallest card on which it runs, with the allocator's rounding and the CUDA context.
    pub needs_bytes: Option<u64>,
    /// Why there is no answer, or only part of one.
    pub reason: Option<String>,
    pub peak: Option<Peak>,
    /// Null without `--vary`, and if no value fits.
    pub largest: Option<Largest>,
    pub options: Vec<PricedOption>,
    /// The fewest options that make it fit, if it does not as it stands.
    pub combination: Option<Combination>,
    /// How far the run went, and what a real card may add.
    pub notes: Vec<String>,
    /// All that was not seen.
    #[serde(default)]
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Price {
    pub peak_bytes: u64,
    pub needs_bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Largest {
    pub name: String,
    pub value: u64,
    #[serde(flatten)]
    pub price: Price,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PricedOption {
    /// `checkpointing`, `bf16-autocast` or `fused-optimizer`.
    pub id: String,
    pub title: String,
    /// What to write, in the terms of the program's framework.
    pub line: String,
    pub fits: bool,
    #[serde(flatten)]
    pub price: Price,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Combination {
    pub ids: Vec<String>,
    #[serde(flatten)]
    pub price: Price,
}
