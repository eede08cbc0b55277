//! Finds out which variables hold the memory.
//!
//! All that touches the program's objects runs in a copy of the process (`look`). The copy is made with the GIL held:
//! between two bytecodes, in a failed allocation, or on the clock's thread.

pub mod autograd_graphs;
pub mod callbacks;
pub mod classes;
pub mod cost;
pub mod garbage;
pub mod holders;
pub mod holdings;
pub mod labels;
pub mod look;
pub mod names;
pub mod older;
pub mod plan;
pub mod roots;
pub mod scan;
pub mod schedule;
pub mod search_cache;
pub mod stress;
pub mod suspects;
pub mod tensor_subgraph;
pub mod time_budget;
pub mod unreachable;
pub mod walk;
