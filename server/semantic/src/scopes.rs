//! Python's rules of scope.

use crate::binding::Binding;
use crate::imports::imported_as;
use crate::syntax::{Field, NodeKind, Syntax};

/// The function, lambda or comprehension that a node is evaluated in. A class counts as a part of what is around it.
pub(crate) fn enclosing(node: Syntax<'_>) -> Option<Syntax<'_>> {
    let binding = Binding::of(node);
    node.ancestors().find(|around| match around.kind() {
        NodeKind::FunctionDefinition | NodeKind::Lambda => {
            binding.is_some_and(Binding::is_parameter) || around.body().is_some_and(|body| body.contains(node))
        }
        _ if around.is_comprehension() => {
            let first = around.children().into_iter().find(|part| part.kind() == NodeKind::ForInClause);
            !first.and_then(|clause| clause.right()).is_some_and(|items| items.contains(node))
                && binding.is_none_or(|binding| binding.by.kind() != NodeKind::NamedExpression)
        }
        _ => false,
    })
}

/// Whether a mention gives its variable a value.
pub fn binds(name: Syntax) -> bool {
    let is_defined = name.field_in_parent() == Field::Name && name.parent().is_some_and(|it| it.is_definition());
    let is_captured = name.ancestors().any(|around| around.kind() == NodeKind::CasePattern);
    Binding::of(name).is_some() || is_defined || is_captured || imported_as(name).is_some()
}

/// What one function, lambda or comprehension makes of a name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Declared {
    Own,
    Global,
    /// It leaves that to the scopes around it.
    Outside,
}

pub(crate) fn declared(name: &str, scope: Syntax) -> Declared {
    let own: Vec<_> = scope.mentions(name).filter(|it| is_of_variable(*it) && enclosing(*it) == Some(scope)).collect();
    let is_in = |kind| own.iter().any(|it| it.statement().kind() == kind);
    if is_in(NodeKind::GlobalStatement) {
        Declared::Global
    } else if !is_in(NodeKind::NonlocalStatement) && own.iter().any(|it| binds(*it) && !is_in_class_body(*it)) {
        Declared::Own
    } else {
        Declared::Outside
    }
}

/// False for attributes, keywords, methods and the paths in imports.
pub(crate) fn is_of_variable(name: Syntax) -> bool {
    let is_method = name.field_in_parent() == Field::Name && name.parent().is_some_and(Syntax::is_method);
    name.is_variable() && !is_method && (!name.statement().kind().is_import() || imported_as(name).is_some())
}

pub(crate) fn is_in_class_body(name: Syntax) -> bool {
    name.class().is_some_and(|class| class.scope() == name.scope() && name.parent() != Some(class))
}
