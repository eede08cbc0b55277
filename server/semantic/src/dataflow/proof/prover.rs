//! Follows a tensor to every place that it, or what is computed from it, can reach. `None` means that one of them may
//! tell the change.

use crate::dataflow::engine::{Analysis, Usage, Worklist, gives_its_value};
use crate::dataflow::value::{Slot, Value, exact_slot, shuffled, slot};
use crate::program::Program;
use crate::syntax::{Field, NodeKind, Syntax};
use crate::types::{Inference, Type};

/// What an edit does to a tensor.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Detach,
    Clone,
    Item,
}

pub struct Prover<'a, 'p> {
    pub program: &'p Program<'a>,
    pub change: Change,
    /// Whether its elements are added up, in an order that follows their layout.
    pub is_reduced: bool,
    worklist: Worklist<'a>,
}

impl<'a, 'p> Prover<'a, 'p> {
    pub fn new(program: &'p Program<'a>, change: Change) -> Self {
        Prover { program, change, is_reduced: false, worklist: Worklist::default() }
    }

    /// Always `Some`, so that it can end a step.
    pub fn go(&mut self, node: Syntax<'a>, value: impl Into<Option<Value<'a>>>) -> Option<()> {
        self.worklist.push(node, value);
        Some(())
    }

    pub fn type_of(&self, node: Syntax<'a>) -> Type {
        Inference::of(self.program).value(node)
    }

    /// For a use that needs a tensor, or rounds otherwise with a number.
    pub fn needs_tensor(&self) -> Option<()> {
        (self.change != Change::Item).then_some(())
    }

    /// For a use that shows its `repr`.
    pub fn shows(&self) -> Option<()> {
        (self.change == Change::Clone).then_some(())
    }

    /// For a new tensor that is computed from it, which has its graph but not its storage.
    pub fn computes(&mut self, result: Syntax<'a>) -> Option<()> {
        self.needs_tensor()?;
        self.go(result, (self.change == Change::Detach).then(Value::default))
    }

    /// For a use that takes items out.
    pub fn unpacks(&self, value: &Value) -> Option<()> {
        if value.slots.is_empty() { self.needs_tensor() } else { Some(()) }
    }

    fn may_be_list(&self, target: Syntax<'a>) -> bool {
        let is_list = |value: Syntax| value.is_display() || value.called_name() == Some("list");
        self.program.bindings(target).filter_map(|binding| binding.value()).any(is_list)
    }

    fn item(&mut self, subscript: Syntax<'a>, value: Value<'a>) -> Option<()> {
        self.unpacks(&value)?;
        let key = subscript.index()?;
        if subscript.field_in_parent() == Field::Left && subscript.parent()?.kind() == NodeKind::Assignment {
            // Writing into a tensor changes whatever shares its storage.
            return (!value.slots.is_empty()).then_some(());
        }
        match key.kind() {
            NodeKind::Slice => self.go(subscript, shuffled(value)),
            NodeKind::Integer => self.go(subscript, value.item(slot(key))),
            NodeKind::String | NodeKind::UnaryOperator => self.go(subscript, value.item(exact_slot(key))),
            _ => self.go(subscript, value.item(Slot::Any)),
        }
    }

    fn compared(&mut self, comparison: Syntax<'a>, node: Syntax<'a>, value: Value<'a>) -> Option<()> {
        let operands = comparison.children();
        match comparison.field(Field::Operators).filter(|_| operands.len() == 2)?.text() {
            "<" | "<=" | ">" | ">=" | "==" | "!=" if value.slots.is_empty() => self.needs_tensor(),
            "is" | "is not" => operands.iter().any(|operand| operand.kind() == NodeKind::None).then_some(()),
            // A search of the container that it is directly in would meet the tensor itself.
            "in" | "not in" if node == operands[1] => {
                matches!(value.slots[..], [Slot::Key(_)] | [_, _, ..]).then_some(())
            }
            _ => None,
        }
    }

    fn percent_format(&mut self, template: &str, value: Value<'a>) -> Option<()> {
        let template = template.replace("%%", "");
        let mut fields =
            template.split('%').skip(1).map(|field| field.trim_start_matches(|c| "0123456789.+-# ".contains(c)));
        let is_number = |field: &str| field.starts_with(['d', 'e', 'f', 'g', 'i']);
        let takes_number = match value.slots[..] {
            [Slot::At(position)] if !template.contains('*') => fields.nth(position).is_some_and(is_number),
            _ => fields.all(is_number),
        };
        if takes_number { Some(()) } else { self.shows() }
    }
}

impl<'a> Analysis<'a> for Prover<'a, '_> {
    fn worklist(&mut self) -> &mut Worklist<'a> {
        &mut self.worklist
    }

    fn step(&mut self, node: Syntax<'a>, usage: Usage<'a>, value: Value<'a>) -> Option<()> {
        let is_bare = value.slots.is_empty();
        match usage {
            Usage::Argument { call } => self.argument(call, node, value),
            Usage::Unpacked { splat } => self.go(splat, value.item(Slot::Any)),
            Usage::Member { attribute } => self.member(attribute, value),
            Usage::Indexed { subscript } => self.item(subscript, value),
            Usage::PercentFormatted { template, .. } => self.percent_format(template, value),
            Usage::Interpolated { shows_repr: true, .. } => self.shows(),
            // The left side may be a template.
            Usage::Operand { operation } if operation.operator() == "%" && operation.right() == Some(node) => None,
            // A lone `+` gives the tensor itself.
            Usage::Operand { operation }
                if operation.kind() == NodeKind::UnaryOperator && operation.operator() == "+" =>
            {
                self.go(operation, value)
            }
            Usage::Operand { operation } if is_bare => self.computes(operation),
            Usage::Operand { operation } => self.go(operation, shuffled(value)),
            Usage::Compared { comparison } => self.compared(comparison, node, value),
            Usage::Forwarded { outer } => self.go(outer, value),
            // A set keeps equal tensors apart, but not equal numbers.
            Usage::Element { container, .. }
                if matches!(container.kind(), NodeKind::Set | NodeKind::SetComprehension) =>
            {
                None
            }
            Usage::Element { container, slot } => self.go(container, value.inside(slot)),
            Usage::Iterated { .. } if matches!(value.slots.last(), Some(Slot::Key(_))) => Some(()),
            Usage::Iterated { target } => {
                self.unpacks(&value)?;
                self.bind(target, value.item(Slot::Any)?)
            }
            Usage::Assigned { assignment, target } if assignment.kind() != NodeKind::AugmentedAssignment => {
                self.go(assignment, gives_its_value(assignment).then(|| value.clone()));
                self.bind(target, value)
            }
            // A list would take its rows, which are views.
            Usage::Assigned { target, .. } if is_bare && self.change == Change::Clone && !self.may_be_list(target) => {
                Some(())
            }
            Usage::Updated { .. } if is_bare && self.change == Change::Clone => None,
            Usage::Assigned { assignment, .. } | Usage::Updated { assignment } => {
                self.unpacks(&value)?;
                self.fill(assignment.left()?, shuffled(value), 1)
            }
            Usage::Returned { statement } => {
                let calls = self.program.all_calls(statement.scope())?;
                calls.into_iter().try_for_each(|call| self.go(call, value.clone()))
            }
            Usage::Statement { .. } if node.module.is_cell() && !node.scope().is_function() => self.shows(),
            Usage::Statement { .. } | Usage::Interpolated { .. } | Usage::Discarded => Some(()),
            Usage::Key | Usage::Yielded { .. } | Usage::Unknown => None,
        }
    }
}
