//! Ends a copy that spins, waits for ever or swells. It is the copy's own timer, which the work cannot switch off.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::loss::{BLOCKED, TOO_LARGE, TOO_LONG, exit};
use crate::os::memory::page_size;

const TICK_MICROSECONDS: i64 = 20_000;
/// What any work may take. It counts the processor's time, so that a busy machine gets the same answers.
const BASE_MICROSECONDS: u64 = 1_000_000;
/// This many ticks in a row with next to no work between them.
const MAX_IDLE_TICKS: u64 = 15;
const IDLE_MICROSECONDS: u64 = 500;

static DEADLINE: AtomicU64 = AtomicU64::new(BASE_MICROSECONDS);
static MEMORY: AtomicU64 = AtomicU64::new(0);
static FIRST_RESIDENT: AtomicU64 = AtomicU64::new(0);
static WORKED: AtomicU64 = AtomicU64::new(0);
static IDLE_TICKS: AtomicU64 = AtomicU64::new(0);

/// In a copy, for work that is meant to take that much longer.
pub fn allow(microseconds: u64) {
    DEADLINE.fetch_add(microseconds, Relaxed);
}

pub(super) fn microseconds(time: libc::timeval) -> u64 {
    (time.tv_sec * 1_000_000 + time.tv_usec) as u64
}

fn usage() -> libc::rusage {
    // SAFETY: all zeros is a valid value, and the call fills it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    }
}

/// `on_tick` must be the handler of `SIGALRM`.
pub(super) fn start(memory: u64) {
    MEMORY.store(memory, Relaxed);
    FIRST_RESIDENT.store(usage().ru_maxrss as u64, Relaxed);
    let tick = libc::timeval { tv_sec: 0, tv_usec: TICK_MICROSECONDS };
    let times = libc::itimerval { it_interval: tick, it_value: tick };
    // SAFETY: the value is live.
    unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &times, null_mut::<libc::itimerval>()) };
}

pub(super) extern "C" fn on_tick(_: c_int) {
    let usage = usage();
    let worked = microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
    // A page that is copied on writing adds a fault, and nothing to the resident size. A huge page does the opposite.
    let copied = usage.ru_minflt as u64 * page_size() as u64;
    let added = (usage.ru_maxrss as u64).saturating_sub(FIRST_RESIDENT.load(Relaxed)) << 10;
    let is_idle = worked.saturating_sub(WORKED.swap(worked, Relaxed)) < IDLE_MICROSECONDS;
    IDLE_TICKS.store(if is_idle { IDLE_TICKS.load(Relaxed) + 1 } else { 0 }, Relaxed);
    if worked > DEADLINE.load(Relaxed) {
        exit(TOO_LONG);
    } else if copied.max(added) > MEMORY.load(Relaxed) {
        exit(TOO_LARGE);
    } else if IDLE_TICKS.load(Relaxed) > MAX_IDLE_TICKS {
        exit(BLOCKED);
    }
}
