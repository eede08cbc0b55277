//! Sees which statement stores into a growing holder, from its length or version at each line event.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use vramlens_protocol::place::Site;

use super::counter::Counter;
use crate::os::fork::{Forked, PerProcess};
use crate::os::lock::lock;
use crate::tracking::state;

const MAX_WATCHED: usize = 8;
const MAX_KNOWN: usize = 256;
/// A holder that has not changed after this many line events is left alone.
const MAX_LINES: u32 = 4_000;

/// The holder's address, and the loops that it grows in. A later holder may get the same address.
type HolderName = (usize, Vec<Site>);

#[derive(Serialize, Deserialize)]
pub struct Growing {
    pub counter: Counter,
    pub loops: Vec<Site>,
}

impl Growing {
    fn name(&self) -> HolderName {
        (self.counter.object, self.loops.clone())
    }

    /// The statements that have been seen to store into it.
    pub fn stored_at(&self) -> Vec<Site> {
        lock(&STORES).as_ref().and_then(|stores| stores.known.get(&self.name())).cloned().unwrap_or_default()
    }
}

struct Watched {
    holder: Growing,
    /// Its length or version at the latest line event.
    count: Option<u32>,
    lines: u32,
}

#[derive(Default)]
struct Stores {
    watched: Vec<Watched>,
    /// Empty for those that are still watched, or were not seen to change.
    known: BTreeMap<HolderName, Vec<Site>>,
    /// The thread of the latest line event, and its statements with their frames' addresses.
    latest: (usize, Vec<(usize, Site)>),
}

static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static HAS_NEW: AtomicBool = AtomicBool::new(false);
/// Only the kernel is waited for under it.
static STORES: PerProcess<Mutex<Option<Stores>>> = PerProcess::new(Mutex::new(None));

pub(super) fn after_fork(forked: &Forked) {
    IS_WATCHING.store(false, Ordering::Relaxed);
    STORES.renew(forked);
}

pub fn is_watching() -> bool {
    IS_WATCHING.load(Ordering::Relaxed)
}

/// Whether a holder has been added since the last call.
pub fn take_new() -> bool {
    HAS_NEW.swap(false, Ordering::Relaxed)
}

/// Unless it is known already.
pub(super) fn watch(holder: Growing) {
    let mut stores = lock(&STORES);
    let Stores { watched, known, .. } = stores.get_or_insert_default();
    if !known.contains_key(&holder.name()) && watched.len() < MAX_WATCHED {
        if known.len() == MAX_KNOWN {
            known.clear();
        }
        known.insert(holder.name(), Vec::new());
        watched.push(Watched { holder, count: None, lines: 0 });
        [&IS_WATCHING, &HAS_NEW].into_iter().for_each(|flag| flag.store(true, Ordering::Relaxed));
    }
}

/// After the ledger has been told of a line event.
pub fn note_line() {
    let now = state::with(|probe| {
        probe.capture_own();
        (probe.captured.thread, probe.ledger.running(&probe.captured))
    });
    let Some(now) = now else { return };
    let mut stores = lock(&STORES);
    let Stores { watched, known, latest } = stores.get_or_insert_default();
    let (thread, before) = std::mem::replace(latest, now);
    watched.retain_mut(|watched| {
        let Some(count) = watched.holder.counter.read() else {
            known.remove(&watched.holder.name());
            return false;
        };
        let has_stored = watched.count.replace(count).is_some_and(|then| count > then) && thread == latest.0;
        if has_stored {
            known.insert(watched.holder.name(), finished(&before, &latest.1));
        }
        watched.lines += 1;
        !has_stored && watched.lines < MAX_LINES
    });
    IS_WATCHING.store(!watched.is_empty(), Ordering::Relaxed);
}

/// The statements that can have done something between two line events: the one that began at the first, and those of
/// its callers that have gone on since.
fn finished(before: &[(usize, Site)], now: &[(usize, Site)]) -> Vec<Site> {
    let waiting = before.iter().zip(now).take_while(|(before, now)| before == now).count();
    let first = waiting.min(before.len().saturating_sub(1));
    before[first..].iter().map(|&(_, site)| site).collect()
}
