//! A parsed file or cell, and a node of it that knows its text.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use tree_sitter::{Node, Parser, Point, Tree};
use vramlens_protocol::probe::{Origin, Site, Source, SourceId};

use super::magics;

pub struct Module {
    pub id: SourceId,
    pub origin: Origin,
    pub text: Arc<str>,
    /// When it was read or last run.
    pub since: u64,
    tree: Tree,
    /// Each statement's last line by its first; a compound statement's header only.
    last_lines: BTreeMap<u32, u32>,
}

impl Module {
    pub fn parse(source: Source) -> Module {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_python::LANGUAGE.into()).expect("the grammar is built with the parser");
        let masked = matches!(source.origin, Origin::Cell(_)).then(|| magics::mask(&source.text));
        let tree = parser.parse(masked.as_deref().unwrap_or(&source.text), None).expect("parsing is never cancelled");
        let Source { id, origin, text, since } = source;
        let mut module = Module { id, origin, text, since, tree, last_lines: BTreeMap::new() };
        let last_line = |statement: Syntax| statement.own_parts().map(|part| part.end().0).max();
        module.last_lines = (module.root().statements().into_iter())
            .map(|statement| (statement.line(), last_line(statement).unwrap_or(statement.line())))
            .collect();
        module
    }

    pub fn root(&self) -> Syntax<'_> {
        Syntax { node: self.tree.root_node(), module: self }
    }

    pub fn statement(&self, line: u32) -> Option<Syntax<'_>> {
        let spans_line = |node: Syntax| (node.line()..=node.node.end_position().row as u32 + 1).contains(&line);
        let around = self.root().walk(|child| spans_line(child) && (child.is_statement() || child.holds_statements()));
        around.into_iter().find(|node| node.is_statement() && node.line() == line)
    }

    /// The lines of the statement that starts on `line`.
    pub fn extent(&self, line: u32) -> RangeInclusive<u32> {
        line..=self.last_lines.get(&line).copied().unwrap_or(line)
    }
}

#[derive(Clone, Copy)]
pub struct Syntax<'a> {
    node: Node<'a>,
    pub module: &'a Module,
}

impl PartialEq for Syntax<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.node == other.node
    }
}

impl<'a> Syntax<'a> {
    fn with(self, node: Node<'a>) -> Self {
        Syntax { node, ..self }
    }

