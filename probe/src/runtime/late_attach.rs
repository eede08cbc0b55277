//! Memory that is older than the probe.

use pyo3::prelude::*;
use vramlens_protocol::place::Device;

use crate::heap::look::look;
use crate::heap::older;
use crate::tracking::state;

/// Counts a GPU and its blocks, each an address and a size.
#[pyfunction]
pub fn adopt_cuda(index: u8, reserved: u64, blocks: Vec<(usize, u64)>) {
    adopt(Device::Cuda(index), reserved, blocks);
}

/// There may be more blocks than can be found.
#[pyfunction]
pub fn adopt_cpu(py: Python<'_>) {
    if let Some(blocks) = look(py, older::cpu_blocks).outcome.unwrap_or(Some(Vec::new())) {
        adopt(Device::Cpu, 0, blocks);
        state::with(|probe| probe.ledger.status.cpu_is_partial = true);
    }
}

fn adopt(device: Device, reserved: u64, blocks: Vec<(usize, u64)>) {
    state::with(|probe| {
        if probe.ledger.status.sampled_because.is_none() {
            probe.ledger.set_reserved(device, reserved);
            blocks.into_iter().for_each(|(address, size)| probe.ledger.adopt(device, address, size));
        }
    });
}
