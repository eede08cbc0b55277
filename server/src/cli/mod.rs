//! The commands for a terminal.

pub mod check;
pub mod doctor;
mod file;
mod fix;
mod notebook;
mod output;
mod python;
pub mod run;
