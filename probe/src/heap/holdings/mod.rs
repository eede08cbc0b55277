//! Divides all memory by who holds it and what it is for.

mod tracebacks;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pyo3::types::PyDictMethods;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use vramlens_ledger::Reached;
use vramlens_protocol::heap::{Edge, Failure, Holding, RetainerPath, Role};
use vramlens_protocol::peaks::Phase;
use vramlens_protocol::place::Device;

use super::autograd_graphs::Graphs;
use super::classes::Class;
use super::names::spell;
use super::tensor_subgraph::{Reachable, TensorSubgraph};
use super::walk::{Heap, NodeId, Root, Tier};
use crate::cpython::objects::instance_dict;
use crate::tracking::state;

const MAX_HOLDINGS: usize = 32;
const MAX_OWNERS: usize = 12;

/// Roots that are freed together: one variable, or all the cycles of one name.
struct Owner<'a> {
    root: &'a Root,
    claim: Claim,
    closure: Reachable,
    reached: Reached,
}

/// What kind of name a root is for the blocks that it reaches.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    Plain,
    /// A variable of a call that failed.
    InTraceback,
    /// The error itself, for what none of those holds.
    Remainder,
}

impl Owner<'_> {
    /// Whether it is named beside others that hold the same blocks.
    fn is_users(&self) -> bool {
        self.root.tier == Tier::User && self.claim != Claim::Remainder
    }
}

#[derive(Serialize, Deserialize)]
pub struct Partition {
    pub holdings: Vec<Holding>,
    pub roles: Vec<((Device, Role), u64)>,
}

