//! What a probe and a server on one machine agree on without talking: where to meet, and the time.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;

/// The directory of this user's probe sockets, created if need be.
///
/// It ignores `XDG_RUNTIME_DIR` and `TMPDIR`, which often differ between an editor and its kernel.
pub fn socket_directory() -> io::Result<PathBuf> {
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    let path = std::env::var_os("VRAMLENS_RUNTIME_DIR")
        .map_or_else(|| PathBuf::from(format!("/tmp/vramlens-{user}")), PathBuf::from);
    let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
    DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(named)?;
    let found = fs::symlink_metadata(&path).map_err(named)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o022 != 0 {
        return Err(named(io::Error::other("must be a directory that you own and nobody else can write to")));
    }
    Ok(path)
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
