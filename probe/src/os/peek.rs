//! Reads memory that may have been freed. Linux does the reading, so a bad address is an error and not a crash.

use std::ptr::with_exposed_provenance_mut;

/// Returns whether all of `words` was filled.
pub fn peek_into(address: usize, words: &mut [usize]) -> bool {
    let local = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(words) };
    let remote = libc::iovec { iov_base: with_exposed_provenance_mut(address), iov_len: local.iov_len };
    // SAFETY: it writes only to `words`.
    unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) == local.iov_len as isize }
}

/// The word at `base + offset`.
pub fn peek(base: usize, offset: usize) -> Option<usize> {
    let mut word = [0];
    peek_into(base.checked_add(offset)?, &mut word).then_some(word[0])
}

/// Where a structure keeps `word`, among its first `words`.
pub fn offset_of(word: usize, base: usize, words: usize) -> Option<usize> {
    (0..words).map(|index| index * size_of::<usize>()).find(|&offset| peek(base, offset) == Some(word))
}
