//! All that is known about one probed process.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use vramlens_protocol::census::Census;
use vramlens_protocol::host::now;
use vramlens_protocol::probe::{Device, DeviceTotals, Hello, LineFigures, Origin, Site, Source, Status, Update};

use super::nvml::{Gpu, Reading};
use super::share::{Basis, Claim, IS_WSL, Share, is_visible};
use super::timeline::Timeline;
use crate::diagnose::{self, Case, Evidence};
use crate::finding::Finding;
use crate::syntax::{Module, Modules, Program};

/// How long after a run NVML is still sampled, in microseconds.
const LINGER: u64 = 400_000;
/// How late the news that a cell has begun can be.
const NEWS_DELAY: u64 = 150_000;

pub struct GpuUse {
    pub gpu: Gpu,
    pub basis: Basis,
    pub error: Option<String>,
    pub process_bytes: Option<u64>,
    /// Whether the process has ever had memory on it.
    pub was_used: bool,
    left_by_others: Option<u64>,
    share: Share,
}

#[derive(Default)]
pub struct Session {
    /// Unique within this server.
    pub id: u64,
    pub hello: Hello,
    pub status: Status,
    pub has_ended: bool,
    pub modules: Modules,
    pub findings: Vec<Finding>,
    pub(super) totals: Vec<DeviceTotals>,
    pub(super) lines: BTreeMap<(Site, Device), LineFigures>,
    pub(super) timeline: Timeline,
    /// By UUID.
    pub(super) gpus: BTreeMap<String, GpuUse>,
    pub evidence: Evidence,
    last_active: u64,
    probe: Option<UnixStream>,
}

impl Session {
    pub fn new(id: u64, hello: Hello, probe: UnixStream) -> Self {
        Session { id, hello, probe: Some(probe), last_active: now(), ..Session::default() }
    }

    /// Returns whether anything that users see has changed.
    pub fn apply(&mut self, update: Update) -> bool {
        let mut must_diagnose = update.sources.len() + update.censuses.len() + update.withdrawals.len() > 0;
        let mut changed = must_diagnose || update.status != self.status;
        (self.status, self.totals, self.last_active) = (update.status, update.devices, now());
        update.sources.into_iter().for_each(|source| self.add_source(source));
        for line in update.lines {
            let old = self.lines.insert((line.site, line.device), line.clone());
            let peaks = |line: &LineFigures| (line.crest.clone(), line.rhythm.clone());
            must_diagnose |= old.as_ref().map(peaks).unwrap_or_default() != peaks(&line);
            changed |= old != Some(line);
        }
        let estimates_tensors = self.status.sampled_because.is_some();
        for position in update.positions {
            self.timeline.add_position(position, &self.modules, estimates_tensors);
        }
        update.censuses.iter().for_each(|census| self.add_census(census));
        update.withdrawals.into_iter().for_each(|withdrawal| self.evidence.withdraw(withdrawal));
        if must_diagnose {
            self.diagnose();
        }
        changed | self.settle() | estimates_tensors
    }

    /// Returns whether one is to be expected. At rest, the latest still holds.
    pub fn ask_for_census(&self) -> bool {
        self.status.running && self.probe.as_ref().is_some_and(|mut probe| probe.write_all(b"\n").is_ok())
    }

    pub fn end(&mut self) {
        (self.has_ended, self.probe) = (true, None);
        self.diagnose();
    }

    fn diagnose(&mut self) {
        let outside = |device| self.timeline.last_outside(&self.gpu_of(device)?.gpu.uuid);
        let capacity = |device| self.gpu_of(device)?.left_by_others?.checked_sub(outside(device)?);
        self.findings = diagnose::findings(&Case {
            program: &self.program(),
            evidence: &self.evidence,
            lines: &self.lines,
            totals: &self.totals,
            is_kernel: self.hello.is_kernel,
            has_ended: self.has_ended,
            capacity: &capacity,
            outside: &outside,
        });
    }

    fn add_source(&mut self, source: Source) {
        let is_replaced = |module: &&Module| {
            module.id == source.id || module.origin == source.origin && source.origin != Origin::Cell(None)
        };
        for old in self.modules.values().filter(is_replaced) {
            self.timeline.forget(old.id);
            self.evidence.forget(old.id);
        }
        self.modules.insert(source.id, Module::parse(source));
    }

