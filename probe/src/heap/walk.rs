//! The part of the heap that a heap snapshot has walked: breadth first from its roots, so that paths are short.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::rc::Rc;

use pyo3::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use vramlens_protocol::heap::RetainerPath;

use super::classes::{Class, Classes};
use super::cost;
use super::time_budget::time_worked;
use crate::cpython::frames::RawFrame;
use crate::cpython::gil::InCopy;
use crate::cpython::members::{text, type_attribute, whole_numbers};
use crate::cpython::objects::{Object, all_referents};
use crate::tracking::state;

pub type NodeId = usize;

/// The clock is a system call.
const VISITS_BETWEEN_LOOKS: u32 = 1024;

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

/// How far the walk goes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Extent {
    #[default]
    Variables,
    /// Libraries' modules too, but not their functions and classes, which are most of the heap and seldom hold tensors.
    LibraryData,
    All,
}

pub struct Root {
    pub node: NodeId,
    pub retainer: RetainerPath,
    pub tier: Tier,
    /// The whole numbers among the variables of its frame.
    pub numbers: Rc<[(String, u64)]>,
}

pub struct Heap<'py> {
    pub classes: Classes<'py>,
    pub nodes: Vec<Node<'py>>,
    pub roots: Vec<Root>,
    pub tensors: Vec<NodeId>,
    /// A few of the tensors in each long container, opened or not.
    pub sampled_tensors: Vec<Object<'py>>,
    /// References to what had been reached already.
    pub references: Vec<(NodeId, NodeId)>,
    /// The namespaces of modules: each leads to everything.
    pub boundaries: FxHashSet<usize>,
    pub user_modules: FxHashSet<String>,
    /// Their variables are roots, and need no other name.
    pub user_namespaces: FxHashSet<usize>,
    pub extent: Extent,
    /// Reached, and not to be opened at this extent.
    deferred: Vec<NodeId>,
    beyond_boundaries: Vec<(NodeId, Object<'py>)>,
    by_address: FxHashMap<usize, NodeId>,
    queue: VecDeque<NodeId>,
    /// Bound methods wait, so that an object is reached through its owners if it has any.
    methods: Vec<NodeId>,
    /// Each with what it is likely to cost.
    long: BinaryHeap<Reverse<(u64, NodeId)>>,
    visits: u32,
    /// Whether the walk has gone on from the user's own variables.
    is_in_libraries: bool,
}

impl<'py> Heap<'py> {
    pub fn new(copy: InCopy<'py>) -> Self {
        let (nodes, roots, tensors, references, boundaries, user_modules, beyond_boundaries, by_address, queue, long) =
            Default::default();
        let (classes, (extent, deferred, methods, user_namespaces, sampled_tensors, visits, is_in_libraries)) =
            (Classes::new(copy), Default::default());
        Self {
            classes,
            nodes,
            roots,
            tensors,
            references,
            boundaries,
            user_modules,
            user_namespaces,
            extent,
            deferred,
            beyond_boundaries,
            by_address,
            queue,
            methods,
            long,
            sampled_tensors,
            visits,
            is_in_libraries,
        }
    }

    pub fn find(&self, object: &Object<'py>) -> Option<NodeId> {
        self.by_address.get(&object.as_ptr().addr()).copied()
    }

    pub fn add_root(&mut self, object: &Object<'py>, root: impl FnOnce(NodeId) -> Root) {
        if let Some(node) = self.add(None, object) {
            let root = root(node);
            self.is_in_libraries |= root.tier != Tier::User;
            self.roots.push(root);
        }
    }

    /// A task that waits is on no thread's stack, but its variables are the user's as much as a running function's.
    fn add_variables_of_task(&mut self, coroutine: &Object<'py>) -> Option<()> {
        self.classes.native_attribute(coroutine, "cr_await").filter(|awaited| !awaited.is_none())?;
        let code = RawFrame::of_code(&self.classes.native_attribute(coroutine, "cr_code")?);
        let layout = state::with(|probe| probe.layout.filter(|_| probe.user_code(&code).is_some()))??;
        let frame = self.classes.native_attribute(coroutine, "cr_frame")?;
        let variables = layout.locals(coroutine.py(), &layout.frame_of(&frame)?).ok()?;
        let numbers: Rc<[_]> = whole_numbers(variables.iter()).collect();
        for (name, value) in variables {
            let retainer = RetainerPath { path: vec![name], ..RetainerPath::default() };
            self.add_root(&value, |node| Root { node, retainer, tier: Tier::User, numbers: numbers.clone() });
        }
        Some(())
    }

    pub fn widen(&mut self, extent: Extent) {
        self.extent = extent;
        self.queue.extend(self.deferred.drain(..));
    }

    /// Goes on through what the boundaries held back.
    pub fn cross_boundaries(&mut self) {
        for (parent, object) in std::mem::take(&mut self.beyond_boundaries) {
            self.add(Some(parent), &object);
        }
    }

