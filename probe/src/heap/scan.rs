//! One snapshot, from the walk to its results.

use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use vramlens_protocol::heap::{Edge, Holder};

use super::autograd_graphs::Graphs;
use super::holders::Search;
use super::holdings::{Partition, divide};
use super::plan::Plan;
use super::roots::Roots;
use super::search_cache::SearchCache;
use super::suspects::Suspects;
use super::tensor_subgraph::TensorSubgraph;
use super::time_budget::{HEAP_BUDGET, time_worked};
use super::unreachable::{HeapSearch, Searched};
use super::walk::Heap;
use crate::autograd::tensors::Tensors;
use crate::cpython::gil::InCopy;
use crate::os::copy::allow;
use crate::tracking::state;

/// How long a heap snapshot may take over the program's variables and their tensors.
const BRIEF_MICROSECONDS: u64 = 65_000;
const LONG_MICROSECONDS: u64 = 1_000_000;
/// The walk's own reckoning of what its tensors will cost may be this much too low.
const GRACE_MICROSECONDS: u64 = 15_000;

/// All that comes back from the copy.
#[derive(Serialize, Deserialize)]
pub struct Scan {
    pub holders: Vec<Holder>,
    pub partition: Option<Partition>,
    pub is_partial: bool,
    pub suspects: Suspects,
    pub searched: Option<Searched>,
    pub cache: SearchCache,
    /// What counts against the budget for the heap, and not that for variables.
    pub heap_microseconds: u64,
}

pub fn scan<'py>(copy: InCopy<'py>, mut plan: Plan<'_, 'py>) -> PyResult<Scan> {
    // Nobody waits between two cells, so a program with very many tensors gets the time that it needs.
    let is_long = plan.may_take_long || plan.namespace.is_some() && plan.cache.needs_longer && HEAP_BUDGET.is_left();
    let start = time_worked();
    let deadline = start + if is_long { LONG_MICROSECONDS } else { BRIEF_MICROSECONDS };
    allow(deadline - start);
    let tensors = Tensors::new(copy)?;
    let mut heap = Heap::new(copy);
    let mut roots = Roots::gather(copy.py(), &mut heap, plan.namespace, &mut plan.cache)?;
    let is_whole = roots.walk_variables(&mut heap, deadline);
    let mut graphs = Graphs::new(&tensors, plan.is_in_backward, deadline + GRACE_MICROSECONDS);
    let outcome = HeapSearch { plan: &mut plan, heap: &mut heap, graphs: &mut graphs, is_whole }.run(&roots)?;
    graphs.note(&heap);
    let subgraph = heap.tensors.iter().copied().filter(|&tensor| graphs.facts(tensor).holds_memory()).collect();
    let subgraph = TensorSubgraph::of(&mut heap, subgraph);
    let (unfinished, mut suspects) = (heap.unfinished(), Suspects::default());
    let mut search =
        Search { heap: &heap, subgraph: &subgraph, graphs: &mut graphs, unfinished, suspects: &mut suspects };
    let mut holders = if plan.is_in_backward { Vec::new() } else { search.holders(outcome.unheld) };
    holders.retain_mut(|holder| !holder.retainer.path.is_empty() || outgrows_threads(holder));
    // These only keep what is over and done with.
    holders.retain(|holder| !holder.retainer.passes(Edge::History) && !holder.retainer.passes(Edge::LastError));
    plan.cache.note_library_holders(&holders);
    let is_partial = !outcome.is_whole && heap.lacks_only_long();
    let sampled: Vec<_> =
        heap.sampled_tensors.iter().filter(|_| is_partial).filter_map(|it| tensors.address(it)).collect();
    let left_out = state::with(|probe| probe.ledger.alike(&sampled)).unwrap_or_default();
    let partition = (outcome.is_whole || is_partial)
        .then(|| divide(&heap, &subgraph, &mut graphs, &left_out, plan.failure))
        .flatten();
    let spent = time_worked() - start - outcome.microseconds;
    plan.cache.needs_longer = partition.is_none() || is_long && spent > BRIEF_MICROSECONDS;
    let heap_microseconds = match plan.namespace {
        None => outcome.microseconds,
        Some(_) if is_long && !plan.may_take_long => spent,
        Some(_) => 0,
    };
    // The copy is about to end.
    std::mem::forget((heap, graphs));
    Ok(Scan {
        holders,
        partition,
        is_partial,
        suspects,
        searched: outcome.searched,
        cache: plan.cache,
        heap_microseconds,
    })
}

/// Drops the growth that may only be what PyTorch keeps for each thread. Returns whether any is left.
fn outgrows_threads(holder: &mut Holder) -> bool {
    state::with(|probe| holder.growth.retain(|growth| !probe.ledger.may_be_once_a_thread(growth)));
    !holder.growth.is_empty()
}
