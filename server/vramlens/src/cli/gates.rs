//! `--fail-on` and `--max-peak`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error;
use vramlens_protocol::report::{Device, Kind, Report, Tagged};
use vramlens_protocol::size::size;
use vramlens_report::ending::{Hidden, Unchecked};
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
    pub fn tripped(&self, report: &Report, unchecked: &[Unchecked]) -> Vec<String> {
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
        let unchecked = unchecked.iter().filter(|part| self.depend_on(part.hides));
        reasons.extend(unchecked.map(|part| format!("the run could not be checked, because {}", part.reason)));
        reasons.into_iter().map(|reason| format!("Failed: {reason}.")).collect()
    }

    fn depend_on(&self, hidden: Hidden) -> bool {
        match hidden {
            Hidden::Trends => self.fail_on.iter().any(|&kind| kind != Kind::Oom),
            Hidden::Findings => !self.fail_on.is_empty(),
            Hidden::Peak => !self.fail_on.is_empty() || self.max_peak.is_some(),
        }
    }
}
