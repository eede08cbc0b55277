//! The model of a program, which remembers its answers. A notebook has hundreds of cells, which all use the same few names.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use vramlens_protocol::place::{Site, SourceId};

use crate::binding::Binding;
use crate::budget::{Budget, spend};
use crate::scopes::Declared;
use crate::syntax::{Module, Syntax};

pub(crate) struct Memo<K, V>(RefCell<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        spend(1);
        let known = self.0.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let value = compute();
            self.0.borrow_mut().insert(key, value.clone());
            value
        })
    }
}

/// Iterates over a remembered list without copying it.
pub(crate) fn each<T: Copy>(list: Rc<[T]>) -> impl DoubleEndedIterator<Item = T> {
    (0..list.len()).inspect(|_| spend(1)).map(move |index| list[index])
}

/// The occurrences of one variable or attribute, each list in order.
#[derive(Clone, Default)]
pub(crate) struct Occurrences<'a> {
    pub all: Rc<[Syntax<'a>]>,
    pub bindings: Rc<[Binding<'a>]>,
    /// Those in a variable's own function, or for a global outside all functions.
    pub at_home: Rc<[Syntax<'a>]>,
    pub elsewhere: Rc<[Syntax<'a>]>,
}

/// A name, whether that is an attribute's, and the function or class that it belongs to.
pub(crate) type Identity<'a> = (&'a str, bool, Option<Syntax<'a>>);

type InHierarchy<'a> = (Syntax<'a>, Vec<Syntax<'a>>);

#[derive(Default)]
pub(crate) struct Memos<'a> {
    pub mentions: Memo<&'a str, Rc<[Syntax<'a>]>>,
    pub definitions: Memo<&'a str, Rc<[Syntax<'a>]>>,
    /// Each with the lineage of its class, if it is one of `self`'s.
    pub attributes: Memo<&'a str, Rc<[InHierarchy<'a>]>>,
    pub occurrences_of_name: Memo<Identity<'a>, Occurrences<'a>>,
    pub binding: Memo<Syntax<'a>, Option<Binding<'a>>>,
    pub callee: Memo<Syntax<'a>, Option<Syntax<'a>>>,
    pub class_hierarchy: Memo<Syntax<'a>, Rc<[Syntax<'a>]>>,
    pub declared: Memo<(&'a str, Syntax<'a>), Declared>,
    pub home: Memo<Syntax<'a>, Option<Syntax<'a>>>,
    /// By name, and the scope or module that it belongs to.
    pub same: Memo<(&'a str, Syntax<'a>), Rc<[Syntax<'a>]>>,
    /// By the first mention of their variable.
    pub assignments: Memo<Syntax<'a>, Rc<[Syntax<'a>]>>,
    pub callers: Memo<Syntax<'a>, Rc<[Syntax<'a>]>>,
    pub passed: Memo<(Syntax<'a>, Syntax<'a>), Vec<(Syntax<'a>, Syntax<'a>)>>,
    pub arguments_for: Memo<Syntax<'a>, Rc<[Syntax<'a>]>>,
    pub model_run_by: Memo<Syntax<'a>, Option<Syntax<'a>>>,
    pub has_models_methods: Memo<Identity<'a>, bool>,
    /// By whether the value's graph is of no concern.
    pub source: Memo<(Syntax<'a>, bool), Option<Syntax<'a>>>,
    pub reaching: Memo<Syntax<'a>, Rc<[Syntax<'a>]>>,
    pub qualified: Memo<Syntax<'a>, Option<String>>,
    pub takes_gradient: Memo<Syntax<'a>, bool>,
    pub is_imported: Memo<SourceId, bool>,
    pub runs: Memo<Syntax<'a>, Vec<Syntax<'a>>>,
}

pub type Modules = BTreeMap<SourceId, Arc<Module>>;

/// The files and cells of one process, in the order that they last ran.
pub struct Program<'a> {
    pub modules: Vec<&'a Module>,
    order: FxHashMap<SourceId, usize>,
    pub(crate) memos: Memos<'a>,
    budget: Budget,
}

impl<'a> Program<'a> {
    pub fn new(modules: Vec<&'a Module>) -> Self {
        let order = modules.iter().enumerate().map(|(position, module)| (module.id, position)).collect();
        Program { modules, order, memos: Memos::default(), budget: Budget::default() }
    }

    /// The answer to a question about the source, or `None` if that takes too many steps. Ask in this way whatever
    /// does more than look at each node once.
    pub fn bounded<T>(&self, question: impl FnOnce() -> T) -> Option<T> {
        self.budget.ask(question)
    }

    /// Whether every question so far has been answered.
    pub fn has_answered_all(&self) -> bool {
        !self.budget.has_run_out()
    }

    pub fn module(&self, source: SourceId) -> Option<&'a Module> {
        Some(self.modules[*self.order.get(&source)?])
    }

    pub fn statement(&self, site: Site) -> Option<Syntax<'a>> {
        self.module(site.source)?.statement(site.line)
    }

    pub fn statements(&self) -> impl Iterator<Item = Syntax<'a>> {
        self.modules.iter().flat_map(|module| module.root().statements())
    }

    pub fn is_before(&self, first: Syntax, second: Syntax) -> bool {
        let (a, b) = (first.module.id, second.module.id);
        if a == b { first.precedes(second) } else { self.order.get(&a) < self.order.get(&b) }
    }
}
