//! Reads tensors and their autograd nodes without changing them.

pub mod graph_layout;
#[allow(unsafe_code)]
pub mod internals;
pub mod nodes;
pub mod tensors;
