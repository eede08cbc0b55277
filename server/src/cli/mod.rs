//! The commands for a terminal.

pub mod doctor;
mod notebook;
mod python;
pub mod run;
