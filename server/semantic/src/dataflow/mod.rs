//! Follows a tensor forwards through expressions, containers, functions and cells.
//!
//! `engine` does the walking. `uses` takes the likeliest reading of each step, which suits a warning. `proof` counts
//! every reading, and gives up at whatever is not known to be harmless, which a safe fix needs.

mod engine;
mod proof;
mod uses;
mod value;

pub use proof::{Change, Writes};
pub use uses::{Gradient, Uses};
