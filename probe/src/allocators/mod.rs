//! Hooks PyTorch's allocators, and asks them questions without harm to the program.

pub mod forms;
pub mod hooks;
pub mod libraries;
pub mod numpy;
pub mod queries;
pub mod shared_memory;