    fn add(&mut self, parent: Option<NodeId>, object: &Object<'py>) -> Option<NodeId> {
        let class = self.classes.of(object);
        if class == Class::Leaf || class == Class::Dict && self.user_namespaces.contains(&object.as_ptr().addr()) {
            return None;
        }
        if let Some(known) = self.find(object) {
            let is_tracked = self.extent == Extent::Variables || class.is_tensor();
            let is_new = |&parent: &NodeId| is_tracked && self.nodes[known].parent != Some(parent);
            self.references.extend(parent.filter(is_new).map(|parent| (parent, known)));
            return Some(known);
        }
        if self.extent == Extent::Variables && self.is_boundary(parent, object, class) {
            // Classes and modules are found again from `sys.modules`.
            let is_private = matches!(class, Class::Frame | Class::Shell);
            self.beyond_boundaries.extend(parent.filter(|_| is_private).map(|parent| (parent, object.clone())));
            return None;
        }
        let id = self.nodes.len();
        self.nodes.push(Node { object: object.clone(), class, parent });
        self.by_address.insert(object.as_ptr().addr(), id);
        if class.is_tensor() {
            self.tensors.push(id);
        }
        match class
            .is_container()
            .then(|| cost::of_long(&mut self.classes, object, &mut self.sampled_tensors))
            .flatten()
        {
            Some(cost) => self.long.push(Reverse((cost, id))),
            None if self.extent == Extent::LibraryData && matches!(class, Class::Function | Class::Type) => {
                self.deferred.push(id);
            }
            None if class == Class::Bound && parent.is_some() => self.methods.push(id),
            None => self.queue.push_back(id),
        }
        Some(id)
    }

    fn is_boundary(&mut self, parent: Option<NodeId>, object: &Object<'py>, class: Class) -> bool {
        let address = object.as_ptr().addr();
        match class {
            Class::Module | Class::Shell => true,
            Class::Dict => self.boundaries.contains(&address),
            // A traceback lists its own frames; their callers are no part of it.
            Class::Frame => parent.is_some_and(|parent| self.nodes[parent].class == Class::Frame),
            Class::Type if self.boundaries.contains(&address) => true,
            Class::Type => !self.is_users_class(object) && self.boundaries.insert(address),
            _ => false,
        }
    }

    pub fn is_users_class(&self, class: &Object<'py>) -> bool {
        let module = type_attribute(class, "__module__").ok().and_then(|module| text(&module));
        module.is_some_and(|module| self.user_modules.contains(&module))
    }

    /// Goes `levels` references further. Returns whether it did so in time.
    pub fn walk_levels(&mut self, levels: usize, deadline: u64) -> bool {
        (0..levels).all(|_| (0..self.queue.len()).all(|_| self.open_next(deadline)))
    }

    /// Returns whether it got to the end in time. A long container that would not fit is left unopened.
    pub fn walk(&mut self, deadline: u64) -> bool {
        loop {
            if self.queue.is_empty() {
                self.queue.extend(self.methods.drain(..));
            }
            if self.queue.is_empty() {
                let Some(&Reverse((cost, id))) = self.long.peek() else { return true };
                if !self.has_time_for(cost, deadline) {
                    return false;
                }
                self.long.pop();
                self.queue.push_back(id);
            }
            if !self.open_next(deadline) {
                return false;
            }
        }
    }

    /// Runs `work` without the long containers that wait now.
    pub fn without_long<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let mut waiting = std::mem::take(&mut self.long);
        let outcome = work(self);
        self.long.append(&mut waiting);
        outcome
    }

    /// The tensors found so far have their part of the time set aside.
    pub fn has_time_for(&self, microseconds: u64, deadline: u64) -> bool {
        time_worked() + microseconds + self.tensors.len() as u64 * cost::TENSOR / 1000 < deadline
    }

    fn open_next(&mut self, deadline: u64) -> bool {
        let Some(&id) = self.queue.front() else { return true };
        let object = self.nodes[id].object.clone();
        if self.nodes[id].class == Class::Array {
            self.classes.native_attribute(&object, "base").map(|base| self.add(Some(id), &base));
        }
        if self.is_in_libraries && self.nodes[id].class == Class::Generator {
            self.add_variables_of_task(&object);
        }
        let is_done = all_referents(&object, |referent| {
            self.add(Some(id), referent);
            self.visits += 1;
            !self.visits.is_multiple_of(VISITS_BETWEEN_LOOKS) || self.has_time_for(0, deadline)
        });
        if is_done {
            self.queue.pop_front();
        }
        is_done
    }

    /// All but those that only C code holds.
    pub fn named_tensors(&self) -> Vec<NodeId> {
        let unnamed = self.roots.iter().filter(|root| root.retainer.path.is_empty()).map(|root| root.node);
        let unnamed: FxHashSet<_> = unnamed.collect();
        self.tensors.iter().copied().filter(|tensor| !unnamed.contains(tensor)).collect()
    }

    /// Whether nothing is left to open but long containers.
    pub fn lacks_only_long(&self) -> bool {
        self.queue.is_empty() && self.methods.is_empty()
    }

    /// The nodes that have something beneath them still to be opened.
    pub fn unfinished(&self) -> FxHashSet<NodeId> {
        let mut unfinished = FxHashSet::default();
        for id in self.queue.iter().chain(&self.methods).copied().chain(self.long.iter().map(|&Reverse((_, id))| id)) {
            self.ancestry(id).take_while(|&above| unfinished.insert(above)).for_each(drop);
        }
        unfinished
    }

    /// The node itself, then what it was reached from, up to a root.
    pub fn ancestry(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |&id| self.nodes[id].parent)
    }
}
