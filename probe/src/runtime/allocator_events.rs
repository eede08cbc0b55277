//! Connects the allocators' hooks to the rest of the probe.

use std::num::NonZeroU64;

use pyo3::prelude::*;
use vramlens_protocol::place::Device;

use super::oom;
use crate::allocators::hooks::{self, AllocatorEvents};
use crate::allocators::{forms, numpy, shared_memory};
use crate::cpython::frames::RawFrame;
use crate::heap::schedule::{self, Reason};
use crate::tracking::event_buffer::Event;
use crate::tracking::{event_queue, state};

struct Events;

impl AllocatorEvents for Events {
    #[inline(always)]
    fn allocated(device: Device, address: usize, size: NonZeroU64, reserved: u64) {
        state::note(Event::Memory { device, address, size: size.get(), reserved });
    }

    #[inline(always)]
    fn freed(device: Device, address: usize, reserved: u64) {
        state::note(Event::Memory { device, address, size: 0, reserved });
    }

    fn cpu_failed(request: u64) {
        if let Some(mut failure) = oom::note(Device::Cpu, request) {
            oom::add_split(&mut failure, true);
            schedule::request(Some(Reason::Failure(failure.into())));
        }
    }
}

#[pyfunction]
pub fn hook_torch(version: String) {
    let has_layout = state::with(|probe| probe.layout.is_some()) == Some(true);
    let failure =
        has_layout.then(|| hooks::hook_gpu::<Events>().and_then(|()| hooks::hook_cpu::<Events>()).err()).flatten();
    has_layout.then(forms::hook);
    has_layout.then(shared_memory::hook::<Events>);
    has_layout.then(numpy::hook::<Events>);
    state::with(|probe| {
        let status = &mut probe.ledger.status;
        (status.torch, status.sampled_because) = (Some(version), status.sampled_because.take().or(failure));
    });
}

/// `code` is that of the method through which each `nn.Module` is called. The caller keeps it alive.
#[pyfunction]
pub fn watch_modules(code: &Bound<'_, PyAny>) {
    event_queue::with(|queue| queue.module_call = RawFrame::of_code(code).code);
}