/// `left_out` are the blocks that may have owners which the walk has not come to.
pub fn divide<'py>(
    heap: &Heap<'py>,
    subgraph: &TensorSubgraph,
    graphs: &mut Graphs<'_, 'py>,
    left_out: &FxHashSet<usize>,
    failure: Option<&Failure>,
) -> Option<Partition> {
    let of_errors = tracebacks::variables(heap, subgraph);
    let owners = owners(heap, &of_errors, subgraph, graphs)?;
    let mut owners_of = FxHashMap::<usize, Vec<usize>>::default();
    for (index, owner) in owners.iter().enumerate() {
        for &address in owner.reached.keys() {
            let known = owners_of.entry(address).or_default();
            if known.first().is_none_or(|&first| owners[first].is_users() && owner.is_users()) {
                known.push(index);
            }
        }
    }
    let in_optimizers = optimizers_blocks(heap, graphs);
    let (mut all, named) = (graphs.reach(&heap.tensors)?, heap.named_tensors());
    if named.len() < heap.tensors.len() {
        // A saved tensor's Python object lives on with its graph, and is no use of it.
        all.extend(graphs.reach(&named)?);
    }
    let unoptimized = gradients_without_optimizer(heap, subgraph, graphs);
    // No variable leads to the graph of `model(x)` in `model(x).square()`.
    let training = failure.filter(|failure| failure.split.as_ref().is_some_and(|split| split.step.trains));
    let in_nameless_graph: FxHashSet<_> =
        state::with(|probe| training.into_iter().flat_map(|failure| probe.ledger.left_by_model(failure)).collect())?;
    let mut parts = BTreeMap::<(Device, Role, &[usize], bool), (u64, Reached)>::new();
    let mut roles = BTreeMap::new();
    for (address, device, size, phase) in state::with(|probe| probe.ledger.blocks().collect::<Vec<_>>())? {
        if left_out.contains(&address) {
            continue;
        }
        let used = all.get(&address).copied();
        let role = match (graphs.role(address), used, phase) {
            (Some(role), ..) => role,
            _ if in_optimizers.contains(&address) => Role::OptimizerState,
            (_, Some(0), _) => Role::Activations,
            // In the middle of a backward pass, graphs cannot be looked into.
            (_, None, Phase::Forward) if graphs.skips_graphs => Role::Activations,
            (_, None, _) if in_nameless_graph.contains(&address) => Role::Activations,
            _ => Role::Other,
        };
        *roles.entry((device, role)).or_default() += size;
        let owners = owners_of.get(&address).map_or(&[][..], Vec::as_slice);
        let (bytes, part) = parts.entry((device, role, owners, unoptimized.contains(&address))).or_default();
        *bytes += size;
        part.insert(address, used.unwrap_or(size));
    }
    let mut parts: Vec<_> = parts.into_iter().collect();
    parts.sort_by_key(|(_, (bytes, _))| Reverse(*bytes));
    let mut holdings = Vec::new();
    for ((_, role, indices, lacks_optimizer), (_, part)) in parts.into_iter().take(MAX_HOLDINGS) {
        let (mut holding, largest) = state::with(|probe| probe.ledger.holding(role, &part))??;
        holding.lacks_optimizer = lacks_optimizer;
        holding.earlier = failure.and_then(|_| state::with(|probe| probe.ledger.earlier_rounds(&part))?);
        let named = indices.iter().map(|&index| &owners[index]).filter(|owner| !owner.root.retainer.path.is_empty());
        holding.owners = named
            .take(MAX_OWNERS)
            .map(|owner| retainer(heap, graphs, owner, &part, largest, lacks_optimizer))
            .collect();
        let is_indirect =
            |retainer: &RetainerPath| [Edge::Graph, Edge::History, Edge::LastError].map(|edge| retainer.passes(edge));
        holding.owners.sort_by_key(|retainer| {
            (is_indirect(retainer), role != Role::OptimizerState && retainer.passes(Edge::Optimizer))
        });
        // A failed call's argument often has the name of the global that was passed.
        let mut names = FxHashSet::default();
        holding.owners.retain(|retainer| names.insert(retainer.path.clone()) || !retainer.passes(Edge::LastError));
        let tensor = heap.tensors.iter().filter(|&&tensor| graphs.facts(tensor).address == Some(largest));
        let tensor = tensor.max_by_key(|&&tensor| graphs.facts(tensor).used);
        (holding.shape, holding.dtype) =
            tensor.and_then(|&tensor| graphs.tensors.form(&heap.nodes[tensor].object)).unzip();
        holdings.push(holding);
    }
    Some(Partition { holdings, roles: roles.into_iter().collect() })
}

/// In the order of their claims to a block.
fn owners<'a, 'py>(
    heap: &'a Heap<'py>,
    of_errors: &'a [Root],
    subgraph: &TensorSubgraph,
    graphs: &mut Graphs<'_, 'py>,
) -> Option<Vec<Owner<'a>>> {
    let is_own = |root: &&Root| root.tier == Tier::User || heap.nodes[root.node].parent.is_none();
    let roots = heap.roots.iter().filter(|root| subgraph.contains(root.node)).filter(is_own);
    let (errors, named): (Vec<_>, Vec<_>) = roots.partition(|root| tracebacks::is_anonymous(heap, root));
    let named = named.into_iter().map(|root| (root, Claim::Plain));
    let mut claims: Vec<_> = named.chain(of_errors.iter().map(|root| (root, Claim::InTraceback))).collect();
    claims.sort_by_key(|(root, _)| (root.retainer.path.is_empty(), root.tier));
    let mut owners = Vec::<Owner>::new();
    for (root, claim) in claims.into_iter().chain(errors.into_iter().map(|root| (root, Claim::Remainder))) {
        let is_whole = root.tier == Tier::User || claim == Claim::InTraceback;
        let mut closure =
            if is_whole { subgraph.reachable(heap, root.node) } else { subgraph.descendants(heap, root.node) };
        if claim == Claim::InTraceback {
            closure.tensors = tracebacks::own_tensors(heap, &closure);
        }
        let reached = graphs.reach(&closure.tensors)?;
        let has_same_name = |known: &&mut Owner| {
            let (own, other) = (&root.retainer, &known.root.retainer);
            root.tier == Tier::Elsewhere && own.path == other.path && own.through == other.through
        };
        match owners.iter_mut().find(has_same_name) {
            Some(known) => known.reached.extend(reached),
            None => owners.push(Owner { root, claim, closure, reached }),
        }
    }
    Some(owners)
}

