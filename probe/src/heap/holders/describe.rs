//! Gathers the facts about a holder that has been found.

use pyo3::prelude::*;
use vramlens_protocol::heap::{Growth, GrowthId, Holder};
use vramlens_protocol::place::Site;

use super::{Found, Search};
use crate::autograd::nodes::sequence_of;
use crate::cpython::objects::for_each_referent;
use crate::heap::classes::Class;
use crate::heap::names::spell;
use crate::heap::suspects::counter::Counter;
use crate::heap::suspects::gradients::KeptGraph;
use crate::heap::suspects::stores::Growing;
use crate::heap::walk::NodeId;
use crate::tracking::state;

/// What libraries call their limits.
const SETTING_WORDS: [&str; 4] = ["size", "len", "capacity", "window"];
const MAX_NUMBERS: usize = 64;

impl Search<'_, '_, '_> {
    pub(super) fn describe(&mut self, Found { root, nodes, chain, growth }: Found) -> Option<Holder> {
        let (heap, node) = (self.heap, &self.heap.nodes[nodes[0]]);
        // What was seen of a container whose entries are still queued would be a wrong figure.
        if growth.is_empty() || nodes.iter().any(|node| self.unfinished.contains(node)) {
            return None;
        }
        let spelling = spell(heap, &root.retainer, &chain);
        let mut aliases = Vec::new();
        for other in heap.roots.iter().filter(|other| other.tier == root.tier && other.retainer != root.retainer) {
            let at = chain.iter().position(|&node| node == other.node);
            aliases
                .extend(at.map(|at| [&other.retainer.path, &spelling.retainer.path[spelling.lengths[at]..]].concat()));
        }
        // A module's global is a plain variable to its own code.
        if let [_module, global] = &root.retainer.path[..]
            && root.retainer.through.is_empty()
        {
            aliases.push([&[global.trim_start_matches('.').to_owned()], &spelling.retainer.path[2..]].concat());
        }
        let entries = match node.class {
            Class::Cache => Some(self.subgraph.children(nodes[0]).len()),
            class if class.is_container() && !spelling.ends_in_namespace => heap.classes.length(&node.object),
            _ => None,
        };
        let mut entries_are_tensors = node.class.is_container();
        for_each_referent(&node.object, |entry| {
            entries_are_tensors &= self.graphs.tensors.is_tensor(entry) || entry.is(node.object.get_type())
        });
        let is_users = |&&node: &&NodeId| heap.is_users_class(&heap.nodes[node].object.get_type());
        let (users, libraries): (Vec<&NodeId>, Vec<_>) = chain.iter().rev().partition(is_users);
        let [settings, numbers] = [libraries, users].map(|all| all.into_iter().flat_map(|&node| self.numbers(node)));
        // Other numbers are none of a recording's business.
        let settings = settings.filter(|(name, _)| SETTING_WORDS.iter().any(|word| name.contains(word))).collect();
        let mut numbers: Vec<_> = numbers.chain(root.numbers.iter().cloned()).collect();
        state::with(|probe| numbers.retain(|(name, _)| probe.ledger.may_be_a_bound(name)));
        numbers.truncate(MAX_NUMBERS);
        let stored_at = self.watch(nodes[0], &growth);
        Some(Holder {
            retainer: spelling.retainer,
            aliases,
            siblings: nodes.len() as u64 - 1,
            entries: entries.map(|entries| entries as u64),
            limit: self.limit(nodes[0]),
            settings,
            numbers,
            stored_at,
            container: self.container(nodes[0]),
            outer_container: chain.iter().rev().nth(1).and_then(|&outer| self.container(outer)),
            hooks: spelling.hooks,
            entries_are_tensors: entries_are_tensors || node.class.is_tensor(),
            growth,
            ..self.contents(&nodes)
        })
    }

    /// Has the growth watched until the next snapshot. Returns the statements that were seen to store into it so far.
    fn watch(&mut self, holder: NodeId, growth: &[Growth]) -> Vec<Site> {
        let with_graphs: Vec<_> = growth.iter().filter(|growth| growth.per_iteration.graph > 0).collect();
        let tensors = if with_graphs.is_empty() { Vec::new() } else { self.tensors(&[holder]) };
        let age = |&tensor: &NodeId| Some((sequence_of(self.graphs.facts(tensor).grad_fn.as_ref()?)?, tensor));
        if let Some((_, oldest)) = tensors.iter().filter_map(age).min()
            && let Some((node, layout)) = self.graphs.tensors.node(&self.heap.nodes[oldest].object)
        {
            let id = |growth: &Growth| GrowthId { first_block: growth.first_block, in_loop: growth.in_loop.site };
            self.suspects.graphs.extend(with_graphs.into_iter().map(|it| KeptGraph { node, layout, growth: id(it) }));
        }
        // What was built once, as a model's layers are, has stopped growing by now.
        let has_stopped = growth.iter().all(|growth| growth.later_iterations >= growth.plateau_iterations());
        if has_stopped || state::with(|probe| probe.ledger.status.sees_lines) != Some(true) {
            return Vec::new();
        }
        let holder = &self.heap.nodes[holder];
        let Some(counter) = Counter::of(&holder.object, holder.class, &self.heap.classes, self.graphs.tensors) else {
            return Vec::new();
        };
        let loops = growth.iter().flat_map(|it| it.in_loop.callers.iter().chain([&it.in_loop.site])).copied().collect();
        let growing = Growing { counter, loops };
        let stored_at = growing.stored_at();
        self.suspects.holders.push(growing);
        stored_at
    }
}
