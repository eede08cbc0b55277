//! One census, from the walk to its results.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rustc_hash::FxHashSet;
use vramlens_ledger::Reached;
use vramlens_protocol::census::{Holder, Link};
use vramlens_protocol::host::now;

use super::bearing::Bearing;
use super::garbage;
use super::graph::Graphs;
use super::heap::{Heap, NodeId};
use super::holders::Search;
use super::holdings::{Division, divide};
use super::roots::Roots;
use super::tensors::Tensors;
use crate::state;

/// How long a census may spend on the user's objects, on graphs, and on the rest of the heap.
const WALK_MICROSECONDS: u64 = 100_000;
const GRAPH_MICROSECONDS: u64 = 250_000;
const HEAP_MICROSECONDS: u64 = 1_000_000;
/// Growth with no holder among the variables is worth searching the heap for from this size and length.
const STRAY_BYTES: u64 = 2 << 20;
const STRAY_ITERATIONS: u64 = 5;

pub struct Plan<'a, 'py> {
    /// That of a cell or script that has ended.
    pub namespace: Option<&'a Bound<'py, PyDict>>,
    /// The engine's threads free saved tensors as they go.
    pub is_in_backward: bool,
    /// The growth without a holder that the last search of the heap was for.
    pub searched_bytes: &'a mut u64,
}

pub struct Survey {
    pub holders: Vec<Holder>,
    pub division: Option<Division>,
}

pub fn survey<'py>(py: Python<'py>, mut plan: Plan<'_, 'py>) -> PyResult<Survey> {
    let tensors = Tensors::new(py)?;
    let mut heap = Heap::new(py);
    let mut roots = Roots::gather(py, &mut heap, plan.namespace)?;
    let mut is_whole = roots.walk_variables(&mut heap, now() + WALK_MICROSECONDS);
    let mut graphs = Graphs::new(&tensors, plan.is_in_backward, now() + GRAPH_MICROSECONDS);
    let mut unheld = None;
    if let Some(strays) = strays(&heap, &mut graphs, false).filter(|strays| is_whole && plan.wants_search(strays)) {
        let start = now();
        is_whole = search_heap(py, &mut heap, &roots, &graphs, &strays)?;
        graphs.deadline += now() - start;
        unheld = self::strays(&heap, &mut graphs, false).filter(|_| is_whole);
        let sought = self::strays(&heap, &mut graphs, true).filter(|_| is_whole);
        state::with(|probe| probe.ledger.mark_sought(&sought.unwrap_or_default()));
    }
    graphs.note(&heap);
    let bearing = heap.tensors.iter().copied().filter(|&tensor| graphs.facts(tensor).holds_memory()).collect();
    let bearing = Bearing::of(&mut heap, bearing);
    let mut search = Search { heap: &heap, bearing: &bearing, graphs: &mut graphs };
    let mut holders = if plan.is_in_backward { Vec::new() } else { search.holders(unheld) };
    holders.retain(|holder| !holder.route.passes(Link::History));
    Ok(Survey { holders, division: is_whole.then(|| divide(&heap, &bearing, &mut graphs)).flatten() })
}

/// The blocks that no tensor found so far leads to; tensors that only C code holds count if `by_any`.
fn strays<'py>(heap: &Heap<'py>, graphs: &mut Graphs<'_, 'py>, by_any: bool) -> Option<Reached> {
    graphs.note(heap);
    let unnamed: FxHashSet<NodeId> =
        heap.roots.iter().filter(|root| !by_any && root.route.path.is_empty()).map(|root| root.node).collect();
    let tensors: Vec<_> = heap.tensors.iter().copied().filter(|tensor| !unnamed.contains(tensor)).collect();
    let found = graphs.reach(&tensors)?.into_keys().collect();
    state::with(|probe| probe.ledger.strays(&found))
}

impl Plan<'_, '_> {
    fn wants_search(&mut self, strays: &Reached) -> bool {
        let is_at_rest = self.namespace.is_some();
        let (growth, have_lasted) =
            state::with(|probe| (probe.ledger.growth(strays), probe.ledger.are_worth_seeking(strays, is_at_rest)))
                .unwrap_or_default();
        let long = growth.iter().filter(|growth| growth.iterations >= STRAY_ITERATIONS);
        let bytes = long.map(|growth| growth.bytes).max().filter(|&bytes| bytes >= STRAY_BYTES);
        let is_wanted = match bytes {
            _ if self.is_in_backward => false,
            Some(bytes) => is_at_rest || bytes >= *self.searched_bytes * 2,
            None => have_lasted,
        };
        if is_wanted || is_at_rest {
            *self.searched_bytes = bytes.filter(|_| !is_at_rest).unwrap_or(0);
        }
        is_wanted
    }
}

/// Returns whether it got to the end in time.
fn search_heap<'py>(
    py: Python<'py>,
    heap: &mut Heap<'py>,
    roots: &Roots<'py>,
    graphs: &Graphs<'_, 'py>,
    strays: &Reached,
) -> PyResult<bool> {
    let (all, deadline) = (garbage::all_objects(py)?, now() + HEAP_MICROSECONDS);
    // Listing objects is far cheaper than walking them, and there may be no tensor to find.
    let has_stray_tensor = all.iter().any(|object| {
        heap.classes.of(&object).is_tensor() && heap.find(&object).is_none() && graphs.may_lead_to(&object, strays)
    });
    Ok(!has_stray_tensor || roots.walk_libraries(heap, deadline) && garbage::walk(heap, all, deadline))
}
