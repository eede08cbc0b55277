//! A forked child has only the thread that forked, so it may inherit any lock held. It gets new ones.

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::OnceLock;

/// Proof that the process has just been forked, and has one thread.
pub struct Forked(());

/// A static lock, which `lifecycle::after_fork` must renew.
pub struct PerProcess<L>(UnsafeCell<L>);

// SAFETY: it is written only by `renew`, while there is no other thread.
unsafe impl<L: Sync> Sync for PerProcess<L> {}

impl<L: Default> PerProcess<L> {
    pub const fn new(lock: L) -> Self {
        Self(UnsafeCell::new(lock))
    }

    /// What the old lock guarded is leaked, since another thread may have been changing it.
    pub fn renew(&self, _: &Forked) {
        // SAFETY: the one thread is inside the C library's `fork`, which the probe never calls.
        unsafe { self.0.get().write(L::default()) }
    }
}

impl<L> Deref for PerProcess<L> {
    type Target = L;

    fn deref(&self) -> &L {
        // SAFETY: see `renew`.
        unsafe { &*self.0.get() }
    }
}

/// Has each forked child call `handler` first. It must not allocate or lock. Only the first handler counts.
pub fn in_each_child(handler: fn(&Forked)) {
    static HANDLER: OnceLock<fn(&Forked)> = OnceLock::new();
    extern "C" fn call() {
        HANDLER.get().into_iter().for_each(|handler| handler(&Forked(())));
    }
    if HANDLER.set(handler).is_ok() {
        // SAFETY: `call` does only what a forked child may.
        unsafe { libc::pthread_atfork(None, None, Some(call)) };
    }
}
