//! Python's constructs, picked out of a node.

use super::kind::{Field, NodeKind};
use super::node::Syntax;

impl<'a> Syntax<'a> {
    /// The statement that this node is, or is a part of.
    pub fn statement(self) -> Self {
        std::iter::once(self).chain(self.ancestors()).find(|node| node.is_statement()).unwrap_or(self)
    }

    /// The statements after this one in its block.
    pub fn following(self) -> Vec<Self> {
        let mut siblings = self.parent().map(Syntax::children).unwrap_or_default();
        siblings.retain(|sibling| self.precedes(*sibling));
        siblings
    }

    /// This statement, and those that follow it or are within it on its first line.
    pub fn sharing_its_line(self) -> Vec<Self> {
        let all = [self].into_iter().chain(self.following()).take_while(|it| it.line() == self.line());
        all.flat_map(Syntax::statements).filter(|it| it.line() == self.line()).collect()
    }

    pub fn calls(self) -> impl DoubleEndedIterator<Item = Self> {
        self.descendants().filter(|node| node.kind() == NodeKind::Call)
    }

    /// Whether it is in a branch that a constant rules out, as under `if False:`.
    pub fn is_unreachable(self) -> bool {
        self.ancestors().any(|branch| {
            let condition =
                branch.parent().filter(|it| it.kind() == NodeKind::IfStatement).and_then(|it| it.condition());
            matches!(
                (branch.field_in_parent(), condition.map(Syntax::text)),
                (Field::Consequence, Some("False" | "0")) | (Field::Alternative, Some("True" | "1"))
            )
        })
    }

    /// Whether it is in a lambda or generator expression, which may run at any later time.
    pub fn is_deferred(self) -> bool {
        self.ancestors().any(|around| matches!(around.kind(), NodeKind::Lambda | NodeKind::GeneratorExpression))
    }

    /// With `=`, or an operator such as `+=`.
    pub fn is_assignment(self) -> bool {
        matches!(self.kind(), NodeKind::Assignment | NodeKind::AugmentedAssignment)
    }

    pub fn is_definition(self) -> bool {
        matches!(self.kind(), NodeKind::FunctionDefinition | NodeKind::ClassDefinition)
    }

    pub fn is_loop(self) -> bool {
        matches!(self.kind(), NodeKind::ForStatement | NodeKind::WhileStatement)
    }

    pub fn is_sequence(self) -> bool {
        matches!(self.kind(), NodeKind::Tuple | NodeKind::List | NodeKind::ExpressionList)
    }

    /// `*items` or `**pairs`
    pub fn is_splat(self) -> bool {
        matches!(self.kind(), NodeKind::ListSplat | NodeKind::DictionarySplat | NodeKind::ParenthesizedListSplat)
    }

    /// Whether an identifier is neither an attribute's name nor an argument's keyword.
    pub fn is_variable(self) -> bool {
        let is_label = self.field_in_parent() == Field::Name
            && self.parent().is_some_and(|parent| parent.kind() == NodeKind::KeywordArgument);
        !is_label && self.field_in_parent() != Field::Attribute
    }

    pub fn is_comprehension(self) -> bool {
        matches!(
            self.kind(),
            NodeKind::ListComprehension
                | NodeKind::SetComprehension
                | NodeKind::DictionaryComprehension
                | NodeKind::GeneratorExpression
        )
    }

    /// Whether this is a tuple, list or dictionary that is written out.
    pub fn is_display(self) -> bool {
        self.is_sequence()
            || self.is_comprehension()
            || self.kind() == NodeKind::Dictionary
            || self.called_name() == Some("dict")
    }

    /// The values in a display, however deep; anything else is its own.
    pub fn leaves(self) -> Vec<Self> {
        let parts = match self.kind() {
            NodeKind::Pair => self.value().into_iter().collect(),
            _ if !self.is_display() => return vec![self],
            _ if self.is_comprehension() => self.body().into_iter().collect(),
            NodeKind::Call => self.argument_values().collect(),
            _ => self.children(),
        };
        parts.into_iter().flat_map(Syntax::leaves).collect()
    }

