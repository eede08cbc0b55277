//! `--fail-on` and `--max-peak`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error;
use vramlens_protocol::gap::Hidden;
use vramlens_protocol::report::{Device, Kind, Report, Tagged};
use vramlens_protocol::size::size;
use vramlens_report::coverage::Coverage;
use vramlens_report::name::place_label;
use vramlens_report::text::labelled;

const KINDS: [&str; 6] = ["leak", "pinned", "spike", "bounded", "variable-batch", "oom"];

#[derive(clap::Args)]
pub struct Gates {
    /// Exit with 1 if there is a finding of this kind; give several with commas
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = PossibleValuesParser::new(KINDS).try_map(kind))]
    fail_on: Vec<Kind>,
    /// Exit with 1 if the tensors on a GPU, or on the CPU if none is used, ever take more than this, such as 8GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_peak: Option<u64>,
}

fn kind(name: String) -> Result<Kind, Error> {
    Kind::deserialize(name.into_deserializer())
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    parse_size::parse_size(text).map_err(|_| format!("{text:?} is not a size such as 512MiB or 8GiB"))
}

pub fn parse_card_size(text: &str) -> Result<u64, String> {
    // A bare number would be bytes.
    let is_likely = |bytes: &u64| (1 << 20..1 << 44).contains(bytes);
    parse_size(text).ok().filter(is_likely).ok_or_else(|| format!("{text:?} is not the size of a card, such as 24GiB"))
}

/// Beside a GPU, host memory is where results are meant to go.
pub fn limited_devices(report: &Report) -> impl Iterator<Item = &Tagged<Device>> {
    let uses_gpu = report.devices.iter().any(|device| device.id != "cpu" && device.peak_bytes > Some(0));
    report.devices.iter().filter(move |device| device.id != "cpu" || !uses_gpu)
}

impl Gates {
    /// A sentence for each that trips. One that could not be checked does, so that CI never passes unseen.
    pub fn tripped(&self, report: &Report, coverage: &Coverage) -> Vec<String> {
        let mut reasons = Vec::new();
        for found in report.findings.iter().filter(|found| self.fail_on.contains(&found.kind)) {
            reasons.push(format!(
                "--fail-on {}: there is one at {}",
                found.kind,
                labelled(found, place_label(&found.place))
            ));
        }
        for device in limited_devices(report) {
            if let Some((peak, limit)) = device.peak_bytes.zip(self.max_peak).filter(|(peak, limit)| peak > limit) {
                let (name, excess) = (labelled(device, device.id.clone()), size(peak - limit));
                reasons.push(format!("--max-peak {}: {name} reached {}, {excess} more", size(limit), size(peak)));
            }
        }
        let unchecked = self.scope().into_iter().flat_map(|scope| coverage.doubts(scope, self.room(report)));
        reasons.extend(unchecked.map(|part| format!("the run could not be checked, because {}", part.reason)));
        reasons.into_iter().map(|reason| format!("Failed: {reason}.")).collect()
    }

    pub fn are_set(&self) -> bool {
        self.scope().is_some()
    }

    /// The least that a gap must hide to matter.
    fn scope(&self) -> Option<Hidden> {
        let of_kind = |&kind: &Kind| if kind == Kind::Oom { Hidden::Findings } else { Hidden::Trends };
        self.fail_on.iter().map(of_kind).chain(self.max_peak.map(|_| Hidden::Peak)).min()
    }

    /// How many more bytes of tensors would still pass.
    fn room(&self, report: &Report) -> u64 {
        let of_device = |device: &Tagged<Device>| {
            let card = device.capacity_bytes.filter(|_| self.fail_on.contains(&Kind::Oom));
            let card = card.map(|bytes| bytes.saturating_sub(device.outside_bytes.unwrap_or(0)));
            Some(card.into_iter().chain(self.max_peak).min()?.saturating_sub(device.peak_bytes?))
        };
        limited_devices(report).filter_map(of_device).min().unwrap_or(u64::MAX)
    }
}
