//! Goes down from each variable to the container or tensor where the blocks of many iterations come together.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use rustc_hash::{FxHashMap, FxHashSet};
use vramlens_ledger::Reached;
use vramlens_protocol::census::{Growth, Holder, Link, Route};

use super::bearing::Bearing;
use super::classes::Class;
use super::graph::Graphs;
use super::heap::{Heap, NodeId, Root};
use super::members::{attributes, for_each_referent, instance_dict, named_items};
use super::names::spell;
use super::roots::whole_numbers;
use crate::state;

/// A container with more entries than this is not searched entry by entry.
const FEW_ENTRIES: usize = 64;
/// This many growing entries of one container are one holder.
const NAMESAKES: usize = 4;
/// Losing iterations at this many steps down is the mark of a linked list.
const CHAIN_LINKS: usize = 3;
const LIMIT_WORDS: [&str; 8] = ["size", "len", "capacity", "max", "limit", "window", "history", "keep"];

pub struct Search<'a, 'b, 'py> {
    pub heap: &'a Heap<'py>,
    pub bearing: &'a Bearing,
    pub graphs: &'a mut Graphs<'b, 'py>,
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

fn is_same_loop(a: &Growth, b: &Growth) -> bool {
    (a.device, a.in_loop.site, a.in_loop.repeats) == (b.device, b.in_loop.site, b.in_loop.repeats)
}

fn accounts_for(inner: &Growth, outer: &Growth) -> bool {
    is_same_loop(inner, outer) && inner.iterations * 2 > outer.iterations
}

