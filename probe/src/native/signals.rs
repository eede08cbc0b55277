//! Keeps signals away from the probe's threads.

use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// A thread inherits the mask. Otherwise it would be given a signal that the program has blocked, and die of it.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled by one call before the next reads it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        spawned
    }
}
