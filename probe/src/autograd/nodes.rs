//! Reads the nodes of an autograd graph.

use pyo3::prelude::*;

use crate::cpython::objects::Object;

pub fn sequence_of(node: &Object<'_>) -> Option<usize> {
    node.call_method0("_sequence_nr").ok()?.extract().ok()
}

pub fn next_nodes<'py>(node: &Object<'py>) -> Vec<Object<'py>> {
    let edges = node.getattr("next_functions").and_then(|edges| edges.extract::<Vec<(Object, Object)>>());
    edges.unwrap_or_default().into_iter().map(|(node, _)| node).filter(|node| !node.is_none()).collect()
}
