//! Works out how much of a device one process has, where NVML does not simply say.

use vramlens_protocol::heap::{OtherProcess, ProcessList};
use vramlens_protocol::recording::UsageSource;

use crate::nvml::{Host, Process, Reading, Sample};

/// How far the rest of a device's total may move, through the driver's own bookkeeping, and still count as still.
const TOLERANCE: u64 = 16 << 20;

/// What is known about the process besides the reading.
pub struct Claim {
    pub pid: u32,
    /// Whether PyTorch says that it uses this device.
    pub uses_device: bool,
    pub host: Host,
}

#[derive(Clone, Default)]
pub struct Share {
    /// The processes that were on the device at the first reading.
    earlier: Option<Vec<u32>>,
    /// The process's bytes and the device's, at the previous reading.
    previous: Option<(u64, u64)>,
    /// The processes at the latest reading, if they could be listed.
    listed: Option<Vec<Process>>,
}

impl Share {
    /// The process's own samples that a reading yields, oldest first.
    pub fn samples(&mut self, reading: &Reading, claim: &Claim) -> (UsageSource, Vec<Sample>) {
        let (basis, own) = self.own_bytes(reading, claim);
        self.listed = reading.error.is_none().then(|| reading.processes.clone());
        let previous = std::mem::replace(&mut self.previous, own.zip(reading.used));
        let Some(own) = own else { return (UsageSource::Unknown, Vec::new()) };
        let mut samples = Vec::new();
        // If the others stood still, every change of the total in between was this process's, provided it was there.
        if let (Some((own_before, used_before)), Some(used)) = (previous, reading.used)
            && own_before + own > 0
            && (used + own_before).abs_diff(used_before + own) <= TOLERANCE
        {
            let bytes = |total: u64| if total == used { own } else { (own_before + total).saturating_sub(used_before) };
            samples.extend(reading.trail.iter().map(|total| Sample { bytes: bytes(total.bytes), ..*total }));
        }
        if samples.last().is_none_or(|last| last.from < reading.from) {
            samples.push(Sample { from: reading.from, to: reading.to, bytes: own });
        }
        (basis, samples)
    }

    fn own_bytes(&mut self, reading: &Reading, claim: &Claim) -> (UsageSource, Option<u64>) {
        let listed = &reading.processes;
        let earlier = self.earlier.get_or_insert_with(|| listed.iter().map(|process| process.pid).collect());
        let by_total =
            |alone: bool| if alone { (UsageSource::DeviceTotal, reading.used) } else { (UsageSource::Unknown, None) };
        if reading.error.is_some() {
            return (UsageSource::Unknown, None);
        }
        if let Some(own) = listed.iter().find(|process| process.pid == claim.pid) {
            return own
                .bytes
                .filter(|&bytes| bytes > 0)
                .map_or(by_total(listed.len() == 1), |bytes| (UsageSource::Listed, Some(bytes)));
        }
        let could_be_own = |pid: u32| claim.uses_device || !earlier.contains(&pid) && !(claim.host.is_visible)(pid);
        let clients: Vec<_> = listed.iter().filter(|process| !process.is_server).collect();
        match clients[..] {
            [] if claim.uses_device || claim.host.lists_no_processes => by_total(listed.is_empty()),
            [only] if could_be_own(only.pid) => {
                let bytes = only.bytes.filter(|&bytes| bytes > 0);
                bytes.map_or(by_total(listed.len() == 1), |bytes| (UsageSource::OnlyProcess, Some(bytes)))
            }
            _ if clients.iter().any(|process| could_be_own(process.pid)) => (UsageSource::Unknown, None),
            _ => (UsageSource::Listed, Some(0)),
        }
    }

