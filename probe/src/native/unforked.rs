//! Sockets that a forked child does not keep: a worker that outlived a killed kernel would make it seem alive.

use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::sync::Once;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

const VACANT: i32 = -1;

/// No lock guards them, since a child could inherit it held.
static DESCRIPTORS: [AtomicI32; 128] = [const { AtomicI32::new(VACANT) }; 128];

pub struct Unforked<T> {
    socket: T,
    entry: &'static AtomicI32,
}

impl<T: AsRawFd> Unforked<T> {
    pub fn new(socket: T) -> io::Result<Self> {
        static ONCE: Once = Once::new();
        // SAFETY: the handler only uses atomics and `close`, which a forked child may.
        ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(close_all)) });
        let take = |entry: &&AtomicI32| entry.compare_exchange(VACANT, socket.as_raw_fd(), SeqCst, SeqCst).is_ok();
        let entry = DESCRIPTORS.iter().find(take).ok_or_else(|| io::Error::other("too many servers are connected"))?;
        Ok(Self { socket, entry })
    }
}

impl<T> Deref for Unforked<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.socket
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        self.entry.store(VACANT, SeqCst);
    }
}

extern "C" fn close_all() {
    for descriptor in DESCRIPTORS.iter().map(|entry| entry.swap(VACANT, SeqCst)).filter(|&found| found != VACANT) {
        // SAFETY: its owner is the parent's publisher, which a child neither runs nor drops.
        unsafe { libc::close(descriptor) };
    }
}
