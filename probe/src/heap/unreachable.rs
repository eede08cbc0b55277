//! Looks for the holders of blocks that no variable leads to: in young garbage, libraries, and the whole heap.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::PyList;
use serde::{Deserialize, Serialize};
use vramlens_ledger::Reached;
use vramlens_protocol::heap::{Growth, LoopKind, RetainerPath};

use super::autograd_graphs::Graphs;
use super::garbage;
use super::plan::Plan;
use super::roots::Roots;
use super::time_budget::{HEAP_BUDGET, time_worked};
use super::walk::{Extent, Heap};
use crate::cpython::objects::Object;
use crate::os::copy;
use crate::tracking::state;

/// For a search of the whole heap, and for making sense of what it has found.
const SEARCH_MICROSECONDS: u64 = 2_000_000;
const FINDINGS_MICROSECONDS: u64 = 500_000;
/// Growth with no holder among the variables is worth searching the heap for from this size and length.
const MIN_UNREACHED_BYTES: u64 = 2 << 20;
const MIN_UNREACHED_ITERATIONS: u64 = 5;
/// Growth that has come to more blocks than this was searched for when it had fewer.
const MAX_UNREACHED_BLOCKS: usize = 10_000;

pub struct HeapSearch<'a, 'b, 'c, 'py> {
    pub plan: &'a mut Plan<'b, 'py>,
    pub heap: &'a mut Heap<'py>,
    pub graphs: &'a mut Graphs<'c, 'py>,
    /// Whether the walk has reached all that the variables lead to.
    pub is_whole: bool,
}

pub struct SearchOutcome {
    /// Whether no tensor can have been missed for lack of time.
    pub is_whole: bool,
    /// The blocks that no tensor leads to, if that is certain.
    pub unheld: Option<Reached>,
    pub searched: Option<Searched>,
    pub microseconds: u64,
}

/// For `Ledger::mark_searched`.
#[derive(Serialize, Deserialize)]
pub struct Searched {
    pub unreached: Reached,
    pub hopeless: Reached,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum SearchDepth {
    /// What has only lasted is most often cuBLAS's workspace, and can wait until the program rests.
    YoungGarbage,
    /// The list or sum that a comprehension is building has no name yet, so there is none to look for.
    Listing,
    Naming,
}

impl<'py> HeapSearch<'_, '_, '_, 'py> {
    pub fn run(mut self, roots: &Roots<'py>) -> PyResult<SearchOutcome> {
        let mut outcome = SearchOutcome { is_whole: self.is_whole, unheld: None, searched: None, microseconds: 0 };
        let Some(unreached) = (!self.plan.is_in_backward).then(|| self.unreached(false)).flatten() else {
            return Ok(outcome);
        };
        let Some(search_depth) = self.search_depth(&unreached) else { return Ok(outcome) };
        let (start, py, known) = (time_worked(), self.graphs.tensors.torch.py(), self.heap.tensors.len());
        copy::allow(SEARCH_MICROSECONDS);
        let young = garbage::young_objects(py, &mut self.heap.classes)?;
        garbage::walk(self.heap, young, start + SEARCH_MICROSECONDS);
        self.graphs.deadline += time_worked() - start;
        let left = if self.heap.tensors.len() == known { Some(unreached.clone()) } else { self.unreached(false) };
        let mut without_object = None;
        // Young garbage leads to only some of the frames that an error has left.
        let (is_between_runs, may_take_long) = (self.plan.namespace.is_some(), self.plan.may_take_long);
        let is_much = |left: &Reached| {
            let has_lasted = || state::with(|it| it.ledger.are_worth_a_search(left, is_between_runs, may_take_long));
            left.len() * 2 > unreached.len() || (is_between_runs || may_take_long) && has_lasted() == Some(true)
        };
        if let Some(left) = left.filter(|left| search_depth > SearchDepth::YoungGarbage && is_much(left))
            && self.may_search(&left)
        {
            let start = time_worked();
            let is_certain = self.search(roots, &left, search_depth)?;
            (outcome.is_whole, outcome.microseconds) = (self.is_whole, time_worked() - start);
            self.graphs.deadline = time_worked() + FINDINGS_MICROSECONDS;
            if is_certain {
                (outcome.unheld, without_object) = (self.unreached(false), self.unreached(true));
            }
        }
        outcome.searched = Some(Searched { unreached, hopeless: without_object.unwrap_or_default() });
        Ok(outcome)
    }

    /// The blocks that no tensor found so far leads to; tensors that only C code holds count if `by_any`.
    fn unreached(&mut self, by_any: bool) -> Option<Reached> {
        let heap = &*self.heap;
        self.graphs.note(heap);
        let found = if by_any { self.graphs.reach(&heap.tensors) } else { self.graphs.reach(&heap.named_tensors()) }?;
        if self.is_whole {
            return state::with(|probe| probe.ledger.unreached(&found));
        }
        let sampled_tensors: Vec<_> =
            heap.sampled_tensors.iter().filter_map(|tensor| self.graphs.tensors.address(tensor)).collect();
        state::with(|probe| probe.ledger.unreached_so_far(&found, &sampled_tensors))
    }