    /// Who was on the device at the latest reading, beside a process whose allocator had `reserved` bytes of it.
    pub fn listing(&self, pid: u32, reserved: u64) -> Option<ProcessList> {
        let listed = self.listed.as_ref()?;
        let mut others: Vec<_> = listed.iter().filter(|process| !process.is_server).collect();
        let by_id = others.iter().position(|process| process.pid == pid);
        let is_certain = by_id.is_some() || others.len() == 1;
        // Under an id from outside a container, it is taken to be the smallest that is large enough.
        let could_be_own = |&index: &usize| others[index].bytes.is_none_or(|bytes| bytes == 0 || bytes >= reserved);
        let own = by_id.or_else(|| (0..others.len()).filter(could_be_own).min_by_key(|&index| others[index].bytes));
        let own = own.map(|index| others.remove(index));
        let neighbour = |process: &&Process| OtherProcess {
            pid: by_id.map(|_| process.pid),
            bytes: process.bytes.filter(|&bytes| bytes > 0),
        };
        let own_bytes = own.filter(|_| is_certain).and_then(|own| own.bytes).filter(|&bytes| bytes > 0);
        let outside = own_bytes.and_then(|bytes| bytes.checked_sub(reserved));
        Some(ProcessList { outside, others: others.iter().map(neighbour).collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const MPS: u32 = 999;

    fn reading(time: u64, used: u64, processes: &[(u32, Option<u64>)]) -> Reading {
        let processes = processes.iter().map(|&(pid, bytes)| Process {
            pid,
            bytes: bytes.map(|bytes| bytes * MIB),
            is_server: pid == MPS,
        });
        Reading { from: time, to: time, used: Some(used * MIB), processes: processes.collect(), ..Reading::default() }
    }

    fn after(first: Reading, second: Reading, uses_device: bool) -> (UsageSource, Vec<u64>) {
        let claim =
            Claim { pid: 1, uses_device, host: Host { is_visible: |pid| pid < 100, lists_no_processes: false } };
        let mut share = Share::default();
        share.samples(&first, &claim);
        let (basis, samples) = share.samples(&second, &claim);
        (basis, samples.iter().map(|sample| sample.bytes / MIB).collect())
    }

    #[test]
    fn a_process_is_found_under_its_host_id_only_when_alone() {
        let empty = || reading(0, 0, &[]);
        assert_eq!(after(empty(), reading(9, 500, &[(900, Some(480))]), false), (UsageSource::OnlyProcess, vec![480]));
        assert_eq!(after(empty(), reading(9, 500, &[(1, None)]), false), (UsageSource::DeviceTotal, vec![500]));
        assert_eq!(after(empty(), reading(9, 500, &[]), true), (UsageSource::DeviceTotal, vec![500]));
        assert_eq!(after(empty(), reading(9, 500, &[(1, None), (2, None)]), true), (UsageSource::Unknown, vec![]));
        assert_eq!(
            after(empty(), reading(9, 500, &[(900, Some(9)), (901, Some(9))]), true),
            (UsageSource::Unknown, vec![])
        );
    }

    #[test]
    fn a_neighbours_memory_is_not_taken_for_the_processs() {
        let stranger = |time| reading(time, 500, &[(900, Some(500))]);
        assert_eq!(after(stranger(0), stranger(9), false), (UsageSource::Listed, vec![0]));
        assert_eq!(
            after(reading(0, 0, &[]), reading(9, 500, &[(2, Some(500))]), false),
            (UsageSource::Listed, vec![0])
        );
    }

    #[test]
    fn the_mps_server_is_never_taken_for_the_process() {
        let with = |processes| after(reading(0, 0, &[]), reading(9, 500, processes), true);
        assert_eq!(with(&[(MPS, Some(500))]), (UsageSource::Unknown, vec![]));
        assert_eq!(with(&[(MPS, Some(30)), (900, Some(470))]), (UsageSource::OnlyProcess, vec![470]));
    }

    #[test]
    fn only_listed_processes_are_neighbours() {
        let beside = |processes| {
            let share = Share { listed: Some(reading(0, 900, processes).processes), ..Share::default() };
            let ProcessList { outside, others } = share.listing(1, 100 * MIB).unwrap();
            let in_mib = |bytes: Option<u64>| bytes.map(|bytes| bytes / MIB);
            (in_mib(outside), others.iter().map(|other| (other.pid, in_mib(other.bytes))).collect::<Vec<_>>())
        };
        assert_eq!(beside(&[]), (None, vec![]));
        assert_eq!(beside(&[(MPS, Some(900))]), (None, vec![]));
        assert_eq!(beside(&[(900, Some(400))]), (Some(300), vec![]));
        assert_eq!(beside(&[(2, Some(500)), (1, Some(400))]), (Some(300), vec![(Some(2), Some(500))]));
        assert_eq!(beside(&[(2, None), (1, None)]), (None, vec![(Some(2), None)]));
        assert_eq!(beside(&[(900, Some(500)), (901, Some(400))]), (None, vec![(None, Some(500))]));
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

    #[test]
    fn what_comes_and_goes_is_not_charged_to_a_process_that_is_on_neither_list() {
        let neighbour = |time| reading(time, 200, &[(2, Some(200))]);
        let second = Reading { trail: vec![Sample { from: 5, to: 5, bytes: 350 * MIB }], ..neighbour(9) };
        assert_eq!(after(neighbour(0), second, false).1, [0]);
    }
}
