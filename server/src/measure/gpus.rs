//! A session's part of each GPU, by NVML.

use vramlens_protocol::host::now;
use vramlens_protocol::probe::Device;
use vramlens_protocol::recording::{Basis, Gpu, GpuUse};
use vramlens_protocol::view::Layers;

use super::Session;
use super::nvml::Reading;
use super::share::{Claim, IS_WSL, is_visible};

/// How late the news that a cell has begun can be, in microseconds.
const NEWS_DELAY: u64 = 150_000;

impl Session {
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
        let (basis, samples) = self.shares.entry(uuid.clone()).or_default().samples(reading, &claim);
        let usage =
            self.gpus.entry(uuid.clone()).or_insert_with(|| GpuUse { gpu: reading.gpu.clone(), ..GpuUse::default() });
        (usage.basis, usage.error) = (basis, reading.error.clone());
        usage.process_bytes = samples.last().map(|sample| sample.bytes);
        usage.was_used |= samples.iter().any(|sample| sample.bytes > 0);
        usage.others_bytes = reading.used.zip(usage.process_bytes).map(|(used, own)| used.saturating_sub(own));
        if basis == Basis::Unknown {
            self.timeline.interrupt(uuid);
        } else {
            self.timeline.add_samples(uuid, samples);
        }
        if self.status.running {
            return self.settle();
        }
        self.timeline.extend_idle(now().saturating_sub(NEWS_DELAY), &self.modules);
        let changed = self.settle();
        let time = now().saturating_sub(NEWS_DELAY).max(self.history.end());
        changed | device.is_some_and(|device| self.history.add_idle(time, device, self.sampled_layers(device)))
    }

    /// Charges the sampled changes whose place is known by now. Returns whether there were any.
    pub(super) fn settle(&mut self) -> bool {
        let devices: Vec<_> = self.gpus.values().map(|usage| self.device_of(&usage.gpu)).collect();
        let mut changed = false;
        for ((uuid, usage), device) in self.gpus.iter_mut().zip(devices) {
            changed |= self.timeline.settle(uuid, device, &self.modules);
            usage.outside_bytes = self.timeline.last_outside(uuid);
        }
        // How soon a leak fills the device depends on what else is on it.
        if changed && !self.findings.is_empty() {
            self.diagnose();
        }
        changed
    }

    /// Only `outside` and `others`.
    pub(super) fn sampled_layers(&self, device: Device) -> Layers {
        let usage = self.gpu_of(device).filter(|usage| usage.process_bytes.is_some());
        // Once PyTorch uses a GPU there is a context, whether or not a sample has caught it.
        let has_no_context = !self.totals.iter().any(|totals| totals.device == device);
        Layers {
            outside: usage.and_then(|usage| usage.outside_bytes.or(has_no_context.then_some(0))),
            others: usage.and_then(|usage| usage.others_bytes),
            ..Layers::default()
        }
    }

    /// How much a GPU can hold in this process's tensors.
    pub(super) fn room_for_tensors(&self, device: Device) -> Option<u64> {
        let usage = self.gpu_of(device)?;
        usage.gpu.capacity?.saturating_sub(usage.others_bytes?).checked_sub(usage.outside_bytes?)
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