impl<'a, 'py> Search<'a, '_, 'py> {
    /// `strays` are the blocks that no tensor leads to, if that is certain. Stops when the time is up.
    pub fn holders(&mut self, strays: Option<Reached>) -> Vec<Holder> {
        let (mut found, mut groups) = (Vec::new(), BTreeMap::<&[String], Vec<&Root>>::new());
        let mut seen = FxHashSet::default();
        let is_own = |root: &&Root| {
            let node = &self.heap.nodes[root.node];
            self.bearing.contains(root.node) && (node.parent.is_none() || node.class.is_tensor())
        };
        let mut roots: Vec<_> = self.heap.roots.iter().filter(is_own).filter(|root| seen.insert(root.node)).collect();
        // Many tensors can share one long graph, and they must not use up the time that containers need.
        roots.sort_by_key(|root| self.heap.nodes[root.node].class.is_tensor());
        for root in roots {
            if root.route.passes(Link::Cycle) || root.route.path.is_empty() {
                groups.entry(&root.route.path).or_default().push(root);
            } else if self.descend(root, root.node, &mut Vec::new(), &mut found).is_none() {
                break;
            }
        }
        let mut holders: Vec<_> = self.merged(found).into_iter().filter_map(|found| self.describe(found)).collect();
        let unnamed = groups.remove(&[][..]).unwrap_or_default();
        holders.extend(groups.into_values().filter_map(|roots| self.cycles(&roots)));
        holders.extend(strays.and_then(|strays| self.unnamed(&unnamed, strays)));
        holders
    }

    fn tensors(&self, nodes: &[NodeId]) -> Vec<NodeId> {
        let mut tensors: Vec<_> =
            nodes.iter().flat_map(|&node| self.bearing.beneath(self.heap, node).tensors).collect();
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
        let (class, children) = (self.heap.nodes[node].class, self.bearing.parts(self.heap, node));
        let (first_found, mut unexplained) = (found.len(), growth.clone());
        above.push((node, most));
        for &child in children.iter().take(FEW_ENTRIES).filter(|_| class != Class::Cache && !class.is_tensor()) {
            // The entries of a list may each lead to all the earlier ones.
            if class == Class::List && self.heap.nodes[child].class.is_tensor() && children.len() > NAMESAKES {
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

    fn chain(&self, node: NodeId) -> Vec<NodeId> {
        let mut chain: Vec<_> = self.heap.ancestry(node).collect();
        chain.reverse();
        chain
    }

    /// Joins holders of one name: the same buffer of each layer, or the list under each of many keys.
    fn merged(&mut self, found: Vec<Found<'a>>) -> Vec<Found<'a>> {
        let mut by_name = BTreeMap::<_, Vec<(Vec<String>, Found)>>::new();
        for one in found {
            let mut path = spell(self.heap, &one.root.route, &one.chain).route.path;
            let items = path.split_off(path.iter().rposition(|piece| !piece.starts_with('[')).map_or(0, |at| at + 1));
            by_name.entry((one.root.node, path.pop(), items.len())).or_default().push((items, one));
        }
        let mut merged = Vec::new();
        for group in by_name.into_values() {
            let has_one_key = group.iter().all(|(items, _)| *items == group[0].0);
            let mut group: Vec<_> = group.into_iter().map(|(_, one)| one).collect();
            if group.len() == 1 || !has_one_key && group.len() < NAMESAKES {
                merged.append(&mut group);
                continue;
            }
            let nodes: Vec<_> = group.iter().map(|one| one.nodes[0]).collect();
            let mut growth = self.growth(&nodes).unwrap_or_default();
            growth.retain(|all| group.iter().flat_map(|one| &one.growth).any(|own| is_same_loop(own, all)));
            merged.push(Found { nodes, growth, ..group.swap_remove(0) });
        }
        merged
    }

    fn describe(&mut self, Found { root, nodes, chain, growth }: Found) -> Option<Holder> {
        let (heap, node) = (self.heap, &self.heap.nodes[nodes[0]]);
        // What was seen of a container whose entries are still queued would be a wrong figure.
        if growth.is_empty() || heap.unopened().any(|unopened| heap.ancestry(unopened).any(|up| up == nodes[0])) {
            return None;
        }
        let spelling = spell(heap, &root.route, &chain);
        let mut aliases = Vec::new();
        for other in heap.roots.iter().filter(|other| other.tier == root.tier && other.route != root.route) {
            let at = chain.iter().position(|&node| node == other.node);
            aliases.extend(at.map(|at| [&other.route.path, &spelling.route.path[spelling.lengths[at]..]].concat()));
        }
        // A module's global is a plain variable to its own code.
        if let [_module, global] = &root.route.path[..]
            && root.route.through.is_empty()
        {
            aliases.push([&[global.trim_start_matches('.').to_owned()], &spelling.route.path[2..]].concat());
        }
        let entries = match node.class {
            Class::Cache => Some(self.bearing.children(nodes[0]).len()),
            class if class.is_container() && !spelling.ends_in_namespace => heap.classes.length(&node.object),
            _ => None,
        };
        let mut entries_are_tensors = node.class.is_container();
        for_each_referent(&node.object, |entry| {
            entries_are_tensors &= self.graphs.tensors.is_tensor(entry) || entry.is(node.object.get_type())
        });
        let settings = chain.iter().flat_map(|&node| self.numbers(node)).chain(root.numbers.iter().cloned());
        let is_limit = |(name, _): &(String, u64)| LIMIT_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        Some(Holder {
            route: spelling.route,
            aliases,
            namesakes: nodes.len() as u64 - 1,
            entries: entries.map(|entries| entries as u64),
            limit: self.limit(nodes[0]),
            settings: settings.filter(is_limit).collect(),
            hooks: spelling.hooks,
            entries_are_tensors: entries_are_tensors || node.class.is_tensor(),
            growth,
            ..self.contents(&nodes)
        })
    }

    /// What the tensors beneath these nodes are like, and what leads to the largest beneath the first.
    fn contents(&self, nodes: &[NodeId]) -> Holder {
        let (tensors, closure) = (self.tensors(nodes), self.bearing.beneath(self.heap, nodes[0]));
        let largest = closure.tensors.iter().max_by_key(|&&tensor| self.graphs.facts(tensor).used);
        let chain = largest.map(|&largest| closure.chain(largest)).unwrap_or_default();
        let beneath = spell(self.heap, &Route::default(), chain.get(1..).unwrap_or_default()).route;
        Holder {
            beneath: beneath.through,
            within_entry: beneath.path,
            has_only_scalars: tensors.iter().all(|&tensor| self.graphs.facts(tensor).is_scalar),
            has_graph: tensors.iter().any(|&tensor| self.graphs.facts(tensor).grad_fn.is_some()),
            ..Holder::default()
        }
    }

    fn numbers(&self, node: NodeId) -> Vec<(String, u64)> {
        let node = &self.heap.nodes[node];
        if !matches!(node.class, Class::Other | Class::Model | Class::Metric | Class::Optimizer) {
            return Vec::new();
        }
        let mut values = attributes(&node.object);
        let defaults = values.iter().find(|(name, _)| name == "defaults" && node.class == Class::Optimizer);
        values.extend(
            defaults.and_then(|(_, dict)| Some(named_items(dict.cast::<PyDict>().ok()?))).into_iter().flatten(),
        );
        whole_numbers(values.iter()).collect()
    }

    fn limit(&self, node: NodeId) -> Option<u64> {
        let (object, classes) = (&self.heap.nodes[node].object, &self.heap.classes);
        if let Some(parameters) = self.parameters_of_state(node) {
            return Some(parameters);
        }
        if self.heap.nodes[node].class != Class::Cache {
            return classes.native_attribute(object, "maxlen")?.extract().ok();
        }
        // `cache_info()` would run Python code. This function's first captured value is `maxsize`.
        let parameters = instance_dict(object)?.get_item("cache_parameters").ok()??;
        let cells = classes.native_attribute(&parameters, "__closure__")?;
        cells.get_item(0).ok()?.getattr("cell_contents").ok()?.extract().ok()
    }

    /// An optimizer's `state` has at most an entry for each of its parameters.
    fn parameters_of_state(&self, node: NodeId) -> Option<u64> {
        let mut above = self.heap.ancestry(node).take(3).map(|above| &self.heap.nodes[above]);
        let own = instance_dict(&above.find(|above| above.class == Class::Optimizer)?.object)?;
        own.get_item("state").ok()?.filter(|state| state.is(&self.heap.nodes[node].object))?;
        let groups = own.get_item("param_groups").ok()??.cast_into::<PyList>().ok()?;
        let count = |group: Bound<'py, PyAny>| {
            self.heap.classes.length(&group.cast::<PyDict>().ok()?.get_item("params").ok()??)
        };
        Some(groups.iter().filter_map(count).sum::<usize>() as u64)
    }

    /// Each iteration leaves a cycle of its own, so those of one name are taken together.
    fn cycles(&mut self, roots: &[&Root]) -> Option<Holder> {
        let nodes: Vec<_> = roots.iter().map(|root| root.node).collect();
        let growth = self.growth(&nodes).filter(|growth| !growth.is_empty())?;
        let closure = self.bearing.beneath(self.heap, nodes[0]);
        let largest = *closure.tensors.iter().max_by_key(|&&tensor| self.graphs.facts(tensor).used)?;
        let mut route = spell(self.heap, &roots[0].route, &closure.chain(largest)).route;
        while route.path.pop_if(|piece| piece.starts_with('[')).is_some() {}
        let cycle = self.way_round(nodes[0]).map(|chain| spell(self.heap, &roots[0].route, &chain).route.path);
        Some(Holder { route, cycle: cycle.unwrap_or_default(), growth, ..self.contents(&nodes) })
    }

    /// The shortest chain from `start` back to it.
    fn way_round(&self, start: NodeId) -> Option<Vec<NodeId>> {
        // A walk adds what is beneath a cycle's root straight after it.
        let beneath =
            (start..self.heap.nodes.len()).take_while(|&node| node == start || self.heap.nodes[node].parent.is_some());
        let mut closing = beneath.filter(|&node| {
            let mut closes = false;
            for_each_referent(&self.heap.nodes[node].object, |referent| {
                closes |= referent.is(&self.heap.nodes[start].object)
            });
            closes
        });
        Some([self.chain(closing.next()?), vec![start]].concat())
    }

    fn unnamed(&mut self, roots: &[&Root], strays: Reached) -> Option<Holder> {
        let nodes: Vec<_> = roots.iter().map(|root| root.node).collect();
        let mut reached: FxHashMap<_, _> = self.graphs.reach(&nodes)?;
        reached.retain(|address, _| strays.contains_key(address));
        let reached = strays.into_iter().chain(reached).collect();
        let mut growth = state::with(|probe| probe.ledger.growth(&reached))?;
        growth.retain(|growth| !growth.swells);
        let contents = if nodes.is_empty() { Holder::default() } else { self.contents(&nodes) };
        (!growth.is_empty()).then_some(Holder { growth, ..contents })
    }
}
