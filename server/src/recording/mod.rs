//! Recordings on disk. `protocol/src/recording.rs` defines their format.

mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use reader::Recording;
pub use writer::Recorder;
