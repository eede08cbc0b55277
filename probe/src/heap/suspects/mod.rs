//! What is watched between two heap snapshots, and only while a holder grows.
//!
//! This runs in the program and not in a copy. So it only reads, at addresses that a snapshot has found.

pub mod counter;
pub mod gradients;
pub mod stores;

use serde::{Deserialize, Serialize};

use crate::os::fork::Forked;

/// What a snapshot wants watched.
#[derive(Default, Serialize, Deserialize)]
pub struct Suspects {
    pub graphs: Vec<gradients::KeptGraph>,
    pub holders: Vec<stores::Growing>,
}

impl Suspects {
    pub fn watch(self) {
        self.graphs.into_iter().for_each(gradients::watch);
        self.holders.into_iter().for_each(stores::watch);
    }
}

pub fn after_fork(forked: &Forked) {
    gradients::after_fork(forked);
    stores::after_fork(forked);
}
