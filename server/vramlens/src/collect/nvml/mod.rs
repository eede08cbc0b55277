//! Polls NVML. Its calls hold a lock of the driver's that the user's program needs too, so they are rationed.

#[allow(unsafe_code)]
mod queries;
mod ration;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;
use vramlens_protocol::host::now;
use vramlens_protocol::recording::Gpu;
use vramlens_session::nvml::{Reading, Sample};

use self::queries::Address;
use self::ration::{Ration, TIME_SHARE};
use crate::os::host::simulated_card;

const SHORTEST_INTERVAL: u64 = 10_000;

struct Watched {
    address: Address,
    gpu: Gpu,
    last: Option<Reading>,
    trail: Vec<Sample>,
}

pub struct Sampler {
    nvml: Nvml,
    watched: Vec<Watched>,
    lists: Ration,
    /// A running mean of what one round of device totals costs.
    totals_cost: u64,
}

impl Sampler {
    pub fn open() -> Result<Sampler, String> {
        let library = simulated_card().unwrap_or_default().join("libnvidia-ml.so.1");
        let nvml = Nvml::builder().lib_path(library.as_os_str()).init().map_err(|error| match error {
            NvmlError::LibloadingError(_) | NvmlError::DriverNotLoaded => "no NVIDIA driver was found".to_owned(),
            error => format!("the NVIDIA driver cannot be used: {error}"),
        })?;
        let watch =
            |address: Address| Some(Watched { address, gpu: address.describe(&nvml)?, last: None, trail: Vec::new() });
        let watched: Vec<_> = Address::all(&nvml).into_iter().filter_map(watch).collect();
        if watched.is_empty() {
            return Err("the NVIDIA driver shows no GPU".to_owned());
        }
        Ok(Sampler { nvml, watched, lists: Ration::default(), totals_cost: 0 })
    }

    /// What programs can have of the first GPU: the driver keeps a part for itself.
    pub fn first_capacity(&self) -> Option<u64> {
        self.watched.first()?.gpu.capacity
    }

    pub fn driver_version(&self) -> Option<String> {
        self.nvml.sys_driver_version().ok()
    }

    /// Microseconds to wait between two calls of `sample`.
    pub fn interval(&self) -> u64 {
        (self.totals_cost * TIME_SHARE).max(SHORTEST_INTERVAL)
    }

    /// Whether a change has been seen whose owner is not known yet.
    pub fn is_behind(&self) -> bool {
        self.watched.iter().any(|watched| !watched.trail.is_empty())
    }

    /// Reads each device's total, and its processes if that changed and the ration allows, or if `thorough`.
    pub fn sample(&mut self, thorough: bool) -> Vec<Reading> {
        let (mut readings, mut totals_cost) = (Vec::new(), 0);
        for watched in &mut self.watched {
            let Ok(device) = watched.address.device(&self.nvml) else { continue };
            let read_total = || queries::memory(&device).map(|memory| memory.used);
            let (from, used, to) = (now(), read_total(), now());
            totals_cost += to - from;
            if let Some(last) = &watched.last
                && !thorough
            {
                if used.is_some() && used == last.used && watched.trail.is_empty() {
                    readings.push(Reading { from, to, ..last.clone() });
                    continue;
                }
                watched.trail.extend(used.map(|bytes| Sample { from, to, bytes }));
                if !self.lists.allows(to) {
                    continue;
                }
            }
            let listed = queries::processes(&device);
            let is_steady = read_total() == used;
            let end = now();
            self.lists.charge(to, end);
            let error = listed
                .as_ref()
                .err()
                .filter(|error| !matches!(error, NvmlError::NotSupported))
                .map(NvmlError::to_string);
            let reading = Reading {
                gpu: watched.gpu.clone(),
                from,
                to: end,
                used,
                processes: listed.unwrap_or_default(),
                trail: Vec::new(),
                error,
            };
            // The list of a moment when the total moved cannot stand for later ones, nor vouch for the trail.
            if is_steady {
                watched.last = Some(reading.clone());
                readings.push(Reading { trail: std::mem::take(&mut watched.trail), ..reading });
            } else if thorough {
                readings.push(reading);
            }
        }
        self.totals_cost = (self.totals_cost * 7 + totals_cost.min(1_000)) / 8;
        readings
    }
}
