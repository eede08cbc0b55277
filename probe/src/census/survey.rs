//! One census, from the walk to its results.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rustc_hash::FxHashSet;
use vramlens_ledger::Reached;
use vramlens_protocol::census::{Growth, Holder, Link, Repeats, Route};
use vramlens_protocol::probe::Site;

use super::Object;
use super::allowance::{SEARCHING, time_worked};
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
const HEAP_MICROSECONDS: u64 = 2_000_000;
/// Growth with no holder among the variables is worth searching the heap for from this size and length.
const STRAY_BYTES: u64 = 2 << 20;
const STRAY_ITERATIONS: u64 = 5;

pub struct Plan<'a, 'py> {
    /// That of a cell or script that has ended.
    pub namespace: Option<&'a Bound<'py, PyDict>>,
    /// The engine's threads free saved tensors as they go.
    pub is_in_backward: bool,
    /// For each loop, the growth without a holder that the heap was last searched for.
    pub searched: &'a mut BTreeMap<Site, u64>,
}

pub struct Survey {
    pub holders: Vec<Holder>,
    pub division: Option<Division>,
    pub search_microseconds: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Sought {
    /// The list or sum that a comprehension is building has no name yet, so there is none to look for.
    Unfinished,
    Anything,
}

pub fn survey<'py>(py: Python<'py>, mut plan: Plan<'_, 'py>) -> PyResult<Survey> {
    let tensors = Tensors::new(py)?;
    let mut heap = Heap::new(py);
    let mut roots = Roots::gather(py, &mut heap, plan.namespace)?;
    let mut is_whole = roots.walk_variables(&mut heap, time_worked() + WALK_MICROSECONDS);
    let mut graphs = Graphs::new(&tensors, plan.is_in_backward, time_worked() + GRAPH_MICROSECONDS);
    let (mut unheld, mut search_microseconds) = (None, 0);
    if let Some(strays) = strays(&heap, &mut graphs, false).filter(|_| is_whole)
        && let Some(sought) = plan.sought(&strays)
    {
        graphs.deadline = time_worked() + HEAP_MICROSECONDS;
        garbage::walk(&mut heap, garbage::young_objects(py)?, graphs.deadline);
        let left = self::strays(&heap, &mut graphs, false).unwrap_or_default();
        let mut hopeless = None;
        if left.len() * 2 > strays.len() && plan.may_search(&left, &heap, &mut graphs) {
            let start = time_worked();
            is_whole = search_heap(py, &mut heap, &roots, &graphs, &left, sought)?;
            search_microseconds = time_worked() - start;
            graphs.deadline = time_worked() + GRAPH_MICROSECONDS;
            unheld = self::strays(&heap, &mut graphs, false).filter(|_| is_whole);
            hopeless = self::strays(&heap, &mut graphs, true).filter(|_| is_whole);
        }
        state::with(|probe| probe.ledger.mark_sought(&strays, &hopeless.unwrap_or_default()));
        graphs.deadline = time_worked() + GRAPH_MICROSECONDS;
    }
    graphs.note(&heap);
    let bearing = heap.tensors.iter().copied().filter(|&tensor| graphs.facts(tensor).holds_memory()).collect();
    let bearing = Bearing::of(&mut heap, bearing);
    let mut search = Search { heap: &heap, bearing: &bearing, graphs: &mut graphs };
    let mut holders = if plan.is_in_backward { Vec::new() } else { search.holders(unheld) };
    // These only keep what is over and done with.
    holders.retain(|holder| !holder.route.passes(Link::History) && !holder.route.passes(Link::LastError));
    let division = is_whole.then(|| divide(&heap, &bearing, &mut graphs)).flatten();
    Ok(Survey { holders, division, search_microseconds })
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
    fn sought(&mut self, strays: &Reached) -> Option<Sought> {
        let is_at_rest = self.namespace.is_some();
        let (growth, have_lasted) =
            state::with(|probe| (probe.ledger.growth(strays), probe.ledger.are_worth_seeking(strays, is_at_rest)))
                .unwrap_or_default();
        let long = growth.iter().filter(|growth| growth.iterations >= STRAY_ITERATIONS && growth.bytes >= STRAY_BYTES);
        let searched = std::mem::take(self.searched);
        let mut sought = None;
        for growth in long {
            let before = searched.get(&growth.in_loop.site).copied().unwrap_or(0).min(growth.bytes);
            let is_due = growth.bytes >= before * 2 || is_at_rest && growth.bytes > before;
            self.searched.insert(growth.in_loop.site, if is_due { growth.bytes } else { before });
            let is_unfinished = growth.in_loop.repeats == Repeats::Expression && growth.passes == 1 && !is_at_rest;
            if is_due && sought != Some(Sought::Anything) {
                sought = Some(if is_unfinished { Sought::Unfinished } else { Sought::Anything });
            }
        }
        sought
            .or((have_lasted && (is_at_rest || self.searched.is_empty())).then_some(Sought::Anything))
            .filter(|_| !self.is_in_backward)
    }

    /// Not for what grows along with a graph that a variable holds: that is the part which autograd hides.
    fn may_search(&self, strays: &Reached, heap: &Heap, graphs: &mut Graphs) -> bool {
        let held = graphs.reach(&heap.tensors).unwrap_or_default();
        let (held, strays) =
            state::with(|probe| (probe.ledger.growth(&held), probe.ledger.growth(strays))).unwrap_or_default();
        let is_hidden_part = |stray: &Growth| {
            held.iter().any(|held| {
                held.in_loop == stray.in_loop && held.per_iteration.graph > 0 && held.iterations + 1 >= stray.iterations
            })
        };
        (self.namespace.is_some() || SEARCHING.is_left()) && !strays.iter().any(is_hidden_part)
    }
}

/// Returns whether it got to the end in time.
fn search_heap<'py>(
    py: Python<'py>,
    heap: &mut Heap<'py>,
    roots: &Roots<'py>,
    graphs: &Graphs<'_, 'py>,
    strays: &Reached,
    sought: Sought,
) -> PyResult<bool> {
    let (all, deadline) = (garbage::all_objects(py)?, graphs.deadline);
    // Listing objects is far cheaper than walking them, and there may be no tensor to find.
    let mut is_stray = |object: &Object<'py>| {
        heap.classes.of(object).is_tensor() && heap.find(object).is_none() && graphs.may_lead_to(object, strays)
    };
    let mut unnamed: Vec<_> = all.iter().filter(|object| is_stray(object)).collect();
    if sought == Sought::Anything && !unnamed.is_empty() {
        // Garbage is told by its reference counts.
        unnamed.clear();
        match roots.walk_libraries(heap, deadline).then(|| garbage::walk(heap, all, deadline)).flatten() {
            Some(held_by_c) => unnamed = held_by_c,
            None => return Ok(false),
        }
    }
    unnamed.iter().for_each(|tensor| garbage::add_root(heap, tensor, Route::default()));
    Ok(true)
}
