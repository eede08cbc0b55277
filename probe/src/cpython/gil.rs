//! In a copy of the process, keeps the GIL for good. To let go of it is to wait for threads that the copy does not have.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;

use crate::os::{copy, symbols};

/// PyTorch lets go of it as it frees a tensor, and PyO3 as it fills a cache.
const LIBRARIES: [&str; 2] = ["libtorch_python.so", "_probe.abi3.so"];

/// Proof of being in a copy, where any object may be referenced and PyTorch's getters called.
#[derive(Clone, Copy)]
pub struct InCopy<'py>(Python<'py>);

impl<'py> InCopy<'py> {
    pub fn py(self) -> Python<'py> {
        self.0
    }
}

/// Each import slot, and what is to replace its function.
pub struct Slots(Vec<(&'static AtomicUsize, usize)>);

extern "C" fn keep() -> *mut ffi::PyThreadState {
    // SAFETY: the GIL is held.
    unsafe { ffi::PyThreadState_Get() }
}

extern "C" fn resume(_: *mut ffi::PyThreadState) {}

impl Slots {
    /// Once PyTorch is imported.
    pub fn get(_holds_gil: Python<'_>) -> &'static Slots {
        static FOUND: OnceLock<Slots> = OnceLock::new();
        let functions: [(&CStr, *const ()); 2] =
            [(c"PyEval_SaveThread", keep as *const ()), (c"PyEval_RestoreThread", resume as *const ())];
        let of_library = |library| {
            functions.into_iter().filter_map(move |(symbol, function)| {
                // SAFETY: each function has its symbol's signature.
                let slot = unsafe { symbols::import_slot(library, symbol, &AtomicUsize::new(0)) };
                Some((slot.ok()?, function.expose_provenance()))
            })
        };
        FOUND.get_or_init(|| Slots(LIBRARIES.into_iter().flat_map(of_library).collect()))
    }

    /// Switches the garbage collector off too, which would free what a snapshot is to find.
    pub fn keep_gil<'py>(&self, py: Python<'py>) -> InCopy<'py> {
        assert!(copy::is_inside());
        self.0.iter().for_each(|(slot, function)| slot.store(*function, Ordering::Relaxed));
        // SAFETY: the GIL is held.
        unsafe { ffi::PyGC_Disable() };
        InCopy(py)
    }
}
