//! Finds definitions and calls by name, in all files and cells.

use std::rc::Rc;

use crate::program::{Program, each};
use crate::syntax::{Field, NodeKind, Syntax};

/// Methods of built-in types and tensors, which another of that name in the user's code must not be taken for.
const COMMON_METHODS: [&str; 14] =
    ["append", "extend", "add", "get", "update", "mean", "sum", "to", "step", "eval", "train", "format", "log", "pop"];

impl<'a> Program<'a> {
    /// The identifiers spelled `name`, in order.
    pub fn mentions(&self, name: &'a str) -> impl DoubleEndedIterator<Item = Syntax<'a>> {
        each(self.memos.mentions.get(name, || self.modules.iter().flat_map(|module| module.mentions(name)).collect()))
    }

    /// Each `something.name`.
    pub fn attributes(&self, name: &'a str) -> impl DoubleEndedIterator<Item = Syntax<'a>> {
        self.mentions(name).filter(|mention| mention.field_in_parent() == Field::Attribute).filter_map(Syntax::parent)
    }

    /// The calls of any function or method of that name.
    pub fn calls(&self, name: &'a str) -> impl Iterator<Item = Syntax<'a>> {
        self.mentions(name).filter_map(|mention| match mention.field_in_parent() {
            Field::Attribute => mention.parent()?.as_callee(),
            _ => mention.as_callee(),
        })
    }

    /// The functions and classes of that name.
    pub fn definitions(&self, name: &'a str) -> impl DoubleEndedIterator<Item = Syntax<'a>> {
        each(self.memos.definitions.get(name, || {
            let named = self
                .mentions(name)
                .filter(|mention| mention.field_in_parent() == Field::Name)
                .filter_map(Syntax::parent);
            named.filter(|node| node.is_definition()).collect()
        }))
    }

    /// The user's function or class that a call runs.
    pub fn callee(&self, call: Syntax<'a>) -> Option<Syntax<'a>> {
        let name = call.called_name()?;
        self.definitions(name).next()?;
        self.memos.callee.get(call, || self.find_callee(call, name))
    }

    fn find_callee(&self, call: Syntax<'a>, name: &'a str) -> Option<Syntax<'a>> {
        let Some(receiver) = call.receiver() else {
            let plain = || self.definitions(name).filter(|definition| !definition.is_method());
            // A notebook may define it several times.
            return plain().rfind(|definition| self.is_before(*definition, call)).or_else(|| plain().next());
        };
        let mut methods = self.definitions(name).filter(|definition| definition.is_method()).peekable();
        methods.peek()?;
        let class = if receiver.text() == "self" { call.class() } else { self.class_of(receiver) };
        match class {
            Some(class) => self.class_hierarchy(class).find_map(|class| class.method(name)),
            None if COMMON_METHODS.contains(&name) || self.qualified(receiver).is_some() => None,
            None => methods.next().filter(|_| methods.next().is_none()),
        }
    }

    /// The calls of one of the user's functions or classes.
    pub fn callers(&self, definition: Syntax<'a>) -> impl Iterator<Item = Syntax<'a>> + use<'a> {
        let find = || self.calls(definition.name()).filter(|call| self.callee(*call) == Some(definition)).collect();
        each(self.memos.callers.get(definition, find))
    }

    /// Each parameter of `function` that `call` fills, with its argument.
    pub fn passed(&self, call: Syntax<'a>, function: Syntax<'a>) -> Vec<(Syntax<'a>, Syntax<'a>)> {
        self.memos.passed.get((call, function), || Self::find_passed(call, function))
    }

    fn find_passed(call: Syntax<'a>, function: Syntax<'a>) -> Vec<(Syntax<'a>, Syntax<'a>)> {
        let mut parameters = function.parameters();
        parameters.retain(|parameter| !matches!(parameter.text(), "self" | "cls"));
        let is_plain = |parameter: &Syntax| parameter.parent().is_some_and(|around| !around.kind().is_splat_pattern());
        let pair = |(position, argument): (usize, Syntax<'a>)| match argument.kind() {
            NodeKind::KeywordArgument => {
                Some((*parameters.iter().find(|one| one.text() == argument.name())?, argument.value()?))
            }
            NodeKind::ListSplat | NodeKind::DictionarySplat => None,
            _ => Some((parameters.get(position).copied().filter(is_plain)?, argument)),
        };
        call.arguments().into_iter().enumerate().filter_map(pair).collect()
    }

    /// A class and those of its ancestors that are the user's.
    pub fn class_hierarchy(&self, class: Syntax<'a>) -> impl Iterator<Item = Syntax<'a>> + use<'a> {
        each(self.memos.class_hierarchy.get(class, || self.find_lineage(class)))
    }

    fn find_lineage(&self, class: Syntax<'a>) -> Rc<[Syntax<'a>]> {
        let (mut found, mut next) = (vec![class], 0);
        while let Some(class) = found.get(next) {
            let bases = class.field(Field::Superclasses).map(Syntax::children).unwrap_or_default();
            let defined = bases.into_iter().filter_map(|base| self.definitions(base.text()).next());
            found.extend(defined.filter(|base| !found.contains(base)).collect::<Vec<_>>());
            next += 1;
        }
        found.into()
    }

    /// What a class and its ancestors derive from, as written.
    pub fn bases(&self, class: Syntax<'a>) -> impl Iterator<Item = Syntax<'a>> + use<'a> {
        self.class_hierarchy(class).filter_map(|class| class.field(Field::Superclasses)).flat_map(Syntax::children)
    }

    /// The user's class that an expression is an instance of.
    pub fn class_of(&self, object: Syntax<'a>) -> Option<Syntax<'a>> {
        let made = self.construction(object).filter(|call| call.receiver().is_none())?;
        self.callee(made).filter(|class| class.kind() == NodeKind::ClassDefinition)
    }

    /// Whether a call is of something that the package `root` provides.
    pub fn is_call_into(&self, call: Syntax<'a>, root: &str) -> bool {
        let name = call.called().and_then(|function| self.qualified(function));
        name.is_some_and(|name| name.split('.').next() == Some(root))
    }
}
