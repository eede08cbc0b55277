//! Reads CPython's frames and objects without running any Python code.

pub mod code_hook;
pub mod errors;
pub mod fingerprint;
pub mod frames;
pub mod gil;
pub mod layout;
pub mod members;
pub mod objects;
pub mod variables;
