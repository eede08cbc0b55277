//! What a holder's entries are like.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use vramlens_protocol::heap::{Container, ContainerKind, EntryField, Holder, RetainerPath};

use super::Search;
use crate::heap::classes::Class;
use crate::heap::names::spell;
use crate::heap::walk::NodeId;
use crate::tracking::state;

const MAX_FIELDS: usize = 16;

impl<'py> Search<'_, '_, 'py> {
    /// What the tensors beneath these nodes are like, and what leads to the weightiest beneath the first.
    pub(super) fn contents(&mut self, nodes: &[NodeId]) -> Holder {
        let (tensors, closure) = (self.tensors(nodes), self.subgraph.descendants(self.heap, nodes[0]));
        let largest = closure.tensors.iter().max_by_key(|&&tensor| {
            let facts = self.graphs.facts(tensor);
            (facts.grad_fn.is_some(), facts.used)
        });
        let chain = largest.map(|&largest| closure.chain(largest)).unwrap_or_default();
        let within = spell(self.heap, &RetainerPath::default(), chain.get(1..).unwrap_or_default()).retainer;
        Holder {
            is_one_field: self.is_one_field(&chain) == Some(true),
            fields: chain.get(1).map(|&entry| self.fields(entry)).unwrap_or_default(),
            entry_container: chain.get(1).and_then(|&entry| self.container(entry)),
            inner_edges: within.through,
            within_entry: within.path,
            has_only_scalars: tensors.iter().all(|&tensor| self.graphs.facts(tensor).is_scalar),
            has_graph: tensors.iter().any(|&tensor| self.graphs.facts(tensor).grad_fn.is_some()),
            has_only_parameters: tensors.iter().all(|&tensor| self.heap.nodes[tensor].class == Class::Parameter),
            was_written: self.was_written(&tensors),
            ..Holder::default()
        }
    }

    fn was_written(&self, tensors: &[NodeId]) -> Option<bool> {
        let versions = tensors.iter().map(|&tensor| self.graphs.tensors.version(&self.heap.nodes[tensor].object));
        let mut found = (!tensors.is_empty()).then_some(false);
        for version in versions {
            match version {
                Some(0) => {}
                Some(_) => return Some(true),
                None => found = None,
            }
        }
        found
    }

    /// Whether the tensor at the end of `chain` keeps most of what the entry after its start does.
    fn is_one_field(&mut self, chain: &[NodeId]) -> Option<bool> {
        let &[_, entry, .., tensor] = chain else { return None };
        let whole = self.graphs.reach(&self.subgraph.descendants(self.heap, entry).tensors)?;
        let field = self.graphs.reach(&[tensor])?;
        state::with(|probe| probe.ledger.bytes_of(&field) * 4 >= probe.ledger.bytes_of(&whole) * 3)
    }

    fn fields(&self, entry: NodeId) -> Vec<EntryField> {
        let closure = self.subgraph.descendants(self.heap, entry);
        let field = |&tensor: &NodeId| {
            let (facts, spelling) =
                (self.graphs.facts(tensor), spell(self.heap, &RetainerPath::default(), &closure.chain(tensor)));
            let own = facts.address.map(|address| (address, 0)).into_iter().collect();
            let block = state::with(|probe| probe.ledger.bytes_of(&own)).unwrap_or(0);
            EntryField { path: spelling.retainer.path, has_graph: facts.grad_fn.is_some(), used: facts.used, block }
        };
        closure.tensors.iter().filter(|_| closure.tensors.len() <= MAX_FIELDS).map(field).collect()
    }

    pub(super) fn container(&self, node: NodeId) -> Option<Container> {
        let object = &self.heap.nodes[node].object;
        let is_tensor =
            |entry: Bound<'py, PyAny>| self.heap.find(&entry).is_some_and(|it| self.heap.nodes[it].class.is_tensor());
        let (kind, has_only_tensors) = if let Ok(list) = object.cast_exact::<PyList>() {
            (ContainerKind::List, list.iter().all(is_tensor))
        } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            (ContainerKind::Tuple, tuple.iter().all(is_tensor))
        } else {
            (ContainerKind::Dict, object.cast_exact::<PyDict>().ok()?.iter().all(|(_, value)| is_tensor(value)))
        };
        Some(Container { kind, has_only_tensors })
    }
}
