//! What findings of all kinds are put together from.

use vramlens_protocol::probe::{Device, Site};
use vramlens_protocol::report::{Kind, Related, Severity};

use crate::finding::Finding;
use crate::present::size::size;

pub fn measured(kind: Kind, rule: &str, place: Site, device: Device, message: String) -> Finding {
    Finding {
        kind,
        rule: rule.to_owned(),
        severity: match kind {
            Kind::Oom => Severity::Error,
            Kind::Leak | Kind::Pinned => Severity::Warning,
            Kind::Spike | Kind::Bounded | Kind::VariableBatch => Severity::Information,
        },
        measured: true,
        place,
        message,
        device: Some(device.to_string()),
        holder: None,
        bytes: None,
        bytes_per_iteration: None,
        related: Vec::new(),
        fixes: Vec::new(),
    }
}

/// A size, with a word of warning if it is not on a GPU.
pub fn amount(bytes: u64, device: Device) -> String {
    format!("{}{}", size(bytes), if device == Device::Cpu { " of CPU tensors" } else { "" })
}

pub fn allocating_lines(lines: &[(Site, u64)], of_bytes: u64) -> Vec<Related<Site>> {
    let notable = lines.iter().filter(|(_, bytes)| bytes * 100 >= of_bytes);
    notable
        .map(|&(place, bytes)| Related { place, message: format!("{} of it was allocated here", size(bytes)) })
        .collect()
}

/// `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<_> = items.into_iter().collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}
