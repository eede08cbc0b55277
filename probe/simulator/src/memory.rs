//! The card's memory, and copies to and from it.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use crate::addresses::Addresses;
use crate::devices::{current, fail};
use crate::ledger::{self, Usage};
use crate::settings::{MAX_DEVICES, MIB, SETTINGS};
use crate::stubs::{SUCCESS, Status, give, lock};

pub const PAGE: u64 = 2 * MIB;
pub const OUT_OF_MEMORY: Status = 2;

pub struct Memory {
    pub addresses: Addresses,
    pub usage: Usage,
    /// What this process may have on a device, whatever the card's size and other processes.
    pub limit: Option<u64>,
    /// Each one's device and bytes, by its address or handle.
    allocations: BTreeMap<u64, (usize, u64)>,
}

pub static MEMORY: Mutex<Memory> = Mutex::new(Memory {
    addresses: Addresses::new(),
    usage: [0; MAX_DEVICES],
    limit: None,
    allocations: BTreeMap::new(),
});

/// Lengths by start.
static PINNED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

impl Memory {
    fn open_context(&mut self, device: usize) {
        if self.usage[device] == 0 {
            self.usage[device] = SETTINGS.context;
            ledger::publish(&self.usage);
        }
    }

    fn has_room(&self, device: usize, bytes: u64) -> bool {
        match self.limit {
            Some(limit) => self.usage[device].saturating_add(bytes) <= limit,
            None if SETTINGS.is_unlimited => true,
            None => (ledger::used(device) + SETTINGS.slack).saturating_add(bytes) <= SETTINGS.capacity,
        }
    }

    /// `name` makes the address or handle by which it is freed.
    pub fn allocate(&mut self, bytes: u64, name: impl FnOnce(&mut Addresses) -> Option<u64>) -> Option<u64> {
        let device = current();
        self.open_context(device);
        let name = self.has_room(device, bytes).then(|| name(&mut self.addresses))??;
        self.allocations.insert(name, (device, bytes));
        self.usage[device] += bytes;
        ledger::publish(&self.usage);
        Some(name)
    }

    pub fn free(&mut self, name: u64) -> Status {
        if let Some((device, bytes)) = self.allocations.remove(&name) {
            self.addresses.give_back(name);
            self.usage[device] -= bytes;
            ledger::publish(&self.usage);
        }
        SUCCESS
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc(out: &mut u64, size: u64) -> Status {
    let bytes = size.div_ceil(PAGE).saturating_mul(PAGE);
    let address = lock(&MEMORY).allocate(bytes, |addresses| if bytes == 0 { Some(0) } else { addresses.take(bytes) });
    address.map_or_else(|| fail(OUT_OF_MEMORY), |address| give(out, address))
}

#[unsafe(no_mangle)]
extern "C" fn cudaFree(address: u64) -> Status {
    lock(&MEMORY).free(address)
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemGetInfo(free: &mut u64, total: &mut u64) -> Status {
    lock(&MEMORY).open_context(current());
    *total = SETTINGS.capacity;
    give(free, SETTINGS.capacity.saturating_sub(ledger::used(current())))
}

/// No kernel computes, so the only value that can be read back repeatably is zero.
unsafe fn copy(to: *mut u8, size: usize, kind: c_int) -> Status {
    const DEVICE_TO_HOST: c_int = 2;
    if kind == DEVICE_TO_HOST {
        // SAFETY: the caller has asked for that many bytes to be written there.
        unsafe { to.write_bytes(0, size) };
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpy(to: *mut u8, _from: usize, size: usize, kind: c_int) -> Status {
    // SAFETY: the contract is the same.
    unsafe { copy(to, size, kind) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpyAsync(to: *mut u8, _from: usize, size: usize, kind: c_int) -> Status {
    // SAFETY: the contract is the same.
    unsafe { copy(to, size, kind) }
}

succeeding!(cudaMemcpyPeerAsync cudaMemcpy2DAsync cudaMemcpyToSymbol cudaMemset cudaMemsetAsync);
succeeding!(cudaHostRegister cudaHostUnregister);
creating!(cudaGetSymbolAddress);

#[unsafe(no_mangle)]
extern "C" fn cudaHostAlloc(out: &mut *mut c_void, size: usize) -> Status {
    // SAFETY: `out` is a valid place to write to.
    if unsafe { libc::posix_memalign(out, 4096, size) } != 0 {
        return fail(OUT_OF_MEMORY);
    }
    lock(&PINNED).insert(out.addr(), size);
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaFreeHost(start: *mut c_void) -> Status {
    if lock(&PINNED).remove(&start.addr()).is_some() {
        // SAFETY: `cudaHostAlloc` made it, and it has not been freed.
        unsafe { libc::free(start) };
    }
    SUCCESS
}

/// How `cudaPointerAttributes` begins.
#[repr(C)]
struct PointerAttributes {
    is_pinned: c_int,
    device: c_int,
}

#[unsafe(no_mangle)]
extern "C" fn cudaPointerGetAttributes(out: &mut PointerAttributes, address: usize) -> Status {
    let is_pinned = lock(&PINNED).range(..=address).next_back().is_some_and(|(start, size)| address < start + size);
    give(out, PointerAttributes { is_pinned: is_pinned.into(), device: 0 })
}
