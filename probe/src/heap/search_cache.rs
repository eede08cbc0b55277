//! What one snapshot leaves for the next. It holds no reference to any object.

use std::collections::BTreeSet;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use vramlens_protocol::heap::{Edge, Holder};
use vramlens_protocol::place::Site;

use crate::cpython::members::text;
use crate::cpython::objects::Object;
use crate::tracking::state;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SearchCache {
    /// For each loop, the growth without a holder that the heap was last searched for.
    pub searched: Vec<(Site, u64)>,
    /// The module and the global of each holder in a library, so that finding it again takes no search.
    pub library_holders: BTreeSet<[String; 2]>,
    /// Whether the latest snapshot needed more time than a brief one has.
    pub needs_longer: bool,
    /// Whether a search of the whole heap has taken more time or memory than a copy may have.
    pub is_heap_too_large: bool,
    /// The addresses of the name and the namespace of each module that is known to be a library's.
    libraries: FxHashSet<(usize, usize)>,
}

impl SearchCache {
    pub fn is_users(&mut self, name: &Object<'_>, globals: &Bound<'_, PyDict>) -> bool {
        let key = (name.as_ptr().addr(), globals.as_ptr().addr());
        if self.libraries.contains(&key) {
            return false;
        }
        let Some(file) = globals.get_item("__file__").ok().flatten().as_ref().and_then(text) else {
            return false;
        };
        let is_users = state::with(|probe| probe.codes.is_users(&mut probe.ledger, &file)) == Some(true);
        self.libraries.extend((!is_users).then_some(key));
        is_users
    }

    pub fn note_library_holders(&mut self, holders: &[Holder]) {
        let retainers =
            holders.iter().map(|holder| &holder.retainer).filter(|retainer| retainer.passes(Edge::LibraryState));
        self.library_holders.extend(retainers.filter_map(|retainer| retainer.path.first_chunk().cloned()));
    }
}
