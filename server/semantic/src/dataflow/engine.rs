//! Tells how each expression is used, and takes a value from one use to the next until nothing is new.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::value::{Slot, Value, exact_slot};
use crate::budget::spend;
use crate::syntax::{Field, NodeKind, Syntax};

/// Containers nested more deeply are given up on.
const MAX_NESTING: usize = 4;
/// Keys multiply as containers go into containers. Past this many ways to one node, they are no longer told apart.
const MAX_WAYS: usize = 8;
/// What it costs to remember that a node gives a value.
const STEPS_TO_KEEP: usize = 32;

/// What the code around an expression does with it.
#[derive(Clone, Copy)]
pub enum Usage<'a> {
    Argument {
        call: Syntax<'a>,
    },
    /// `*value` or `**value`
    Unpacked {
        splat: Syntax<'a>,
    },
    /// `value.name`
    Member {
        attribute: Syntax<'a>,
    },
    /// `value[key]`
    Indexed {
        subscript: Syntax<'a>,
    },
    /// `other[value]`, or a dictionary's key.
    Key,
    /// `"…" % value`
    PercentFormatted {
        operation: Syntax<'a>,
        template: &'a str,
    },
    /// `f"{value}"`
    Interpolated {
        string: Syntax<'a>,
        shows_repr: bool,
    },
    Operand {
        operation: Syntax<'a>,
    },
    Compared {
        comparison: Syntax<'a>,
    },
    /// The expression around it may give the same object, as brackets and `or` do.
    Forwarded {
        outer: Syntax<'a>,
    },
    Element {
        container: Syntax<'a>,
        slot: Slot<'a>,
    },
    Iterated {
        target: Syntax<'a>,
    },
    /// The right side of `=`, `+=` or `:=`.
    Assigned {
        assignment: Syntax<'a>,
        target: Syntax<'a>,
    },
    /// The left side of `+=`.
    Updated {
        assignment: Syntax<'a>,
    },
    Returned {
        statement: Syntax<'a>,
    },
    Yielded {
        expression: Syntax<'a>,
    },
    /// An expression statement, whose value a notebook may show.
    Statement {
        statement: Syntax<'a>,
    },
    /// It is only tested, declared, replaced or deleted.
    Discarded,
    Unknown,
}

impl<'a> Usage<'a> {
    fn of(node: Syntax<'a>) -> Option<Self> {
        use crate::syntax::NodeKind::*;
        let outer = node.parent()?;
        if let Some(call) = node.passed_to() {
            return Some(Usage::Argument { call });
        }
        let position = || outer.children().iter().position(|part| *part == node);
        let template = outer.left().filter(|left| left.kind() == String && outer.operator() == "%");
        Some(match (outer.kind(), node.field_in_parent()) {
            _ if outer.is_splat() => Usage::Unpacked { splat: outer },
            (Attribute, Field::Object) => Usage::Member { attribute: outer },
            (Subscript, Field::Value) => Usage::Indexed { subscript: outer },
            (Subscript | Slice, _) | (Pair, Field::Key) => Usage::Key,
            (BinaryOperator, Field::Right) if template.is_some() => {
                Usage::PercentFormatted { operation: outer, template: template?.text() }
            }
            (Interpolation, Field::Expression) => {
                let has_format = outer.field(Field::FormatSpecifier).is_some_and(|format| format.text().len() > 1);
                let shows_repr = !has_format || outer.field(Field::TypeConversion).is_some();
                Usage::Interpolated { string: outer.parent()?, shows_repr }
            }
            (BinaryOperator | UnaryOperator, _) => Usage::Operand { operation: outer },
            (ComparisonOperator, _) => Usage::Compared { comparison: outer },
            (ConditionalExpression, _) if position() == Some(1) => Usage::Discarded,
            (ParenthesizedExpression | ConditionalExpression | BooleanOperator | Await | ConcatenatedString, _) => {
                Usage::Forwarded { outer }
            }
            (Tuple | ExpressionList, _) if !outer.children().iter().any(|part| part.is_splat()) => {
                Usage::Element { container: outer, slot: Slot::At(position()?) }
            }
            (Pair, Field::Value) => {
                Usage::Element { container: outer.parent()?, slot: exact_slot(outer.field(Field::Key)?) }
            }
            (Tuple | ExpressionList | List | Set | Dictionary, _) => {
                Usage::Element { container: outer, slot: Slot::Any }
            }
            (_, Field::Body) if outer.is_comprehension() => Usage::Element { container: outer, slot: Slot::Any },
            (ForStatement | ForInClause, Field::Right) => Usage::Iterated { target: outer.left()? },
            (Assignment | AugmentedAssignment, Field::Right) => {
                Usage::Assigned { assignment: outer, target: outer.left()? }
            }
            (NamedExpression, Field::Value) => Usage::Assigned { assignment: outer, target: outer.field(Field::Name)? },
            (AugmentedAssignment, _) => Usage::Updated { assignment: outer },
            (ReturnStatement, _) => Usage::Returned { statement: outer },
            (Yield, _) => Usage::Yielded { expression: outer },
            (ExpressionStatement, _) => Usage::Statement { statement: outer },
            (Assignment | DeleteStatement | GlobalStatement | NonlocalStatement, _)
            | (NotOperator | AssertStatement | IfClause, _)
            | (_, Field::Condition) => Usage::Discarded,
            _ => return Option::None,
        })
    }
}

/// Whether an assignment is an expression too, as `:=` and the inner one of `a = b = value` are.
pub fn gives_its_value(assignment: Syntax) -> bool {
    assignment.kind() == NodeKind::NamedExpression || assignment.field_in_parent() == Field::Right
}

#[derive(Default)]
pub struct Worklist<'a> {
    pending: VecDeque<(Syntax<'a>, Value<'a>)>,
    pub seen: FxHashMap<Syntax<'a>, Vec<Value<'a>>>,
}

impl<'a> Worklist<'a> {
    pub fn push(&mut self, node: Syntax<'a>, value: impl Into<Option<Value<'a>>>) {
        let Some(mut value) = value.into() else { return };
        let known = self.seen.entry(node).or_default();
        spend(known.len());
        if known.iter().any(|known| known.covers(&value)) {
            return;
        }
        if known.len() >= MAX_WAYS {
            value.slots.fill(Slot::Any);
        }
        spend(STEPS_TO_KEEP);
        known.push(value.clone());
        self.pending.push_back((node, value));
    }
}

pub trait Analysis<'a> {
    fn worklist(&mut self) -> &mut Worklist<'a>;

    /// Takes `value`, which `node` gives, one step on. `None` ends the walk.
    fn step(&mut self, node: Syntax<'a>, usage: Usage<'a>, value: Value<'a>) -> Option<()>;

    fn run(&mut self) -> Option<()> {
        while let Some((node, value)) = self.worklist().pending.pop_front() {
            let usage = Usage::of(node).filter(|_| value.slots.len() <= MAX_NESTING);
            self.step(node, usage.unwrap_or(Usage::Unknown), value)?;
        }
        Some(())
    }
}