    pub fn kind(self) -> &'a str {
        self.node.kind()
    }

    pub fn text(self) -> &'a str {
        self.module.text.get(self.node.byte_range()).unwrap_or_default()
    }

    pub fn line(self) -> u32 {
        self.node.start_position().row as u32 + 1
    }

    pub fn site(self) -> Site {
        Site { source: self.module.id, line: self.line() }
    }

    /// Line from 1, and column in characters from 0.
    pub fn start(self) -> (u32, u32) {
        self.position(self.node.start_position(), self.node.start_byte())
    }

    pub fn end(self) -> (u32, u32) {
        self.position(self.node.end_position(), self.node.end_byte())
    }

    fn position(self, point: Point, byte: usize) -> (u32, u32) {
        let before = self.module.text.get(byte - point.column..byte).unwrap_or_default();
        (point.row as u32 + 1, before.chars().count() as u32)
    }

    pub fn field(self, name: &str) -> Option<Self> {
        self.node.child_by_field_name(name).map(|node| self.with(node))
    }

    pub fn children(self) -> Vec<Self> {
        let children: Vec<_> = self.node.named_children(&mut self.node.walk()).collect();
        children.into_iter().filter(|node| !node.is_extra() || node.is_error()).map(|node| self.with(node)).collect()
    }

    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(self.node.parent(), Node::parent).map(move |node| self.with(node))
    }

    pub fn contains(self, other: Self) -> bool {
        let (outer, inner) = (self.node.byte_range(), other.node.byte_range());
        self.module.id == other.module.id && outer.start <= inner.start && inner.end <= outer.end
    }

    /// The nodes beneath and including this one, in order, through those that `enter` allows.
    pub fn walk(self, enter: impl Fn(Self) -> bool) -> Vec<Self> {
        let (mut found, mut pending) = (Vec::new(), vec![self]);
        while let Some(next) = pending.pop() {
            found.push(next);
            pending.extend(next.children().into_iter().rev().filter(|child| enter(*child)));
        }
        found
    }

    fn holds_statements(self) -> bool {
        matches!(self.kind(), "module" | "block" | "decorated_definition" | "ERROR")
    }

    fn is_statement(self) -> bool {
        self.kind().ends_with("_statement")
            || matches!(self.kind(), "function_definition" | "class_definition" | "decorator")
            || matches!(self.kind(), "elif_clause" | "else_clause" | "except_clause" | "finally_clause" | "case_clause")
    }

    /// Every statement and clause beneath and including this node, in order.
    pub fn statements(self) -> Vec<Self> {
        let mut found = self.walk(|child| child.is_statement() || child.holds_statements());
        found.retain(|node| node.is_statement());
        found
    }

    /// The statements of a function or module, without those of the functions in it.
    pub fn own_statements(self) -> Vec<Self> {
        let mut found = self
            .walk(|child| child.kind() != "function_definition" && (child.is_statement() || child.holds_statements()));
        found.retain(|node| node.is_statement() && *node != self);
        found
    }

    /// A statement's children, less its bodies and clauses.
    pub fn own_parts(self) -> impl Iterator<Item = Self> {
        self.children().into_iter().filter(|child| !child.is_statement() && !child.holds_statements())
    }

    /// Every node of a simple statement, or of a compound statement's header.
    pub fn own_nodes(self) -> impl Iterator<Item = Self> {
        self.own_parts().flat_map(|part| part.walk(|_| true))
    }

    /// The function or module that this node is in.
    pub fn scope(self) -> Self {
        self.ancestors().find(|node| node.is_function()).unwrap_or(self.module.root())
    }

    pub fn is_function(self) -> bool {
        self.kind() == "function_definition"
    }

    /// The outermost loop of the same function that repeats this statement.
    pub fn outermost_loop(self) -> Option<Self> {
        let around = std::iter::once(self).chain(self.ancestors()).take_while(|node| !node.is_function());
        around.filter(|node| matches!(node.kind(), "for_statement" | "while_statement")).last()
    }

    /// For a call, the last name of what is called: `append` in `a.b.append(c)`.
    pub fn called_name(self) -> Option<&'a str> {
        let function = self.field("function").filter(|_| self.kind() == "call")?;
        Some(function.field("attribute").unwrap_or(function).text())
    }

    /// For a method call, the object that it is called on.
    pub fn receiver(self) -> Option<Self> {
        self.field("function")?.field("object")
    }

    pub fn arguments(self) -> Vec<Self> {
        match self.field("arguments") {
            Some(list) if list.kind() == "argument_list" => list.children(),
            generator => generator.into_iter().collect(),
        }
    }

    /// Whether this statement could take or release device memory. When in doubt, it could.
    pub fn may_touch_memory(self) -> bool {
        const HARMLESS_CALLS: [&str; 8] =
            ["sleep", "print", "range", "len", "time", "perf_counter", "c_void_p", "c_size_t"];
        let is_constant = |node: Self| !node.walk(|_| true).iter().any(|part| part.kind() == "identifier");
        let may_touch = |node: Self| match node.kind() {
            "call" => !node.called_name().is_some_and(|name| HARMLESS_CALLS.contains(&name)),
            "binary_operator" | "unary_operator" | "comparison_operator" | "subscript" => !is_constant(node),
            "augmented_assignment" | "await" | "yield" | "dotted_name" => true,
            "assignment" => node.field("right").is_some_and(|value| matches!(value.kind(), "none" | "identifier")),
            _ => false,
        };
        let iterates_an_object =
            self.kind() == "for_statement" && self.field("right").is_some_and(|items| items.kind() != "call");
        self.kind() == "delete_statement" || iterates_an_object || self.own_nodes().any(may_touch)
    }
}
