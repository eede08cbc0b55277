//! Gathers what probes and NVML say.

mod attendance;
pub mod discovery;
mod driver;
pub mod hub;
mod kept_samples;
mod message;
pub mod nvml;
pub mod relay;
pub mod sessions;