    fn search_depth(&mut self, unreached: &Reached) -> Option<SearchDepth> {
        let may_take_long = self.plan.may_take_long;
        let (is_between_runs, searched) = (self.plan.namespace.is_some(), &mut self.plan.cache.searched);
        if unreached.len() > MAX_UNREACHED_BLOCKS && !self.plan.may_take_long {
            return None;
        }
        let (growth, have_lasted) = state::with(|probe| {
            (probe.ledger.growth(unreached), probe.ledger.are_worth_a_search(unreached, is_between_runs, may_take_long))
        })?;
        let long = growth
            .iter()
            .filter(|growth| growth.iterations >= MIN_UNREACHED_ITERATIONS && growth.bytes >= MIN_UNREACHED_BYTES);
        let (earlier, mut search_depth) = (BTreeMap::from_iter(std::mem::take(searched)), None);
        for growth in long {
            let before = earlier.get(&growth.in_loop.site).copied().unwrap_or(0).min(growth.bytes);
            let is_due = growth.bytes >= before * 2 || is_between_runs && growth.bytes > before;
            searched.push((growth.in_loop.site, if is_due { growth.bytes } else { before }));
            let is_unfinished =
                growth.in_loop.loop_kind == LoopKind::Expression && growth.loop_runs == 1 && !is_between_runs;
            if is_due && search_depth != Some(SearchDepth::Naming) {
                search_depth = Some(if is_unfinished { SearchDepth::Listing } else { SearchDepth::Naming });
            }
        }
        if !self.is_whole {
            return search_depth.filter(|&search_depth| search_depth == SearchDepth::Naming);
        }
        let for_lasting =
            if is_between_runs || self.plan.may_take_long { SearchDepth::Naming } else { SearchDepth::YoungGarbage };
        search_depth
            .or((have_lasted && (is_between_runs || may_take_long || searched.is_empty())).then_some(for_lasting))
    }

    /// Not for what grows along with a graph that a variable holds: that is the part which autograd hides.
    fn may_search(&mut self, unreached: &Reached) -> bool {
        let held = self.graphs.reach(&self.heap.tensors).unwrap_or_default();
        let (held, unreached) =
            state::with(|probe| (probe.ledger.growth(&held), probe.ledger.growth(unreached))).unwrap_or_default();
        let is_hidden_part = |part: &Growth| {
            held.iter().any(|held| {
                held.in_loop == part.in_loop && held.per_iteration.graph > 0 && held.iterations + 1 >= part.iterations
            })
        };
        !self.plan.cache.is_heap_too_large
            && (self.plan.namespace.is_some() || HEAP_BUDGET.is_left())
            && !unreached.iter().any(is_hidden_part)
    }

    /// Returns whether it is now certain which blocks no tensor leads to.
    fn search(&mut self, roots: &Roots<'py>, unreached: &Reached, search_depth: SearchDepth) -> PyResult<bool> {
        copy::allow(SEARCH_MICROSECONDS);
        let deadline = time_worked() + SEARCH_MICROSECONDS;
        self.graphs.deadline = deadline;
        let is_quick_look_due = search_depth == SearchDepth::Naming && self.is_waited_for();
        if is_quick_look_due && self.walk_libraries(roots, Extent::LibraryData, unreached, deadline).is_none() {
            return Ok(false);
        }
        let (all, heap) =
            (garbage::all_objects(self.graphs.tensors.torch.py(), &mut self.heap.classes)?, &mut *self.heap);
        // Listing objects is far cheaper than walking them, and there may be no tensor to find.
        let mut is_unreached = |object: &Object<'py>| {
            heap.classes.of(object).is_tensor()
                && heap.find(object).is_none()
                && self.graphs.may_lead_to(object, unreached)
        };
        let unnamed = if search_depth == SearchDepth::Listing {
            all.iter().filter(is_unreached).collect()
        } else if garbage::has_threads() || all.iter().any(|object| is_unreached(&object)) {
            let Some(held_by_c) = self.name(roots, all, unreached, deadline) else { return Ok(false) };
            held_by_c
        } else {
            Vec::new()
        };
        unnamed.iter().for_each(|tensor| garbage::add_root(self.heap, tensor, RetainerPath::default()));
        Ok(self.is_whole)
    }

    /// Walks libraries, data sets and garbage in turn. Returns the tensors that only C code holds, if it gets so far.
    /// Garbage is told by its reference counts, so `all` must be the only reference to that list.
    fn name(
        &mut self,
        roots: &Roots<'py>,
        all: Bound<'py, PyList>,
        unreached: &Reached,
        deadline: u64,
    ) -> Option<Vec<Object<'py>>> {
        self.walk_libraries(roots, Extent::All, unreached, deadline)?;
        self.is_whole = self.heap.walk(deadline);
        let held_by_c = self.is_whole.then(|| garbage::walk(self.heap, all, deadline)).flatten();
        self.is_whole = held_by_c.is_some();
        held_by_c
    }

    /// `None` if the search is to end here: for lack of time, or as a running program need not wait for more.
    fn walk_libraries(&mut self, roots: &Roots<'py>, extent: Extent, unreached: &Reached, deadline: u64) -> Option<()> {
        let was_whole = std::mem::take(&mut self.is_whole);
        // What the variables lead to must not be put down to a library that can reach it too.
        let walk = |heap: &mut Heap<'py>| heap.walk(deadline) && roots.walk_libraries(heap, extent, deadline);
        self.heap.without_long(walk).then_some(())?;
        self.is_whole = was_whole;
        let has_found_most = self.is_waited_for() && self.unreached(false)?.len() * 2 <= unreached.len();
        (!has_found_most).then_some(())
    }

    fn is_waited_for(&self) -> bool {
        self.plan.namespace.is_none() && !self.plan.may_take_long
    }
}
