//! Sees whether a backward pass goes through a graph that a growing holder keeps.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use vramlens_protocol::heap::GrowthId;

use crate::autograd::graph_layout::{GraphLayout, NodeId};
use crate::cpython::objects::Object;
use crate::heap::time_budget::{SUSPECT_BUDGET, time_worked};
use crate::os::fork::{Forked, PerProcess};
use crate::os::lock::lock;
use crate::tracking::state;

const MAX_WATCHED: usize = 64;
/// After this many passes that went elsewhere, a graph is left alone.
const MAX_PASSES: u32 = 64;
const MAX_NODES: usize = 100_000;

#[derive(Serialize, Deserialize)]
pub struct KeptGraph {
    /// That of the oldest tensor in the holder.
    pub node: NodeId,
    pub layout: GraphLayout,
    pub growth: GrowthId,
}

struct Watched {
    graph: KeptGraph,
    passes: u32,
}

static IS_WATCHING: AtomicBool = AtomicBool::new(false);
/// Only the kernel is waited for under it.
static WATCHED: PerProcess<Mutex<Vec<Watched>>> = PerProcess::new(Mutex::new(Vec::new()));

pub(super) fn after_fork(forked: &Forked) {
    IS_WATCHING.store(false, Ordering::Relaxed);
    WATCHED.renew(forked);
}

pub fn is_watching() -> bool {
    IS_WATCHING.load(Ordering::Relaxed)
}

pub(super) fn watch(graph: KeptGraph) {
    let mut watched = lock(&WATCHED);
    watched.retain(|known| known.graph.growth != graph.growth);
    watched.insert(0, Watched { graph, passes: 0 });
    watched.truncate(MAX_WATCHED);
    IS_WATCHING.store(true, Ordering::Relaxed);
}

/// Before the engine starts. It has no `inputs` if it is to reach every leaf.
pub fn note_backward(roots: &Object<'_>, inputs: &Object<'_>) {
    if !SUSPECT_BUDGET.is_left() {
        return;
    }
    let (start, mut watched) = (time_worked(), lock(&WATCHED));
    let reached = reached(roots, inputs, &watched).unwrap_or_default();
    SUSPECT_BUDGET.spend(time_worked() - start);
    let consumed: Vec<_> = watched.extract_if(.., |watched| reached.contains(&watched.graph.node)).collect();
    watched.iter_mut().for_each(|watched| watched.passes += 1);
    watched.retain(|watched| watched.passes < MAX_PASSES);
    IS_WATCHING.store(!watched.is_empty(), Ordering::Relaxed);
    drop(watched);
    state::with(|probe| consumed.iter().for_each(|watched| probe.ledger.note_consumed(watched.graph.growth)));
}

/// Those of the watched nodes that the engine will run.
fn reached(roots: &Object<'_>, inputs: &Object<'_>, watched: &[Watched]) -> Option<Vec<NodeId>> {
    let (layout, wanted) = (watched.first()?.graph.layout, || watched.iter().map(|watched| watched.graph.node));
    let nodes_of = |tensors: &Bound<PyTuple>| -> Vec<_> {
        tensors.iter_borrowed().filter_map(|tensor| layout.node_of(tensor.as_ptr().addr())).collect()
    };
    let (roots, inputs) = (roots.cast::<PyTuple>().ok()?, inputs.cast::<PyTuple>().ok()?);
    let (oldest, mut found) = (wanted().map(|node| node.sequence).min()?, Vec::new());
    // A node's inputs are older than it.
    visit(layout, nodes_of(roots), |node| {
        found.extend(wanted().find(|wanted| *wanted == node));
        node.sequence >= oldest
    });
    let of_inputs: FxHashSet<_> = nodes_of(inputs).into_iter().collect();
    let leads_to_input = |from: &NodeId| {
        let mut does = false;
        visit(layout, vec![from.address], |node| {
            does |= node != *from && of_inputs.contains(&node.address);
            !does
        });
        does
    };
    found.retain(|node| inputs.is_empty() || leads_to_input(node));
    Some(found)
}

/// Goes on from each node for which `enters` is true.
fn visit(layout: GraphLayout, mut pending: Vec<usize>, mut enters: impl FnMut(NodeId) -> bool) {
    let mut visited = FxHashSet::default();
    while let Some(address) = pending.pop().filter(|_| visited.len() < MAX_NODES) {
        let node = visited.insert(address).then(|| layout.read(address)).flatten();
        pending.extend(node.filter(|(node, _)| enters(*node)).into_iter().flat_map(|(_, next)| next));
    }
}
