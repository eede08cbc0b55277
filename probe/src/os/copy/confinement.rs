//! Cuts a copy off from all that it shares with the program: files, sockets, drivers, shared memory and signals.

use std::ffi::c_int;
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::loss::{BLOCKED, CRASHED, exit};
use super::{mappings, watchdog};

/// These concern only the copy itself.
const ALLOWED_CALLS: [i64; 15] = [
    libc::SYS_brk,
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_clock_gettime,
    libc::SYS_getrusage,
    libc::SYS_getrandom,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_sched_getaffinity,
    libc::SYS_process_vm_readv,
    libc::SYS_rt_sigreturn,
    libc::SYS_exit_group,
];
const FAULTS: [c_int; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTRAP];
const HANDLER_STACK: usize = 64 << 10;

pub(super) struct Confinement {
    memory: u64,
    shared: Vec<Range<usize>>,
    filter: Option<BpfProgram>,
    /// For the handlers, since the fault may be that the stack is full.
    stack: Vec<u8>,
}

/// A copy has one thread, so to wait on a futex is a deadlock. It may only wake others, which the C library does blindly.
fn filter() -> Option<BpfProgram> {
    let operation = SeccompCmpOp::MaskedEq(libc::FUTEX_CMD_MASK as u32 as u64);
    let wakes = SeccompCondition::new(1, SeccompCmpArgLen::Dword, operation, libc::FUTEX_WAKE as u64).ok()?;
    let futex = (libc::SYS_futex, vec![SeccompRule::new(vec![wakes]).ok()?]);
    let rules = ALLOWED_CALLS.into_iter().map(|call| (call, Vec::new())).chain([futex]).collect();
    let machine = std::env::consts::ARCH.try_into().ok()?;
    SeccompFilter::new(rules, SeccompAction::Trap, SeccompAction::Allow, machine).ok()?.try_into().ok()
}

impl Confinement {
    pub fn new(memory: u64) -> Self {
        Self { memory, shared: mappings::shared(), filter: filter(), stack: Vec::with_capacity(HANDLER_STACK) }
    }

    /// With all signals blocked. It neither allocates nor locks.
    pub fn enter(&self) {
        // SAFETY: these change only the copy, and each pointer is to a live value of the size that goes with it.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            // If memory runs out all the same, Linux is to kill the copy and not the program.
            let score = libc::open(c"/proc/self/oom_score_adj".as_ptr(), libc::O_WRONLY);
            libc::write(score, c"1000".as_ptr().cast(), 4);
            for Range { start, end } in &self.shared {
                libc::mprotect(with_exposed_provenance_mut(*start), end - start, libc::PROT_READ);
            }
            let stack = libc::stack_t { ss_sp: self.stack.as_ptr() as *mut _, ss_flags: 0, ss_size: HANDLER_STACK };
            libc::sigaltstack(&stack, null_mut());
        }
        // Left to their default, faults would leave a core file and a line in the kernel's log.
        FAULTS.into_iter().for_each(|signal| handle(signal, on_fault));
        handle(libc::SIGSYS, on_fault);
        handle(libc::SIGALRM, watchdog::on_tick);
        watchdog::start(self.memory);
        // Where Linux refuses the filter, the watchdog still finds a deadlock.
        let _ = self.filter.as_ref().map(|filter| seccompiler::apply_filter(filter));
    }
}

fn handle(signal: c_int, handler: extern "C" fn(c_int)) {
    // SAFETY: all zeros is a valid action and an empty set, and the handler has the signature that these flags ask for.
    unsafe {
        let (mut action, mut only): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_ONSTACK | libc::SA_RESTART);
        libc::sigaction(signal, &action, null_mut());
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, null_mut());
    }
}

extern "C" fn on_fault(signal: c_int) {
    exit(if signal == libc::SIGSYS { BLOCKED } else { CRASHED })
}
