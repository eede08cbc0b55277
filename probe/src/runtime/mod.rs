//! What Python calls, and the probe's own threads. It puts the other layers together.

pub mod allocator_events;
pub mod allocator_totals;
pub mod clock;
pub mod job;
pub mod late_attach;
pub mod lifecycle;
pub mod listing;
pub mod monitoring;
pub mod oom;
pub mod progress;
pub mod rank;
pub mod runs;
pub mod termination;
pub mod ticker;
pub mod windows;
