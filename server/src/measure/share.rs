//! Works out how much of a device one process has, where NVML does not simply say.

use std::path::Path;
use std::sync::LazyLock;

use vramlens_protocol::recording::Basis;

use super::nvml::{Reading, Sample};

/// How far the rest of a device's total may move, through the driver's own bookkeeping, and still count as still.
const DRIFT: u64 = 16 << 20;

pub fn is_visible(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}

pub static IS_WSL: LazyLock<bool> = LazyLock::new(|| Path::new("/dev/dxg").exists());

/// What is known about the process besides the reading.
pub struct Claim<'a> {
    pub pid: u32,
    /// Whether PyTorch says that it uses this device.
    pub uses_device: bool,
    /// Whether an id is that of a process that can be seen from here.
    pub is_visible: &'a dyn Fn(u32) -> bool,
    /// WSL lists no processes at all.
    pub list_is_blind: bool,
}

#[derive(Default)]
pub struct Share {
    /// The processes that were on the device at the first reading.
    earlier: Option<Vec<u32>>,
    /// The process's bytes and the device's, at the previous reading.
    previous: Option<(u64, u64)>,
}

impl Share {
    /// The process's own samples that a reading yields, oldest first.
    pub fn samples(&mut self, reading: &Reading, claim: &Claim) -> (Basis, Vec<Sample>) {
        let (basis, own) = self.own_bytes(reading, claim);
        let previous = std::mem::replace(&mut self.previous, own.zip(reading.used));
        let Some(own) = own else { return (Basis::Unknown, Vec::new()) };
        let mut samples = Vec::new();
        // If the others stood still, every change of the total in between was this process's.
        if let (Some((own_before, used_before)), Some(used)) = (previous, reading.used)
            && (used + own_before).abs_diff(used_before + own) <= DRIFT
        {
            let bytes = |total: u64| if total == used { own } else { (own_before + total).saturating_sub(used_before) };
            samples.extend(reading.trail.iter().map(|total| Sample { bytes: bytes(total.bytes), ..*total }));
        }
        if samples.last().is_none_or(|last| last.from < reading.from) {
            samples.push(Sample { from: reading.from, to: reading.to, bytes: own });
        }
        (basis, samples)
    }

    fn own_bytes(&mut self, reading: &Reading, claim: &Claim) -> (Basis, Option<u64>) {
        let listed = &reading.processes;
        let earlier = self.earlier.get_or_insert_with(|| listed.iter().map(|process| process.pid).collect());
        let by_total = |alone: bool| if alone { (Basis::DeviceTotal, reading.used) } else { (Basis::Unknown, None) };
        if reading.error.is_some() {
            return (Basis::Unknown, None);
        }
        if let Some(own) = listed.iter().find(|process| process.pid == claim.pid) {
            return own
                .bytes
                .filter(|&bytes| bytes > 0)
                .map_or(by_total(listed.len() == 1), |bytes| (Basis::Listed, Some(bytes)));
        }
        let could_be_own = |pid: u32| claim.uses_device || !earlier.contains(&pid) && !(claim.is_visible)(pid);
        match listed[..] {
            [] if claim.uses_device || claim.list_is_blind => by_total(true),
            [only] if could_be_own(only.pid) => {
                only.bytes.filter(|&bytes| bytes > 0).map_or(by_total(true), |bytes| (Basis::OnlyProcess, Some(bytes)))
            }
            _ if listed.iter().any(|process| could_be_own(process.pid)) => (Basis::Unknown, None),
            _ => (Basis::Listed, Some(0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::nvml::Process;
    use super::*;

    const MIB: u64 = 1 << 20;

    fn reading(time: u64, used: u64, processes: &[(u32, Option<u64>)]) -> Reading {
        let processes = processes.iter().map(|&(pid, bytes)| Process { pid, bytes: bytes.map(|bytes| bytes * MIB) });
        Reading { from: time, to: time, used: Some(used * MIB), processes: processes.collect(), ..Reading::default() }
    }

    fn after(first: Reading, second: Reading, uses_device: bool) -> (Basis, Vec<u64>) {
        let claim = Claim { pid: 1, uses_device, is_visible: &|pid| pid < 100, list_is_blind: false };
        let mut share = Share::default();
        share.samples(&first, &claim);
        let (basis, samples) = share.samples(&second, &claim);
        (basis, samples.iter().map(|sample| sample.bytes / MIB).collect())
    }

    #[test]
    fn a_process_is_found_under_its_host_id_only_when_alone() {
        let empty = || reading(0, 0, &[]);
        assert_eq!(after(empty(), reading(9, 500, &[(900, Some(480))]), false), (Basis::OnlyProcess, vec![480]));
        assert_eq!(after(empty(), reading(9, 500, &[(1, None)]), false), (Basis::DeviceTotal, vec![500]));
        assert_eq!(after(empty(), reading(9, 500, &[]), true), (Basis::DeviceTotal, vec![500]));
        assert_eq!(after(empty(), reading(9, 500, &[(1, None), (2, None)]), true), (Basis::Unknown, vec![]));
        assert_eq!(after(empty(), reading(9, 500, &[(900, Some(9)), (901, Some(9))]), true), (Basis::Unknown, vec![]));
    }

    #[test]
    fn a_neighbours_memory_is_not_taken_for_the_processs() {
        let stranger = |time| reading(time, 500, &[(900, Some(500))]);
        assert_eq!(after(stranger(0), stranger(9), false), (Basis::Listed, vec![0]));
        assert_eq!(after(reading(0, 0, &[]), reading(9, 500, &[(2, Some(500))]), false), (Basis::Listed, vec![0]));
    }

    #[test]
    fn totals_between_two_lists_count_only_if_the_others_stood_still() {
        let first = || reading(0, 300, &[(1, Some(100)), (2, Some(200))]);
        let second = |other| Reading {
            trail: vec![Sample { from: 5, to: 5, bytes: 350 * MIB }],
            ..reading(9, 200 + other, &[(1, Some(200)), (2, Some(other))])
        };
        assert_eq!(after(first(), second(200), true).1, [150, 200]);
        assert_eq!(after(first(), second(400), true).1, [200]);
    }
}
