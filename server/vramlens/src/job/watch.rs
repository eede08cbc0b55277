//! Finds the parts of a job that no probe reports on, and sees how the others end.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use rustix::event::{Timespec, poll};
use vramlens_protocol::recording::{End, Exit, Unmeasured, Use};

use crate::collect::hub::Hub;
use crate::os::exit::Handle;
use crate::os::process_tree::command_line;
use crate::os::procfs::{self, Stat};

const PYTORCH: &str = "/libc10.so";
/// PyTorch starts it to remove shared memory that is left behind. It makes no tensors.
const MANAGER: &str = "torch_shm_manager";

/// One program that a process has run.
struct Image {
    addresses: [u64; 2],
    command: String,
    has_probe: bool,
    has_connected: bool,
    uses: Option<Use>,
}

impl Image {
    fn unmeasured(&self, pid: u32) -> Option<Unmeasured> {
        // A worker's probe sleeps through any use of the GPU that is not PyTorch's.
        let is_measured = self.has_probe && (self.has_connected || self.uses != Some(Use::Gpu));
        Some(Unmeasured { pid, command: self.command.clone(), uses: self.uses.filter(|_| !is_measured)? })
    }
}

pub struct Watch<'a> {
    hub: &'a Hub,
    /// What `probe/src/os/marker.rs` maps.
    marker: String,
    /// The process that all of the job's descend from.
    root: u32,
    /// Each process of the machine, and whether it is of the job. Orphans become our children, so that never changes.
    is_member: BTreeMap<u32, bool>,
    images: BTreeMap<u32, Image>,
    /// Of the processes that have connected, until they end.
    handles: BTreeMap<u32, Handle>,
    connected: BTreeSet<u32>,
    exits: BTreeMap<u32, Exit>,
    unmeasured: Vec<Unmeasured>,
}

impl<'a> Watch<'a> {
    pub fn new(hub: &'a Hub, runner: &Path) -> Self {
        let (is_member, images, handles, connected, exits, unmeasured) = Default::default();
        Watch {
            hub,
            marker: format!("/memfd:{}", runner.display()),
            root: std::process::id(),
            is_member,
            images,
            handles,
            connected,
            exits,
            unmeasured,
        }
    }

    /// For the processes that another one starts.
    pub fn from_now_on(hub: &'a Hub, runner: &Path, root: u32) -> Self {
        let is_member = procfs::all_pids().into_iter().map(|pid| (pid, false)).collect();
        Watch { root, is_member, ..Watch::new(hub, runner) }
    }

    pub fn scan(&mut self) {
        let pids = procfs::all_pids();
        self.is_member.retain(|pid, _| pids.contains(pid));
        let members = pids.into_iter().filter(|&pid| self.is_of_job(pid));
        let stats: BTreeMap<_, _> = members.filter_map(|pid| Some((pid, procfs::stat(pid)?))).collect();
        // A process that is dying has no addresses.
        let stats: BTreeMap<_, _> = stats.into_iter().filter(|(_, stat)| stat.image != [0; 2]).collect();
        self.images.retain(|&pid, image| {
            let is_over = stats.get(&pid).is_none_or(|stat| stat.image != image.addresses);
            self.unmeasured.extend(image.unmeasured(pid).filter(|_| is_over));
            !is_over
        });

        let connected: Vec<_> = self.hub.sessions.all().iter().map(|session| session.hello.pid).collect();
        for pid in connected {
            if self.connected.insert(pid) && stats.contains_key(&pid) {
                self.handles.extend(Handle::open(pid).map(|handle| (pid, handle)));
            }
        }
        let on_gpu = self.hub.gpu_users();
        for (pid, stat) in stats {
            self.look_at(pid, &stat, on_gpu.contains(&pid));
        }
    }

    fn is_of_job(&mut self, pid: u32) -> bool {
        if let Some(&known) = self.is_member.get(&pid) {
            return known;
        }
        let Some(parent) = procfs::stat(pid).map(|stat| stat.parent) else { return false };
        let is_member = parent == self.root || parent != 0 && self.is_of_job(parent);
        // If the parent has just gone, the next scan finds the one that has adopted it.
        if parent == 0 || is_member || self.is_member.contains_key(&parent) {
            self.is_member.insert(pid, is_member);
        }
        is_member
    }

    fn look_at(&mut self, pid: u32, stat: &Stat, is_on_gpu: bool) {
        let image = self.images.entry(pid).or_insert_with(|| Image {
            addresses: stat.image,
            command: procfs::short_command(&command_line(pid)),
            has_probe: false,
            has_connected: false,
            uses: None,
        });
        image.has_connected = self.connected.contains(&pid);
        // NVML's list may be older than an `exec`.
        if is_on_gpu && !image.has_connected {
            image.uses = Some(Use::Gpu);
        }
        if !image.has_probe {
            let mappings = procfs::mappings(pid);
            image.has_probe = mappings.contains(&self.marker);
            image.uses =
                image.uses.or((mappings.contains(PYTORCH) && image.command != MANAGER).then_some(Use::Pytorch));
        }
    }

    /// Sleeps, but for no longer than until a measured process ends.
    pub fn wait(&mut self, timeout: Duration) {
        let mut polled: Vec<_> = self.handles.values().map(Handle::to_poll).collect();
        let _ = poll(&mut polled, Timespec::try_from(timeout).ok().as_ref());
        let ended = self.handles.keys().zip(polled).filter(|(_, polled)| !polled.revents().is_empty());
        for pid in ended.map(|(&pid, _)| pid).collect::<Vec<_>>() {
            let exit = self.handles.remove(&pid).and_then(|handle| handle.exit());
            self.exits.extend(exit.filter(|&exit| exit != Exit::Status(0)).map(|exit| (pid, exit)));
        }
    }

    /// `pid` and `exit` are the command's own.
    pub fn finish(mut self, pid: u32, exit: Exit) -> End {
        self.wait(Duration::ZERO);
        self.scan();
        self.exits.insert(pid, exit);
        for (&pid, image) in &self.images {
            let goes_on = || image.has_connected && procfs::mappings(pid).contains(PYTORCH);
            let outlived = || goes_on().then(|| Unmeasured { pid, command: image.command.clone(), uses: Use::Later });
            self.unmeasured.extend(image.unmeasured(pid).or_else(outlived));
        }
        End { pid, exits: self.exits.into_iter().collect(), unmeasured: self.unmeasured, ..End::default() }
    }
}
