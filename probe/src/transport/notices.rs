//! Tells `vramlens run` what must reach it even if the process dies at once, or its probe never wakes.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Mutex;

use rustix::net::{AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType, connect, send, socket_with};
use vramlens_protocol::probe::{Message, Notice};

/// Only ever tried, since a forked child may have inherited it held.
static RUNNER: Mutex<Option<PathBuf>> = Mutex::new(None);

pub fn address_to(runner: Option<PathBuf>) {
    RUNNER.try_lock().into_iter().for_each(|mut address| address.clone_from(&runner));
}

/// On a connection of its own, which the kernel keeps for the runner. It waits for nothing.
pub fn give(notice: Notice) -> Option<()> {
    let runner = RUNNER.try_lock().ok()?.clone()?;
    let address = SocketAddrUnix::new_abstract_name(runner.as_os_str().as_bytes().strip_prefix(b"@")?).ok()?;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    connect(&socket, &address).ok()?;
    let line = serde_json::to_string(&Message::Notice { pid: std::process::id(), notice }).ok()? + "\n";
    send(&socket, line.as_bytes(), SendFlags::NOSIGNAL).ok().map(drop)
}
