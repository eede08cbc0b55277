//! Goes down from each variable to the container or tensor where the blocks of many iterations come together.

mod contents;
mod describe;
mod limits;
mod nameless;
mod remainder;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use vramlens_ledger::Reached;
use vramlens_protocol::heap::{Edge, Growth, Holder};

use self::remainder::remainder;
use super::autograd_graphs::Graphs;
use super::classes::Class;
use super::names::spell;
use super::suspects::Suspects;
use super::tensor_subgraph::TensorSubgraph;
use super::walk::{Heap, NodeId, Root};
use crate::tracking::state;

/// A container with more entries than this is not searched entry by entry.
const FEW_ENTRIES: usize = 64;
/// This many growing entries of one container are one holder.
const MIN_SIBLINGS: usize = 4;
/// Losing iterations at this many steps down is the mark of a linked list.
const CHAIN_LINKS: usize = 3;

pub struct Search<'a, 'b, 'py> {
    pub heap: &'a Heap<'py>,
    pub subgraph: &'a TensorSubgraph,
    pub graphs: &'a mut Graphs<'b, 'py>,
    pub unfinished: FxHashSet<NodeId>,
    pub suspects: &'a mut Suspects,
}

/// The nodes that make up one holder, the first for its name.
struct Found<'a> {
    root: &'a Root,
    nodes: Vec<NodeId>,
    /// From the root to the first.
    chain: Vec<NodeId>,
    /// Only the loops that nothing further down accounts for.
    growth: Vec<Growth>,
}

fn accounts_for(inner: &Growth, outer: &Growth) -> bool {
    inner.is_of_same_loop(outer) && inner.iterations * 2 > outer.iterations
}

impl<'a, 'py> Search<'a, '_, 'py> {
    /// `unreached` are the blocks that no tensor leads to, if that is certain. Stops when the time is up.
    pub fn holders(&mut self, unreached: Option<Reached>) -> Vec<Holder> {
        let (mut found, mut groups) = (Vec::new(), BTreeMap::<&[String], Vec<&Root>>::new());
        let mut seen = FxHashSet::default();
        let is_own = |root: &&Root| {
            let node = &self.heap.nodes[root.node];
            self.subgraph.contains(root.node) && (node.parent.is_none() || node.class.is_tensor())
        };
        let mut roots: Vec<_> = self.heap.roots.iter().filter(is_own).filter(|root| seen.insert(root.node)).collect();
        // Many tensors can share one long graph, and they must not use up the time that containers need.
        roots.sort_by_key(|root| self.heap.nodes[root.node].class.is_tensor());
        for root in roots {
            if root.retainer.has_no_variable() {
                groups.entry(&root.retainer.path).or_default().push(root);
            } else if self.descend(root, root.node, &mut Vec::new(), &mut found).is_none() {
                break;
            }
        }
        let mut holders: Vec<_> = self.merged(found).into_iter().filter_map(|found| self.describe(found)).collect();
        let unnamed = groups.remove(&[][..]).unwrap_or_default();
        let of_group = |roots: Vec<&Root>| match roots[0].retainer.passes(Edge::Cycle) {
            true => self.cycles(&roots),
            false => self.callbacks(&roots),
        };
        holders.extend(groups.into_values().filter_map(of_group).collect::<Vec<_>>());
        holders.extend(unreached.and_then(|unreached| self.unnamed(&unnamed, unreached)));
        holders.extend(remainder(&holders));
        holders
    }

    fn tensors(&self, nodes: &[NodeId]) -> Vec<NodeId> {
        let mut tensors: Vec<_> =
            nodes.iter().flat_map(|&node| self.subgraph.descendants(self.heap, node).tensors).collect();
        tensors.sort_unstable();
        tensors.dedup();
        tensors
    }

    fn growth(&mut self, nodes: &[NodeId]) -> Option<Vec<Growth>> {
        let reached = self.graphs.reach(&self.tensors(nodes))?;
        state::with(|probe| probe.ledger.growth(&reached))
    }

    /// Returns the growth beneath `node`. `above` has the nodes on the way here, each with its most iterations.
    fn descend(
        &mut self,
        root: &'a Root,
        node: NodeId,
        above: &mut Vec<(NodeId, u64)>,
        found: &mut Vec<Found<'a>>,
    ) -> Option<Vec<Growth>> {
        let growth = self.growth(&[node])?;
        let Some(most) = growth.iter().map(|growth| growth.iterations).max() else { return Some(growth) };
        let is_chain = above.windows(2).filter(|pair| pair[0].1 == pair[1].1 + 1).count() >= CHAIN_LINKS;
        if is_chain || above.len() > FEW_ENTRIES {
            return Some(Vec::new());
        }
        let (class, children) = (self.heap.nodes[node].class, self.subgraph.parts(self.heap, node));
        let (first_found, mut unexplained) = (found.len(), growth.clone());
        above.push((node, most));
        for &child in children.iter().take(FEW_ENTRIES).filter(|_| class != Class::Cache && !class.is_tensor()) {
            // The entries of a list may each lead to all the earlier ones.
            if class == Class::List && self.heap.nodes[child].class.is_tensor() && children.len() > MIN_SIBLINGS {
                continue;
            }
            let inner = self.descend(root, child, above, found)?;
            unexplained.retain(|outer| !inner.iter().any(|inner| accounts_for(inner, outer)));
        }
        above.pop();
        let is_link = above.last().is_some_and(|&(_, outer)| outer == most + 1)
            && (children.len() as u64) * 2 < most
            && !class.is_tensor();
        if found.len() == first_found && is_link {
            return Some(Vec::new());
        }
        if !unexplained.is_empty() {
            let chain = above.iter().map(|&(above, _)| above).chain([node]).collect();
            found.push(Found { root, nodes: vec![node], chain, growth: unexplained });
        }
        Some(growth)
    }

    /// Joins holders of one name: the same buffer of each layer, or the list under each of many keys.
    fn merged(&mut self, found: Vec<Found<'a>>) -> Vec<Found<'a>> {
        let mut by_name = BTreeMap::<_, Vec<(Vec<String>, Found)>>::new();
        for one in found {
            let mut path = spell(self.heap, &one.root.retainer, &one.chain).retainer.path;
            let items = path.split_off(path.iter().rposition(|piece| !piece.starts_with('[')).map_or(0, |at| at + 1));
            by_name.entry((one.root.node, path.pop(), items.len())).or_default().push((items, one));
        }
        let mut merged = Vec::new();
        for group in by_name.into_values() {
            let has_one_key = group.iter().all(|(items, _)| *items == group[0].0);
            let mut group: Vec<_> = group.into_iter().map(|(_, one)| one).collect();
            if group.len() == 1 || !has_one_key && group.len() < MIN_SIBLINGS {
                merged.append(&mut group);
                continue;
            }
            let nodes: Vec<_> = group.iter().map(|one| one.nodes[0]).collect();
            let mut growth = self.growth(&nodes).unwrap_or_default();
            growth.retain(|all| group.iter().flat_map(|one| &one.growth).any(|own| own.is_of_same_loop(all)));
            merged.push(Found { nodes, growth, ..group.swap_remove(0) });
        }
        merged
    }
}
