//! What the user's source says. It does no I/O and knows nothing of measurements.
//!
//! `Program` is the model. Each module here adds the questions that it can answer.

#![forbid(unsafe_code)]

pub mod binding;
pub mod bounds;
mod budget;
mod constants;
pub mod dataflow;
mod definitions;
mod effects;
pub mod fields;
pub mod imports;
pub mod lightning;
pub mod limits;
pub mod line_mapping;
pub mod literals;
pub mod logical_lines;
pub mod loops;
mod occurrences;
mod program;
pub mod pytorch;
pub mod reads;
pub mod scopes;
pub mod stores;
mod syntax;
mod types;
pub mod values;
mod variables;

pub use program::{Modules, Program};
pub use syntax::{Field, Module, NodeKind, Syntax};
pub use types::Form;
