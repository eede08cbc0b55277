//! Gathers what probes and NVML say, and reconciles the two.

mod between;
mod discovery;
mod hub;
pub mod nvml;
mod session;
pub mod share;
mod summary;
mod timeline;

pub use discovery::discover;
pub use hub::{Hub, lock};
pub use session::Session;
