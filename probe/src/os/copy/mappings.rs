//! The parts of the address space that a copy must not get as they are.

use std::ffi::{c_int, c_void};
use std::fs;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use crate::os::{memory, symbols};

/// What the copy could write to and the program would see, such as a DataLoader's batches.
pub(super) fn shared() -> Vec<Range<usize>> {
    let range = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-').filter(|_| matches!(rest.as_bytes(), [_, b'w', _, b's', ..]))?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    String::from_utf8_lossy(&fs::read("/proc/self/maps").unwrap_or_default()).lines().filter_map(range).collect()
}

/// Before Linux 5.12, a write after a fork can move a page away from the network card that has it registered.
pub(super) fn could_disturb_rdma() -> bool {
    const LIBRARY: &str = "libibverbs.so";
    const IBV_FORK_DISABLED: c_int = 0;
    if memory::pinned().is_none_or(|bytes| bytes == 0) || symbols::loaded(LIBRARY).is_none() {
        return false;
    }
    // SAFETY: that is the function's signature.
    let ask = |function| unsafe { std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(function)() };
    match symbols::resolve(LIBRARY, c"ibv_is_fork_initialized") {
        Some(function) => ask(function) == IBV_FORK_DISABLED,
        None => std::env::var_os("RDMAV_FORK_SAFE").is_none(),
    }
}

/// While it lasts, a fork gets zeros for these ranges. That spares copying their page tables, and spares the program
/// a page fault at its next write to each page.
pub(super) struct Omission<'a>(&'a [Range<usize>]);

pub(super) fn omit(ranges: &[Range<usize>]) -> Omission<'_> {
    advise(ranges, libc::MADV_WIPEONFORK);
    Omission(ranges)
}

impl Drop for Omission<'_> {
    fn drop(&mut self) {
        advise(self.0, libc::MADV_KEEPONFORK);
    }
}

fn advise(ranges: &[Range<usize>], advice: c_int) {
    let page = memory::page_size();
    for range in ranges {
        let (start, end) = (range.start.next_multiple_of(page), range.end / page * page);
        // SAFETY: neither advice changes the memory of this process.
        unsafe { libc::madvise(with_exposed_provenance_mut(start), end.saturating_sub(start), advice) };
    }
}
