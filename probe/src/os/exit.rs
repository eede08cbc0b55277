//! The status that the process exits with, which Python's `atexit` is not told.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Has `exit` call `handler`, once Python has shut down. Only the first handler counts.
pub fn observe(handler: fn(i32)) {
    static HANDLER: OnceLock<fn(i32)> = OnceLock::new();
    extern "C" fn call(status: c_int, _: *mut c_void) {
        HANDLER.get().into_iter().for_each(|handler| handler(status));
    }
    if HANDLER.set(handler).is_ok() {
        // SAFETY: Python never unloads an extension, so `call` stays.
        unsafe { on_exit(call, std::ptr::null_mut()) };
    }
}
