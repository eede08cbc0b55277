//! The simulated machine, from the `VRAMLENS_SIM_` variables. docs/development.md lists them.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

pub const MIB: u64 = 1 << 20;
pub const MAX_DEVICES: usize = 8;

pub struct Settings {
    /// Processes that share it share the devices.
    pub folder: PathBuf,
    pub capacity: u64,
    pub context: u64,
    /// If it is not given, there is one device, under whichever index the program asks for.
    pub count: Option<usize>,
    /// The card reports its capacity, but refuses nothing.
    pub is_unlimited: bool,
    pub slack: u64,
    pub unlisted: u64,
    pub list_microseconds: u64,
    pub call_log: Option<PathBuf>,
    quirks: String,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let text = |name: &str| env::var_os(format!("VRAMLENS_SIM_{name}"));
    let number = |name: &str| text(name)?.to_str()?.parse::<u64>().ok();
    Settings {
        folder: text("DIR").unwrap_or_default().into(),
        capacity: number("BYTES").unwrap_or(0),
        context: number("CONTEXT_MIB").unwrap_or(300) * MIB,
        count: number("COUNT").map(|count| MAX_DEVICES.min(count as usize)),
        is_unlimited: text("UNLIMITED").is_some(),
        slack: number("SLACK_MIB").unwrap_or(0) * MIB,
        unlisted: number("UNLISTED_MIB").unwrap_or(0) * MIB,
        list_microseconds: number("LIST_US").unwrap_or(0),
        call_log: text("CALL_LOG").map(PathBuf::from),
        quirks: text("NVML").unwrap_or_default().to_string_lossy().into_owned(),
    }
});

pub fn device_count() -> usize {
    SETTINGS.count.unwrap_or(1)
}

/// Whether the driver is to behave as some real ones do.
pub fn has_quirk(name: &str) -> bool {
    SETTINGS.quirks.split(',').any(|quirk| quirk == name)
}