    fn add_census(&mut self, census: &Arc<Census>) {
        // A server that connects late is sent censuses of runs that have since been repeated.
        let current = self.program().0.iter().find(|module| Some(module.id) == census.cell).map(|module| module.since);
        if census.cell.is_none() || current.is_some_and(|since| since <= census.time) {
            self.evidence.add(census);
        }
    }

    /// Returns whether anything that users see has changed.
    pub fn observe(&mut self, reading: &Reading) -> bool {
        let uuid = &reading.gpu.uuid;
        let device = self.device_of(&reading.gpu);
        let claim = Claim {
            pid: self.hello.pid,
            uses_device: self.totals.iter().any(|totals| Some(totals.device) == device),
            is_visible: &is_visible,
            list_is_blind: *IS_WSL,
        };
        let usage = self.gpus.entry(uuid.clone()).or_insert_with(|| GpuUse {
            gpu: reading.gpu.clone(),
            basis: Basis::Listed,
            error: None,
            process_bytes: None,
            was_used: false,
            left_by_others: None,
            share: Share::default(),
        });
        let (basis, samples) = usage.share.samples(reading, &claim);
        (usage.basis, usage.error) = (basis, reading.error.clone());
        usage.process_bytes = samples.last().map(|sample| sample.bytes);
        usage.was_used |= samples.iter().any(|sample| sample.bytes > 0);
        let others = reading.used.zip(usage.process_bytes).map(|(used, own)| used.saturating_sub(own));
        usage.left_by_others =
            reading.gpu.capacity.zip(others).map(|(capacity, others)| capacity.saturating_sub(others));
        if basis == Basis::Unknown {
            self.timeline.interrupt(uuid);
        } else {
            self.timeline.add_samples(uuid, samples);
        }
        if !self.status.running {
            self.timeline.extend_idle(now().saturating_sub(NEWS_DELAY), &self.modules);
        }
        self.settle()
    }

    fn settle(&mut self) -> bool {
        let gpus: Vec<_> =
            self.gpus.values().map(|usage| (usage.gpu.uuid.clone(), self.device_of(&usage.gpu))).collect();
        let changed =
            gpus.iter().filter(|(uuid, device)| self.timeline.settle(uuid, *device, &self.modules)).count() > 0;
        // How soon a leak fills the device depends on what else is on it.
        if changed && !self.findings.is_empty() {
            self.diagnose();
        }
        changed
    }

    pub fn finding_at(&self, site: Site) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.place == site)
    }

    pub fn wants_samples(&self) -> bool {
        !self.has_ended && (self.status.running || now() < self.last_active + LINGER)
    }

    pub fn uses_gpu(&self) -> bool {
        self.totals.iter().any(|totals| totals.device != Device::Cpu)
    }

    /// The latest version of each file and cell, in the order that they last ran.
    pub fn program(&self) -> Program<'_> {
        let mut current: Vec<_> = self.modules.values().collect();
        current.sort_by_key(|module| Reverse((module.since, module.id)));
        let mut seen = HashSet::new();
        current.retain(|module| module.origin == Origin::Cell(None) || seen.insert(&module.origin));
        current.reverse();
        Program(current)
    }

    /// The process's name for a GPU: by UUID where PyTorch uses it, else by `CUDA_VISIBLE_DEVICES`.
    pub(super) fn device_of(&self, gpu: &Gpu) -> Option<Device> {
        if let Some(totals) = self.totals.iter().find(|totals| totals.uuid.as_ref() == Some(&gpu.uuid)) {
            return Some(totals.device);
        }
        let names_it =
            |entry: &str| entry.parse() == Ok(gpu.index) || entry.starts_with("GPU-") && gpu.uuid.starts_with(entry);
        let index = match &self.status.visible_devices {
            Some(list) => list.split(',').position(|entry| names_it(entry.trim()))?,
            None => gpu.index as usize,
        };
        let device = Device::Cuda(u8::try_from(index).ok()?);
        (!self.totals.iter().any(|totals| totals.device == device && totals.uuid.is_some())).then_some(device)
    }

    pub(super) fn gpu_of(&self, device: Device) -> Option<&GpuUse> {
        self.gpus.values().find(|usage| self.device_of(&usage.gpu) == Some(device))
    }
}
