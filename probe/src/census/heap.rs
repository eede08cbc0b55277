//! The part of the heap that a census has walked: breadth first from its roots, so that routes are short.

use std::collections::VecDeque;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use rustc_hash::{FxHashMap, FxHashSet};
use vramlens_protocol::census::Route;

use super::Object;
use super::allowance::time_worked;
use super::classes::{Class, Classes};
use super::members::{for_each_referent, text, type_attribute};

pub type NodeId = usize;

/// Containers this long are opened last, so that a data set does not use up the time.
const LONG: usize = 2_000;

pub struct Node<'py> {
    pub object: Object<'py>,
    pub class: Class,
    /// What it was first reached from.
    pub parent: Option<NodeId>,
}

/// How readily the user would recognise a root. Memory is put down to the first kind that reaches it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    User,
    LibraryCall,
    Elsewhere,
}

pub struct Root {
    pub node: NodeId,
    pub route: Route,
    pub tier: Tier,
    /// The whole numbers among the variables of its frame.
    pub numbers: std::rc::Rc<[(String, u64)]>,
}

pub struct Heap<'py> {
    pub classes: Classes<'py>,
    pub nodes: Vec<Node<'py>>,
    pub roots: Vec<Root>,
    pub tensors: Vec<NodeId>,
    /// References to what had been reached already.
    pub links: Vec<(NodeId, NodeId)>,
    /// The namespaces of modules: each leads to everything.
    pub fences: FxHashSet<usize>,
    pub user_modules: FxHashSet<String>,
    /// Whether the walk goes through libraries' classes and modules too.
    pub is_unfenced: bool,
    fenced_off: Vec<(NodeId, Object<'py>)>,
    by_address: FxHashMap<usize, NodeId>,
    queue: VecDeque<NodeId>,
    long: VecDeque<NodeId>,
}

impl<'py> Heap<'py> {
    pub fn new(py: Python<'py>) -> Self {
        let (nodes, roots, tensors, links, fences, user_modules, fenced_off, by_address, queue, long) =
            Default::default();
        let (classes, is_unfenced) = (Classes::new(py), false);
        Self {
            classes,
            nodes,
            roots,
            tensors,
            links,
            fences,
            user_modules,
            is_unfenced,
            fenced_off,
            by_address,
            queue,
            long,
        }
    }

    pub fn find(&self, object: &Object<'py>) -> Option<NodeId> {
        self.by_address.get(&object.as_ptr().addr()).copied()
    }

    pub fn add_root(&mut self, object: &Object<'py>, root: impl FnOnce(NodeId) -> Root) {
        if let Some(node) = self.add(None, object) {
            self.roots.push(root(node));
        }
    }

    /// Goes on through what the fences held back.
    pub fn cross_fences(&mut self) {
        for (parent, object) in std::mem::take(&mut self.fenced_off) {
            self.add(Some(parent), &object);
        }
    }

    fn add(&mut self, parent: Option<NodeId>, object: &Object<'py>) -> Option<NodeId> {
        let class = self.classes.of(object);
        if class == Class::Leaf {
            return None;
        }
        if let Some(known) = self.find(object) {
            let matters = !self.is_unfenced || class.is_tensor();
            self.links.extend(parent.filter(|_| matters).map(|parent| (parent, known)));
            return Some(known);
        }
        if !self.is_unfenced && self.is_fenced(parent, object, class) {
            // Classes and modules are found again from `sys.modules`.
            let is_private = matches!(class, Class::Frame | Class::Shell);
            self.fenced_off.extend(parent.filter(|_| is_private).map(|parent| (parent, object.clone())));
            return None;
        }
        let id = self.nodes.len();
        self.nodes.push(Node { object: object.clone(), class, parent });
        self.by_address.insert(object.as_ptr().addr(), id);
        if class.is_tensor() {
            self.tensors.push(id);
        }
        let length = object.cast::<PyList>().map(|list| list.len()).or(object.cast::<PyDict>().map(|dict| dict.len()));
        if length.is_ok_and(|length| length >= LONG) { &mut self.long } else { &mut self.queue }.push_back(id);
        Some(id)
    }

    fn is_fenced(&mut self, parent: Option<NodeId>, object: &Object<'py>, class: Class) -> bool {
        let address = object.as_ptr().addr();
        match class {
            Class::Module | Class::Shell => true,
            Class::Dict => self.fences.contains(&address),
            // A traceback lists its own frames; their callers are no part of it.
            Class::Frame => parent.is_some_and(|parent| self.nodes[parent].class == Class::Frame),
            Class::Type if self.fences.contains(&address) => true,
            Class::Type => !self.is_users_class(object) && self.fences.insert(address),
            _ => false,
        }
    }

    pub fn is_users_class(&self, class: &Object<'py>) -> bool {
        let module = type_attribute(class, "__module__").ok().and_then(|module| text(&module));
        module.is_some_and(|module| self.user_modules.contains(&module))
    }

    /// Goes `levels` references further.
    pub fn walk_levels(&mut self, levels: usize, deadline: u64) {
        for _ in 0..levels {
            for _ in 0..self.queue.len() {
                let Some(id) = self.queue.pop_front() else { return };
                self.open(id);
                if id % 256 == 0 && time_worked() > deadline {
                    return;
                }
            }
        }
    }

    /// Returns whether it got to the end in time.
    pub fn walk(&mut self, deadline: u64) -> bool {
        while time_worked() < deadline {
            if self.queue.is_empty() {
                let Some(id) = self.long.pop_front() else { return true };
                self.open(id);
            }
            self.walk_levels(1, deadline);
        }
        self.queue.is_empty() && self.long.is_empty()
    }

    fn open(&mut self, id: NodeId) {
        let object = self.nodes[id].object.clone();
        if self.nodes[id].class == Class::Array {
            self.classes.native_attribute(&object, "base").map(|base| self.add(Some(id), &base));
        }
        for_each_referent(&object, |referent| {
            self.add(Some(id), referent);
        });
    }

    /// What is still to be opened.
    pub fn unopened(&self) -> impl Iterator<Item = NodeId> {
        self.queue.iter().chain(&self.long).copied()
    }

    /// The node itself, then what it was reached from, up to a root.
    pub fn ancestry(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |&id| self.nodes[id].parent)
    }
}
