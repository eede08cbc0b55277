//! A node of a file or cell that knows its text.

use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;

use vramlens_protocol::place::Site;

use super::kind::{Field, NodeKind};
use super::module::Module;
use super::tree::Node;
use crate::budget::spend;

/// A search of this much text takes about as long as one step.
const BYTES_PER_STEP: usize = 64;

#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    pub(super) index: u32,
    pub module: &'a Module,
}

impl PartialEq for Syntax<'_> {
    fn eq(&self, other: &Self) -> bool {
        spend(1);
        self.index == other.index && std::ptr::eq(self.module, other.module)
    }
}

impl Eq for Syntax<'_> {}

impl Hash for Syntax<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        spend(1);
        (self.module.id, self.index).hash(state);
    }
}

impl Module {
    pub fn root(&self) -> Syntax<'_> {
        Syntax { index: 0, module: self }
    }

    pub fn statement(&self, line: u32) -> Option<Syntax<'_>> {
        let first = self.tree.nodes.partition_point(|node| node.first_line < line) as u32;
        let nodes = (first..self.tree.nodes.len() as u32).map(|index| Syntax { index, module: self });
        nodes.take_while(|node| node.line() == line).find(|node| node.is_statement())
    }

    /// The lines of the statement that starts on `line`; a compound statement's header only.
    pub fn extent(&self, line: u32) -> RangeInclusive<u32> {
        let last = self.statement(line).and_then(|statement| statement.own_parts().map(Syntax::last_line).max());
        line..=last.unwrap_or(line)
    }

    /// The identifiers spelled `name`, in order.
    pub fn mentions<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = Syntax<'a>> + use<'a> {
        self.root().mentions(name)
    }
}

impl<'a> Syntax<'a> {
    fn at(self, index: u32) -> Self {
        spend(1);
        Syntax { index, ..self }
    }

