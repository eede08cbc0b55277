//! What a probe and a server on one machine agree on without talking: where to meet, with whom, and the time.

use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{self, Path, PathBuf};

fn user() -> libc::uid_t {
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// Where this user's probe sockets belong.
///
/// It ignores `XDG_RUNTIME_DIR` and `TMPDIR`, which often differ between an editor and its kernel.
pub fn socket_directory_path() -> PathBuf {
    let chosen = std::env::var_os("VRAMLENS_RUNTIME_DIR").and_then(|path| path::absolute(path).ok());
    chosen.unwrap_or_else(|| format!("/tmp/vramlens-{}", user()).into())
}

/// That directory, created if need be.
pub fn socket_directory() -> io::Result<PathBuf> {
    let path = socket_directory_path();
    claim_directory(&path).map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))?;
    Ok(path)
}

/// Creates a directory if need be, and refuses one that another user could put a socket in.
pub fn claim_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let found = fs::symlink_metadata(path)?;
    if !found.is_dir() || found.uid() != user() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("must be a directory that you own and nobody else can write to"));
    }
    Ok(())
}

/// A name for this process's socket that no earlier process with its id has had.
pub fn socket_name() -> String {
    format!("{}-{}.sock", std::process::id(), now())
}

/// The process that made up this name; `None` for any other program's file.
pub fn socket_pid(path: &Path) -> Option<u32> {
    let (pid, time) = path.file_name()?.to_str()?.strip_suffix(".sock")?.split_once('-')?;
    time.parse::<u64>().ok().and(pid.parse().ok())
}

/// Listens in Linux's abstract namespace, which no full disk or cleaner of files can affect. Any user can reach it, so
/// take connections with `accept`. Returns the address for `connect`.
pub fn listen_unlisted() -> io::Result<(UnixListener, PathBuf)> {
    let name = format!("vramlens-{:016x}", RandomState::new().hash_one(now()));
    Ok((UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?, format!("@{name}").into()))
}

/// The next connection from a process of this user's. Those of others are closed.
pub fn accept(listener: &UnixListener) -> io::Result<UnixStream> {
    loop {
        if let Ok(stream) = own(listener.accept()?.0) {
            return Ok(stream);
        }
    }
}

/// Connects to a path, or to `@` and an abstract name, unless another user listens there.
pub fn connect(address: &Path) -> io::Result<UnixStream> {
    let address = match address.as_os_str().as_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name)?,
        _ => SocketAddr::from_pathname(address)?,
    };
    own(UnixStream::connect_addr(&address)?)
}

fn own(stream: UnixStream) -> io::Result<UnixStream> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (place, mut length) = ((&raw mut peer).cast(), size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: `place` has room for the `length` bytes that the call may write.
    if unsafe { libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut length) } != 0 {
        return Err(io::Error::last_os_error());
    }
    if peer.uid != user() {
        let message = format!("the socket belongs to another user ({})", peer.uid);
        return Err(io::Error::new(ErrorKind::PermissionDenied, message));
    }
    Ok(stream)
}

/// Microseconds on the clock that all processes of the machine share.
pub fn now() -> u64 {
    microseconds(libc::CLOCK_MONOTONIC)
}

pub fn microseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write to.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1_000
}
