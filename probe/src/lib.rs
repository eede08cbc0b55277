//! `vramlens._probe`: the native half of the probe. The `vramlens` package is its only caller.
//!
//! The probe measures and never judges. It does not block the program, raise into it, or keep a tensor alive.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod allocators;
mod autograd;
#[allow(unsafe_code)]
mod cpython;
mod heap;
#[allow(unsafe_code)]
mod os;
mod runtime;
mod tracking;
mod transport;

#[pyo3::pymodule]
mod _probe {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::heap::time_budget::take_pauses;
    #[pymodule_export]
    use crate::runtime::allocator_events::{hook_torch, watch_modules};
    #[pymodule_export]
    use crate::runtime::allocator_totals::ask_allocator;
    #[pymodule_export]
    use crate::runtime::late_attach::{adopt_cpu, adopt_cuda};
    #[pymodule_export]
    use crate::runtime::listing::{holders, size};
    #[pymodule_export]
    use crate::runtime::monitoring::{RunBackward, on_collection};
    #[pymodule_export]
    use crate::runtime::oom::observe_failures;
    #[pymodule_export]
    use crate::runtime::runs::{
        add_cell, allocated, begin_cell, begin_script, end_run, name_cell_code, sampled_because, unname_cell_code,
    };
    #[pymodule_export]
    use crate::runtime::windows::{close_window, open_window, refresh};
    #[pymodule_export]
    use crate::tracking::switch::switch_off;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::runtime::lifecycle::export(module)
    }
}