    fn node(self) -> &'a Node {
        &self.module.tree.nodes[self.index as usize]
    }

    pub fn kind(self) -> NodeKind {
        self.node().kind
    }

    pub fn field_in_parent(self) -> Field {
        self.node().field
    }

    /// As Python reads it, which for an identifier is in normal form.
    pub fn text(self) -> &'a str {
        self.module.tree.normal_form(self.index).unwrap_or_else(|| self.spelling())
    }

    /// As it is written.
    pub fn spelling(self) -> &'a str {
        let bytes = self.node().start as usize..self.node().end as usize;
        spend(1 + bytes.len() / BYTES_PER_STEP);
        self.module.text.get(bytes).unwrap_or_default()
    }

    pub fn line(self) -> u32 {
        self.node().first_line
    }

    pub fn last_line(self) -> u32 {
        self.node().last_line
    }

    pub fn site(self) -> Site {
        Site { source: self.module.id, line: self.line() }
    }

    /// Line from 1, and column in characters from 0.
    pub fn start(self) -> (u32, u32) {
        (self.line(), self.column(self.node().start))
    }

    pub fn end(self) -> (u32, u32) {
        (self.last_line(), self.column(self.node().end))
    }

    fn column(self, byte: u32) -> u32 {
        let before = self.module.text.get(..byte as usize).unwrap_or_default();
        let column = before.chars().rev().take_while(|c| *c != '\n').count();
        spend(column);
        column as u32
    }

    /// Whether anything in it does not parse.
    pub fn has_error(self) -> bool {
        self.node().has_error
    }

    fn all_children(self) -> impl Iterator<Item = Self> {
        let child = move |index| (index < self.node().after).then(|| self.at(index));
        std::iter::successors(child(self.index + 1), move |previous| child(previous.node().after))
    }

    pub fn field(self, field: Field) -> Option<Self> {
        self.all_children().find(|child| child.field_in_parent() == field)
    }

    /// An assignment's or loop's target, or a first operand.
    pub fn left(self) -> Option<Self> {
        self.field(Field::Left)
    }

    /// An assignment's value, a loop's items, or a second operand.
    pub fn right(self) -> Option<Self> {
        self.field(Field::Right)
    }

    /// `f` in `f(x)`.
    pub fn called(self) -> Option<Self> {
        self.field(Field::Function)
    }

    /// `a` in `a.b`.
    pub fn object(self) -> Option<Self> {
        self.field(Field::Object)
    }

    /// `a` in `a[i]`, `key: a` or `name=a`.
    pub fn value(self) -> Option<Self> {
        self.field(Field::Value)
    }

    /// `i` in `a[i]`.
    pub fn index(self) -> Option<Self> {
        self.field(Field::Subscript)
    }

    /// Of a loop, function, class, lambda or comprehension.
    pub fn body(self) -> Option<Self> {
        self.field(Field::Body)
    }

    /// Of an `if`, `elif` or `while`.
    pub fn condition(self) -> Option<Self> {
        self.field(Field::Condition)
    }

    /// The function or class beneath decorators.
    pub fn definition(self) -> Option<Self> {
        self.field(Field::Definition)
    }

    pub fn children(self) -> Vec<Self> {
        self.all_children().filter(|child| child.node().is_named).collect()
    }

    pub fn parent(self) -> Option<Self> {
        (self.index > 0).then(|| self.at(self.node().parent))
    }

    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.parent(), |node| node.parent())
    }

    pub fn contains(self, other: Self) -> bool {
        let (outer, inner) = (self.node(), other.node());
        self.module.id == other.module.id && outer.start <= inner.start && inner.end <= outer.end
    }

    /// Whether this node ends before `other`, of the same module, starts.
    pub fn precedes(self, other: Self) -> bool {
        self.node().after <= other.index
    }

    /// The identifiers in it that are spelled `name`, in order.
    pub fn mentions(self, name: &str) -> impl DoubleEndedIterator<Item = Self> + use<'a> {
        let all = self.module.tree.mentions(name);
        let [start, end] = [self.index, self.node().after].map(|bound| all.partition_point(|&index| index < bound));
        all[start..end].iter().map(move |&index| self.at(index))
    }

    /// The nodes beneath and including this one, in order.
    pub fn descendants(self) -> impl DoubleEndedIterator<Item = Self> {
        (self.index..self.node().after).map(move |index| self.at(index)).filter(|node| node.node().is_named)
    }

    /// The nodes beneath and including this one, in order, through those that `enter` allows.
    pub fn walk(self, enter: impl Fn(Self) -> bool) -> Vec<Self> {
        let (mut found, mut next) = (vec![self], self.index + 1);
        while next < self.node().after {
            let node = self.at(next);
            let enters = node.node().is_named && enter(node);
            found.extend(enters.then_some(node));
            next = if enters { next + 1 } else { node.node().after };
        }
        found
    }

    fn holds_statements(self) -> bool {
        matches!(self.kind(), NodeKind::Module | NodeKind::Block | NodeKind::DecoratedDefinition | NodeKind::Error)
    }

    pub fn is_statement(self) -> bool {
        self.kind().is_statement()
    }

    /// Every statement and clause beneath and including this node, in order.
    pub fn statements(self) -> Vec<Self> {
        let mut found = self.walk(|child| child.is_statement() || child.holds_statements());
        found.retain(|node| node.is_statement());
        found
    }

    /// The statements of a function or module, without those of the functions in it.
    pub fn own_statements(self) -> Vec<Self> {
        let mut found = self.walk(|child| {
            child.kind() != NodeKind::FunctionDefinition && (child.is_statement() || child.holds_statements())
        });
        found.retain(|node| node.is_statement() && *node != self);
        found
    }

    /// A statement's children, less its bodies and clauses.
    pub fn own_parts(self) -> impl Iterator<Item = Self> {
        self.all_children().filter(|child| child.node().is_named && !child.is_statement() && !child.holds_statements())
    }

    /// Every node of a simple statement, or of a compound statement's header.
    pub fn own_nodes(self) -> impl Iterator<Item = Self> {
        self.own_parts().flat_map(Syntax::descendants)
    }

    /// The function or module that this node is in.
    pub fn scope(self) -> Self {
        self.at(self.node().scope)
    }

    pub fn is_function(self) -> bool {
        self.kind() == NodeKind::FunctionDefinition
    }

    /// The outermost loop of the same function that repeats this statement.
    pub fn outermost_loop(self) -> Option<Self> {
        let around = std::iter::once(self).chain(self.ancestors()).take_while(|node| !node.is_function());
        around.filter(|node| matches!(node.kind(), NodeKind::ForStatement | NodeKind::WhileStatement)).last()
    }

    /// For a call, the last name of what is called: `append` in `a.b.append(c)`.
    pub fn called_name(self) -> Option<&'a str> {
        let function = self.called().filter(|_| self.kind() == NodeKind::Call)?;
        Some(function.field(Field::Attribute).unwrap_or(function).text())
    }

    /// For a method call, the object that it is called on.
    pub fn receiver(self) -> Option<Self> {
        self.called()?.object()
    }

    pub fn arguments(self) -> Vec<Self> {
        match self.field(Field::Arguments) {
            Some(list) if list.kind() == NodeKind::ArgumentList => list.children(),
            generator => generator.into_iter().collect(),
        }
    }
}