fn optimizers_blocks(heap: &Heap, graphs: &Graphs) -> FxHashSet<usize> {
    // `optimizer.state[parameter]['old_dirs'][0]` is the deepest.
    let is_state =
        |&&tensor: &&NodeId| heap.ancestry(tensor).take(6).any(|node| heap.nodes[node].class == Class::Optimizer);
    heap.tensors.iter().filter(is_state).filter_map(|&tensor| graphs.facts(tensor).address).collect()
}

/// None in a program with no optimizer, which uses its gradients in some other way.
fn gradients_without_optimizer(heap: &Heap, subgraph: &TensorSubgraph, graphs: &Graphs) -> FxHashSet<usize> {
    let optimizers = (0..heap.nodes.len()).filter(|&node| heap.nodes[node].class == Class::Optimizer);
    let groups = optimizers
        .filter_map(|node| heap.find(&instance_dict(&heap.nodes[node].object)?.get_item("param_groups").ok()??));
    let optimized: FxHashSet<_> = groups.flat_map(|node| subgraph.reachable(heap, node).tensors).collect();
    let is_left = |tensor: &&NodeId| heap.nodes[**tensor].class == Class::Parameter && !optimized.contains(tensor);
    let left = heap.tensors.iter().filter(|_| !optimized.is_empty()).filter(is_left);
    left.filter_map(|&tensor| Some(graphs.facts(tensor).grad?.0)).collect()
}

/// The way to the last object that all of an owner's tensors in `part` are beneath; or to the last such model.
fn retainer(
    heap: &Heap,
    graphs: &Graphs,
    owner: &Owner,
    part: &Reached,
    largest: usize,
    to_model: bool,
) -> RetainerPath {
    let having = |has: &dyn Fn(NodeId) -> bool| -> Vec<_> {
        owner.closure.tensors.iter().copied().filter(|&tensor| has(tensor)).collect()
    };
    let mut tensors = having(&|tensor| graphs.facts(tensor).blocks().any(|address| part.contains_key(&address)));
    let is_by_graph = tensors.is_empty();
    if is_by_graph {
        tensors = having(&|tensor| graphs.facts(tensor).grad_fn.is_some());
    }
    // A few small ones elsewhere would leave nothing but the variable's name.
    let most = tensors.iter().map(|&tensor| graphs.facts(tensor).used).max().unwrap_or(0);
    tensors.retain(|&tensor| {
        to_model
            || graphs.facts(tensor).used.saturating_mul(64) >= most
            || graphs.facts(tensor).address == Some(largest)
    });
    let preferred = tensors.iter().find(|&&tensor| graphs.facts(tensor).address == Some(largest)).or(tensors.first());
    let Some(chain) = preferred.map(|&tensor| owner.closure.chain(tensor)) else { return owner.root.retainer.clone() };
    let shared = |other: Vec<NodeId>| chain.iter().zip(other).take_while(|(own, other)| *own == other).count();
    let shared = tensors.iter().map(|&tensor| shared(owner.closure.chain(tensor))).min().unwrap_or(1);
    let model = chain[..shared].iter().rposition(|&node| to_model && heap.nodes[node].class == Class::Model);
    let shared = model.map_or(shared, |index| index + 1);
    let mut spelling = spell(heap, &owner.root.retainer, &chain);
    spelling.retainer.path.truncate(spelling.lengths[shared - 1]);
    spelling.retainer.through.extend(is_by_graph.then_some(Edge::Graph));
    spelling.retainer
}
