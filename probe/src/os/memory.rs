//! The machine's RAM: how much the process has, and how much it may have.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};
use vramlens_protocol::probe::Resident;

/// A line such as `VmRSS:  1024 kB`.
fn field(table: &str, name: &str) -> Option<u64> {
    let kibibytes = table.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

pub fn page_size() -> usize {
    // SAFETY: it only reads a variable of the loader's, so a signal handler may ask too.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn resident() -> Option<Resident> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let bytes = field(&status, "VmRSS:")?;
    Some(Resident { bytes, peak: field(&status, "VmHWM:").unwrap_or(bytes) })
}

/// What drivers have locked in place for their devices.
pub fn pinned() -> Option<u64> {
    field(&fs::read_to_string("/proc/self/status").ok()?, "VmPin:")
}

/// Linux does not enforce `ulimit -m`, but Slurm states a job's share with it.
pub fn limit() -> Option<u64> {
    let machine = field(&fs::read_to_string("/proc/meminfo").ok()?, "MemTotal:");
    let of_ulimit = [Resource::Rss, Resource::Data].map(|resource| getrlimit(resource).current);
    of_ulimit.into_iter().chain([machine, of_cgroups()]).flatten().min()
}

/// Each of the groups around the process's own limits it too.
fn of_cgroups() -> Option<u64> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let of_membership = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    memberships.lines().filter_map(of_membership).min()
}