    /// What a definition defines, or the last name of a variable or attribute; else nothing.
    pub fn name(self) -> &'a str {
        match self.kind() {
            NodeKind::Identifier => self.text(),
            NodeKind::Attribute => self.field(Field::Attribute).map_or("", Syntax::text),
            _ => self.field(Field::Name).map_or("", Syntax::text),
        }
    }

    /// The variable that a chain of attributes, items and calls starts from.
    pub fn base(self) -> Self {
        let inner = |node: &Self| match node.kind() {
            NodeKind::Attribute => node.object(),
            NodeKind::Subscript => node.value(),
            NodeKind::Call => node.called(),
            _ => None,
        };
        std::iter::successors(Some(self), inner).last().unwrap_or(self)
    }

    /// The call of this expression.
    pub fn as_callee(self) -> Option<Self> {
        self.parent().filter(|_| self.field_in_parent() == Field::Function)
    }

    /// The call of a method on this expression.
    pub fn method_call(self) -> Option<Self> {
        self.parent().filter(|_| self.field_in_parent() == Field::Object)?.as_callee()
    }

    /// The call that this expression is passed to.
    pub fn passed_to(self) -> Option<Self> {
        if self.field_in_parent() == Field::Arguments {
            return self.parent();
        }
        let list = self.ancestors().find(|node| node.kind() != NodeKind::KeywordArgument)?;
        list.parent().filter(|call| list.kind() == NodeKind::ArgumentList && call.kind() == NodeKind::Call)
    }

    /// The value of a call's keyword argument.
    pub fn keyword(self, name: &str) -> Option<Self> {
        let named = |argument: &Self| argument.kind() == NodeKind::KeywordArgument && argument.name() == name;
        self.arguments().into_iter().find(named)?.value()
    }

    /// A call's arguments without their keywords.
    pub fn argument_values(self) -> impl Iterator<Item = Self> {
        let value = |argument: Self| argument.value().filter(|_| argument.kind() == NodeKind::KeywordArgument);
        self.arguments().into_iter().map(move |argument| value(argument).unwrap_or(argument))
    }

    /// The names of a function's parameters.
    pub fn parameters(self) -> Vec<Self> {
        let listed = self.field(Field::Parameters).map(Syntax::children).unwrap_or_default();
        listed
            .into_iter()
            .filter_map(|one| one.descendants().find(|node| node.kind() == NodeKind::Identifier))
            .collect()
    }

    /// The values that a function returns.
    pub fn returned(self) -> impl DoubleEndedIterator<Item = Self> {
        let returns =
            self.descendants().filter(move |node| node.kind() == NodeKind::ReturnStatement && node.scope() == self);
        returns.filter_map(|statement| statement.own_parts().next())
    }

    pub fn decorators(self) -> Vec<Self> {
        let decorated = self.parent().filter(|parent| parent.kind() == NodeKind::DecoratedDefinition);
        decorated.into_iter().flat_map(Syntax::children).filter(|part| part.kind() == NodeKind::Decorator).collect()
    }

    /// A function's `@lru_cache` or `@cache`.
    pub fn cache_decorator(self) -> Option<Self> {
        let is_cache = |applied: Self| matches!(applied.called_name().unwrap_or(applied.name()), "lru_cache" | "cache");
        self.decorators().into_iter().find(|decorator| decorator.own_parts().any(is_cache))
    }

    /// The class that this node is in.
    pub fn class(self) -> Option<Self> {
        self.ancestors().find(|node| node.kind() == NodeKind::ClassDefinition)
    }

    pub fn is_method(self) -> bool {
        self.is_function() && self.class().is_some_and(|class| class.scope() == self.scope())
    }

    /// A class's own method.
    pub fn method(self, name: &str) -> Option<Self> {
        let members = self.body()?.children().into_iter();
        members.map(|member| member.definition().unwrap_or(member)).find(|member| member.name() == name)
    }

    pub fn operator(self) -> &'a str {
        self.field(Field::Operator).map_or("", Syntax::text)
    }
}
