//! Follows an autograd graph in the running program by reading alone. A copy has checked the offsets beforehand.

use serde::{Deserialize, Serialize};

use crate::os::peek::{peek, peek_into};

const WORD: usize = size_of::<usize>();
/// From a node's `sequence_nr_` to its `next_edges_`: four words and a mutex.
const EDGES_AFTER_SEQUENCE: usize = 4 * WORD + size_of::<libc::pthread_mutex_t>();
const MAX_EDGES: usize = 100_000;

/// Tells a node from all others without a reference to it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct NodeId {
    pub address: usize,
    /// Counts up within each thread. A leaf's node has the highest.
    pub sequence: usize,
}

/// In bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct GraphLayout {
    /// The way from a Python tensor to its node.
    pub(super) cdata: usize,
    pub(super) meta: usize,
    pub(super) grad_fn: usize,
    /// The size of a pointer to a node, and of the counts of references that a node has after its first word.
    pub(super) pointer: usize,
}

impl GraphLayout {
    /// The node that a Python tensor's gradient goes to: its `grad_fn`, or the accumulator that follows that field.
    pub fn node_of(&self, tensor: usize) -> Option<usize> {
        let meta = peek(peek(tensor, self.cdata)?, self.meta)?;
        [self.grad_fn, self.grad_fn + self.pointer].into_iter().find_map(|at| peek(meta, at).filter(|&node| node != 0))
    }

    /// A node, and those that it passes gradients on to.
    pub fn read(&self, address: usize) -> Option<(NodeId, Vec<usize>)> {
        let mut fields = [0; EDGES_AFTER_SEQUENCE / WORD + 2];
        peek_into(address.checked_add(WORD + self.pointer)?, &mut fields).then_some(())?;
        let [sequence, .., begin, end] = fields;
        let (words, words_an_edge) = (end.checked_sub(begin)? / WORD, self.pointer / WORD + 1);
        let mut edges = (words <= MAX_EDGES * words_an_edge).then(|| vec![0; words])?;
        (edges.is_empty() || peek_into(begin, &mut edges)).then_some(())?;
        let next = edges.into_iter().step_by(words_an_edge).filter(|&node| node != 0).collect();
        Some((NodeId { address, sequence }, next))
    }
}
