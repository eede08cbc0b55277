//! What the probe and the server exchange, and the report that users keep.

pub mod comparison;
pub mod encoding;
pub mod figures;
pub mod fit;
pub mod gap;
pub mod heap;
pub mod host;
pub mod listing;
pub mod peaks;
pub mod place;
pub mod probe;
pub mod recording;
pub mod report;
pub mod report_peak;
pub mod simulation;
pub mod size;
pub mod split;
pub mod view;
