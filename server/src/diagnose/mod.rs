//! Judges: syntax and measurements in, findings out. It does no I/O and knows nothing of LSP.

mod blame;
mod fixes;
mod leak;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use vramlens_protocol::census::Holder;
use vramlens_protocol::probe::{Device, Held, Site};

use crate::finding::Finding;
use crate::syntax::Program;

/// A holder as a census found it.
pub struct Evidence {
    pub holder: Holder,
    /// What PyTorch had on each GPU then.
    pub held: Vec<Held>,
}

/// How much a GPU can hold in this process's tensors, where that is known.
pub type Capacity<'a> = &'a dyn Fn(Device) -> Option<u64>;

/// One finding for each storing statement, from the evidence that shows the most.
pub fn findings<'e>(
    program: &Program,
    evidence: impl Iterator<Item = &'e Evidence>,
    uses_gpu: bool,
    capacity: Capacity,
) -> Vec<Finding> {
    let mut by_site = BTreeMap::<Site, Finding>::new();
    for finding in evidence.filter_map(|evidence| leak::find(program, evidence, uses_gpu, capacity)) {
        if by_site.get(&finding.place).is_none_or(|known| known.bytes <= finding.bytes) {
            by_site.insert(finding.place, finding);
        }
    }
    by_site.into_values().collect()
}
