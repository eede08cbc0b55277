//! Sends the ledger's changes to servers.

pub mod listener;
pub mod notices;
pub mod peer;
pub mod publisher;
pub mod runner;
