//! Keeps signals away from the probe's threads, and its last figures from being lost to one.

use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::time::Duration;

/// A thread or a copy of the process inherits the mask, and keeps it. Otherwise a thread would be given a signal that
/// the program has blocked, and die of it, and a copy would run the program's handlers.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled by one call before the next reads it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        let (pid, spawned) = (libc::getpid(), spawn());
        if libc::getpid() == pid {
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        }
        spawned
    }
}

/// Has the next SIGTERM call `instead`, unless the program handles or ignores it. Pools end their workers so. Python
/// still reports the default action, and a handler that the program sets later replaces this one.
pub fn catch_termination(instead: fn()) {
    static INSTEAD: OnceLock<fn()> = OnceLock::new();
    extern "C" fn handle(_: libc::c_int) {
        INSTEAD.get().into_iter().for_each(|instead| instead());
    }
    INSTEAD.get_or_init(|| instead);
    // SAFETY: all zeros is a valid action, and the handler has the signature that these flags ask for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(libc::SIGTERM, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = handle as extern "C" fn(libc::c_int) as usize;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_RESTART;
            libc::sigaction(libc::SIGTERM, &action, null_mut());
        }
    }
}

/// Sends the process the SIGTERM that was caught. From its handler, that is delivered as the handler returns.
pub fn terminate() {
    // SAFETY: a signal handler may call both.
    unsafe { libc::kill(libc::getpid(), libc::SIGTERM) };
}

/// Has the kernel send it after `delay`, whatever becomes of the probe's threads.
pub fn terminate_after(delay: Duration) {
    // SAFETY: all zeros is valid for both structures. Unlike its wrappers, the system calls are safe in a handler.
    unsafe {
        let (mut event, mut times, mut timer): (libc::sigevent, libc::itimerspec, libc::c_int) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGTERM);
        (times.it_value.tv_sec, times.it_value.tv_nsec) = (delay.as_secs() as _, delay.subsec_nanos().into());
        if libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer) == 0 {
            libc::syscall(libc::SYS_timer_settime, timer, 0, &times, null_mut::<libc::itimerspec>());
        }
    }
}
