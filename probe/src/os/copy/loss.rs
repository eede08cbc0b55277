//! Why a copy gave no answer. It tells by its exit status.

use std::ffi::c_int;
use std::{fmt, io};

pub(super) const CRASHED: c_int = 1;
pub(super) const PANICKED: c_int = 2;
pub(super) const BLOCKED: c_int = 3;
pub(super) const TOO_LONG: c_int = 4;
pub(super) const TOO_LARGE: c_int = 5;

pub enum Loss {
    /// As under strict overcommit, or a limit on processes.
    Refused(io::Error),
    Rdma,
    Crashed,
    Panicked,
    /// It met a lock that another thread held, or made a system call that could reach outside it.
    Blocked,
    TooLong,
    TooLarge,
    Killed,
}

pub(super) fn exit(status: c_int) -> ! {
    // SAFETY: it runs no handlers and flushes nothing.
    unsafe { libc::_exit(status) }
}

impl Loss {
    pub(super) fn of_status(status: c_int) -> Option<Loss> {
        Some(match libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status)) {
            Some(0) => return None,
            Some(PANICKED) => Loss::Panicked,
            Some(BLOCKED) => Loss::Blocked,
            Some(TOO_LONG) => Loss::TooLong,
            Some(TOO_LARGE) => Loss::TooLarge,
            Some(_) => Loss::Crashed,
            None => Loss::Killed,
        })
    }

    /// Whether another thread, caught in the middle of something, can be the cause.
    pub fn may_pass(&self) -> bool {
        matches!(self, Loss::Crashed | Loss::Blocked)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fate = match self {
            Loss::Refused(error) => return write!(out, "Linux refused to copy the process: {error}"),
            Loss::Rdma => return out.write_str("copying the process could disturb RDMA; set RDMAV_FORK_SAFE=1"),
            Loss::Crashed => "crashed",
            Loss::Panicked => "met an internal error",
            Loss::Blocked => "could not go on by itself",
            Loss::TooLong => "took too long",
            Loss::TooLarge => "took too much memory",
            Loss::Killed => "was killed",
        };
        write!(out, "the copy of the process that vramlens searches {fate}")
    }
}
