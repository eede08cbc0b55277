//! The memory through which a copy answers. Unlike a pipe, it takes none of the program's descriptors.

use std::io;
use std::ptr::null_mut;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Only the pages that are written take memory.
const CAPACITY: usize = 32 << 20;

pub(super) struct Reply(*mut u8);

impl Reply {
    pub fn new() -> io::Result<Reply> {
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: the kernel chooses the address.
        let start = unsafe { libc::mmap(null_mut(), CAPACITY, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(Reply(start.cast())) }
    }

    /// Returns whether it fits.
    pub fn write(&self, value: &impl Serialize) -> bool {
        // SAFETY: the mapping is this long, and the original does not look until the copy has ended.
        serde_json::to_writer(unsafe { std::slice::from_raw_parts_mut(self.0, CAPACITY) }, value).is_ok()
    }

    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        // SAFETY: the mapping is this long, and the copy has ended.
        let bytes = unsafe { std::slice::from_raw_parts(self.0, CAPACITY) };
        // Zeros follow the value.
        T::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).ok()
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        // SAFETY: nothing refers to it any more.
        unsafe { libc::munmap(self.0.cast(), CAPACITY) };
    }
}
