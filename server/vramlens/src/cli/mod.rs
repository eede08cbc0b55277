//! The commands for a terminal.

pub mod check;
pub mod companion;
mod conclusion;
pub mod doctor;
pub mod explain;
pub mod fit;
mod fix;
mod gates;
mod live_warnings;
pub mod markers;
mod output;
mod recorder;
pub mod report;
pub mod run;
mod status_line;
mod supervisor;
mod target;
