//! Joins the places that give a variable or attribute its value to those that read it.

use crate::binding::Binding;
use crate::program::{Identity, Occurrences, Program, each};
use crate::syntax::{NodeKind, Syntax};
use crate::values::RETURN_SELF;

fn class_of_self(attribute: Syntax<'_>) -> Option<Syntax<'_>> {
    attribute.object().filter(|object| object.text() == "self")?.class()
}

impl<'a> Program<'a> {
    /// Equal for the variables or attributes that have the same occurrences.
    pub(crate) fn identity(&self, name: Syntax<'a>) -> Option<Identity<'a>> {
        match name.kind() {
            NodeKind::Attribute => Some((name.name(), true, class_of_self(name))),
            NodeKind::Identifier => Some((name.name(), false, self.owner(name))),
            _ => None,
        }
    }

    fn occurrences_of_name(&self, name: Syntax<'a>) -> Occurrences<'a> {
        let Some(identity @ (_, is_attribute, home)) = self.identity(name) else { return Occurrences::default() };
        self.memos.occurrences_of_name.get(identity, || {
            let all = if is_attribute { self.same_attribute(name, home) } else { self.same_variable(name, home) };
            let (at_home, elsewhere): (Vec<_>, Vec<_>) =
                all.iter().partition(|it| Some(it.scope()).filter(|scope| scope.is_function()) == home);
            let bindings = all.iter().copied().filter_map(Binding::of).collect();
            Occurrences { all: all.into(), bindings, at_home: at_home.into(), elsewhere: elsewhere.into() }
        })
    }

    /// Objects go by many names, so only the `self` of an unrelated class is known to be another.
    fn same_attribute(&self, attribute: Syntax<'a>, class: Option<Syntax<'a>>) -> Vec<Syntax<'a>> {
        let all = self.memos.attributes.get(attribute.name(), || {
            let class_hierarchy =
                |it| class_of_self(it).into_iter().flat_map(|class| self.class_hierarchy(class)).collect();
            self.attributes(attribute.name()).map(|it| (it, class_hierarchy(it))).collect()
        });
        let own: Vec<_> = class.into_iter().flat_map(|class| self.class_hierarchy(class)).collect();
        let may_be_same =
            |other: &[Syntax<'a>]| class.zip(other.first()).is_none_or(|(a, b)| own.contains(b) || other.contains(&a));
        all.iter().filter(|(_, class_hierarchy)| may_be_same(class_hierarchy)).map(|(it, _)| *it).collect()
    }

    fn same_variable(&self, variable: Syntax<'a>, function: Option<Syntax<'a>>) -> Vec<Syntax<'a>> {
        let is_same = |other: &Syntax<'a>| other.is_variable() && self.owner(*other) == function;
        match function {
            Some(function) => function.mentions(variable.text()).filter(is_same).collect(),
            None => self.mentions(variable.text()).filter(is_same).collect(),
        }
    }

    /// Every occurrence of the same variable or attribute, in order.
    pub fn occurrences(&self, name: Syntax<'a>) -> impl DoubleEndedIterator<Item = Syntax<'a>> + use<'a> {
        each(self.occurrences_of_name(name).all)
    }

    pub fn bindings(&self, name: Syntax<'a>) -> impl DoubleEndedIterator<Item = Binding<'a>> + use<'a> {
        each(self.occurrences_of_name(name).bindings)
    }

    /// The binding that most likely gave a variable or attribute the value that is read here.
    pub fn binding(&self, read: Syntax<'a>) -> Option<Binding<'a>> {
        self.memos.binding.get(read, || {
            let all = self.occurrences_of_name(read).bindings;
            let (earlier, later) = all.split_at(all.partition_point(|binding| self.is_before(binding.target, read)));
            let reaches = |binding: &&Binding| match binding.confinement() {
                Some(around) => around.contains(read) && !binding.by.contains(read),
                None => binding.target.scope() == read.scope() && binding.effect().precedes(read),
            };
            let is_near = |binding: &&Binding| binding.target.module.id == read.module.id;
            // A comprehension's variables are bound after their use.
            let ahead = later.iter().take_while(|it| it.confinement().is_some());
            let near =
                ahead.chain(earlier.iter().rev()).take_while(is_near).filter(|it| it.target.text() == read.text());
            let is_outside = |binding: &&Binding| {
                let is_set = binding.value().is_none_or(|value| value.kind() != NodeKind::None);
                binding.target.scope() != read.scope() && binding.confinement().is_none() && is_set
            };
            let outside =
                || earlier.iter().rev().filter(|_| read.kind() != NodeKind::Attribute).chain(&*all).find(is_outside);
            { near }.find(reaches).or_else(outside).copied()
        })
    }

    /// What an expression stands for, through variables that merely name it.
    pub fn resolved(&self, expression: Syntax<'a>) -> Syntax<'a> {
        let step = |node: &Syntax<'a>| match node.kind() {
            NodeKind::Identifier | NodeKind::Attribute => self.binding(*node)?.value(),
            NodeKind::ParenthesizedExpression => node.children().pop(),
            _ => None,
        };
        std::iter::successors(Some(expression), step).take(8).last().unwrap_or(expression)
    }

    /// The call that made an object.
    pub fn construction(&self, object: Syntax<'a>) -> Option<Syntax<'a>> {
        Some(self.unmoved(object)).filter(|made| made.kind() == NodeKind::Call)
    }

    /// What an expression stands for, through `.to(device)` and the like too.
    pub fn unmoved(&self, object: Syntax<'a>) -> Syntax<'a> {
        let inner = |node: &Syntax<'a>| {
            let receiver =
                node.receiver().filter(|_| node.called_name().is_some_and(|name| RETURN_SELF.contains(&name)));
            Some(self.resolved(receiver?))
        };
        std::iter::successors(Some(self.resolved(object)), inner).take(8).last().unwrap_or(object)
    }

    /// The places that may read what a variable or attribute holds once `after` has run.
    pub fn reads(&self, name: Syntax<'a>, after: Syntax<'a>) -> Vec<Syntax<'a>> {
        let is_read = |node: &Syntax| Binding::of(*node).is_none_or(|it| it.by.kind() == NodeKind::AugmentedAssignment);
        if let Some(around) = Binding::of(name).and_then(Binding::confinement) {
            return around.mentions(name.text()).filter(|it| it.is_variable()).filter(is_read).collect();
        }
        let Occurrences { all, at_home: here, elsewhere, .. } = self.occurrences_of_name(name);
        let scope = after.scope();
        if name.kind() == NodeKind::Attribute || scope.is_function() && self.owner(name) != Some(scope) {
            return each(all).filter(is_read).collect();
        }
        let (earlier, later) = here.split_at(here.partition_point(|other| !self.is_before(after, *other)));
        let mut found: Vec<_> = each(elsewhere).filter(is_read).collect();
        let replaced = read_until_replaced(later, after, &mut found);
        for around in after.ancestors().take_while(|node| !node.is_function()).filter(|node| node.is_loop()) {
            if replaced.is_some_and(|replaced| around.contains(replaced)) {
                break;
            }
            let start = earlier.partition_point(|other| !around.contains(*other));
            read_until_replaced(&earlier[start..], after, &mut found);
        }
        found
    }
}

/// Adds the reads among `occurrences` to `found`, up to a binding that is sure to run, which it returns.
fn read_until_replaced<'a>(
    occurrences: &[Syntax<'a>],
    from: Syntax,
    found: &mut Vec<Syntax<'a>>,
) -> Option<Syntax<'a>> {
    let is_branch = |node: &Syntax| {
        matches!(node.kind(), NodeKind::IfStatement | NodeKind::TryStatement | NodeKind::MatchStatement)
    };
    let mut replaced: Option<Binding> = None;
    for &occurrence in occurrences {
        if replaced.is_some_and(|it| it.by.module.id != occurrence.module.id || it.effect().precedes(occurrence)) {
            break;
        }
        match Binding::of(occurrence).filter(|binding| binding.by.kind() != NodeKind::AugmentedAssignment) {
            None => found.push(occurrence),
            Some(binding) if binding.confinement().is_some() => {}
            Some(binding) => {
                let mut apart =
                    occurrence.ancestors().take_while(|node| node.kind() != NodeKind::Block || !node.contains(from));
                replaced = replaced.or(Some(binding).filter(|_| !apart.any(|node| is_branch(&node))));
            }
        }
    }
    replaced.map(|binding| binding.target)
}
