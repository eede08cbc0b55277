//! Runs work in a copy of the process, so that whatever goes wrong there costs the program only the wait.
//!
//! The copy is made by the system call, and not by the C library's `fork`, which would run other libraries' handlers.
//! It sends no signal when it ends, which hides it from `wait()` and from `SIGCHLD`.

mod confinement;
mod loss;
mod mappings;
mod reply;
mod watchdog;

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::confinement::Confinement;
pub use self::loss::Loss;
use self::reply::Reply;
pub use self::watchdog::allow;
use super::signals::without_signals;

static IS_INSIDE: AtomicBool = AtomicBool::new(false);

pub fn is_inside() -> bool {
    IS_INSIDE.load(Ordering::Relaxed)
}

/// All that needs files or memory is done beforehand, since the copy may inherit the allocator's locks held.
pub struct Prepared {
    reply: Reply,
    confinement: Confinement,
}

pub enum Side {
    Original(Running),
    Copy(Inside),
}

impl Prepared {
    /// The copy is ended if it takes more than `memory` bytes of its own.
    pub fn new(memory: u64) -> Result<Self, Loss> {
        if mappings::could_disturb_rdma() {
            return Err(Loss::Rdma);
        }
        // In this order, so that the reply is not among the shared memory that the copy may only read.
        let confinement = Confinement::new(memory);
        Ok(Self { reply: Reply::new().map_err(Loss::Refused)?, confinement })
    }

    /// The copy has zeros in place of the `omitted` memory, which must stay allocated until this returns.
    pub fn fork(self, omitted: &[Range<usize>]) -> Result<Side, Loss> {
        without_signals(|| {
            let omission = mappings::omit(omitted);
            // SAFETY: with no stack given, this is `fork`. `CLONE_UNTRACED` keeps a debugger from taking it for a thread.
            let pid = unsafe { libc::syscall(libc::SYS_clone, libc::CLONE_UNTRACED, 0, 0, 0, 0) };
            match pid {
                -1 => Err(Loss::Refused(io::Error::last_os_error())),
                0 => {
                    std::mem::forget(omission);
                    IS_INSIDE.store(true, Ordering::Relaxed);
                    self.confinement.enter();
                    std::mem::forget(self.confinement);
                    Ok(Side::Copy(Inside(self.reply)))
                }
                _ => Ok(Side::Original(Running { pid: pid as libc::pid_t, reply: self.reply })),
            }
        })
    }
}

pub struct Inside(Reply);

impl Inside {
    pub fn finish<T: Serialize>(self, work: impl FnOnce() -> T) -> ! {
        // The usual hook would print that the probe has switched itself off.
        std::panic::set_hook(Box::new(|_| loss::exit(loss::PANICKED)));
        let outcome = work();
        loss::exit(if self.0.write(&outcome) { 0 } else { loss::TOO_LARGE })
    }
}

pub struct Running {
    pid: libc::pid_t,
    reply: Reply,
}

impl Running {
    /// Returns the microseconds that the copy has spent too: on its work, and in the kernel.
    pub fn wait<T: DeserializeOwned>(self) -> (Result<T, Loss>, [u64; 2]) {
        // SAFETY: all zeros is a valid value.
        let (mut status, mut usage) = unsafe { std::mem::zeroed() };
        let ended = loop {
            // SAFETY: both outputs are live, and until it is waited for the id is the copy's.
            unsafe {
                match libc::wait4(self.pid, &mut status, libc::__WCLONE | libc::WUNTRACED, &mut usage) {
                    -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
                    -1 => break Err(Loss::Killed),
                    // Its watchdog has stopped with it.
                    _ if libc::WIFSTOPPED(status) => drop(libc::kill(self.pid, libc::SIGKILL)),
                    _ => break Loss::of_status(status).map_or(Ok(()), Err),
                }
            }
        };
        (
            ended.and_then(|()| self.reply.read().ok_or(Loss::Crashed)),
            [usage.ru_utime, usage.ru_stime].map(watchdog::microseconds),
        )
    }
}
