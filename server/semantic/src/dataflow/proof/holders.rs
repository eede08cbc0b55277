//! Follows a value into variables and containers, and shows that nothing else refers to those.

use super::prover::Prover;
use crate::binding::Binding;
use crate::dataflow::value::{Slot, Value, exact_slot};
use crate::pytorch::operations::{self, Gives};
use crate::syntax::{Field, NodeKind, Syntax};
use crate::types::Type;

/// How many calls a container is traced back through.
const MAX_CALLERS: u8 = 4;

impl<'a> Prover<'a, '_> {
    /// Assigns `value` to a target.
    pub fn bind(&mut self, target: Syntax<'a>, value: Value<'a>) -> Option<()> {
        match target.kind() {
            NodeKind::Identifier if self.program.is_private_variable(target) => {
                self.program.readers(target).into_iter().try_for_each(|read| self.go(read, value.clone()))
            }
            NodeKind::Subscript => self.fill(target, value, 0),
            NodeKind::PatternList | NodeKind::TuplePattern | NodeKind::ListPattern if target.children().len() > 1 => {
                self.unpacks(&value).filter(|_| !target.text().contains('*'))?;
                target.children().into_iter().enumerate().try_for_each(|(position, part)| {
                    value.clone().item(Slot::At(position)).map_or(Some(()), |item| self.bind(part, item))
                })
            }
            _ => None,
        }
    }

    /// Changes an object in place so that it is `value`. All that refers to it, or to the containers `levels` deep
    /// within it, sees the change.
    pub fn fill(&mut self, object: Syntax<'a>, value: Value<'a>, levels: usize) -> Option<()> {
        match (object.kind(), object.called_name(), &object.arguments()[..]) {
            (NodeKind::Subscript, ..) => {
                let key = object.index().filter(|key| key.kind() != NodeKind::Slice)?;
                self.fill(object.value()?, value.inside(exact_slot(key)), levels + 1)
            }
            (_, Some("setdefault"), [key, _]) => {
                self.fill(object.receiver()?, value.inside(exact_slot(*key)), levels + 1)
            }
            _ => self.fill_variable(object, value, levels, MAX_CALLERS),
        }
    }

    fn fill_variable(&mut self, name: Syntax<'a>, value: Value<'a>, levels: usize, callers: u8) -> Option<()> {
        let program = self.program;
        let targets = program.assignments(Some(name).filter(|name| name.kind() == NodeKind::Identifier)?);
        for &target in Some(&targets).filter(|targets| !targets.is_empty())? {
            let binding = Binding::of(target)?;
            if binding.is_parameter() {
                let mut shared = program.all_arguments(target)?;
                shared.retain(|argument| !self.is_new(*argument, levels));
                for argument in shared {
                    self.fill_variable(argument, value.clone(), levels, callers.checked_sub(1)?)?;
                }
            } else if binding.by.kind() != NodeKind::AugmentedAssignment || levels > 1 {
                let is_chained =
                    binding.by.field_in_parent() == Field::Right || binding.by.right()?.kind() == NodeKind::Assignment;
                let is_nested = target.parent() != Some(binding.by) && target.parent()?.parent() != Some(binding.by);
                let is_spread = binding.by.left()?.text().contains('*');
                let made = binding.value().filter(|_| !is_nested && !is_spread)?;
                (self.is_new(made, levels) && (!is_chained || self.type_of(made) == Type::Number)).then_some(())?;
            }
        }
        program.readers(name).into_iter().all(|read| self.adds_only_new(read, levels)).then_some(())?;
        self.bind(name, value)
    }

    /// Whether an expression makes an object that nothing else refers to, nor to those in it down to `levels`.
    fn is_new(&self, made: Syntax<'a>, levels: usize) -> bool {
        let is_new_item = |item: Syntax<'a>| self.is_new(item, levels - 1);
        match made.kind() {
            _ if levels == 0 => true,
            NodeKind::Integer | NodeKind::Float | NodeKind::None | NodeKind::String => true,
            NodeKind::List | NodeKind::Tuple | NodeKind::Dictionary => made.children().into_iter().all(is_new_item),
            NodeKind::ListComprehension | NodeKind::DictionaryComprehension => made.body().is_some_and(is_new_item),
            NodeKind::Pair => made.value().is_some_and(|value| self.is_new(value, levels)),
            NodeKind::BinaryOperator => {
                levels == 1 || made.operator() == "*" && made.left().is_some_and(|it| self.is_new(it, levels))
            }
            NodeKind::Call => {
                let arguments = made.arguments();
                let name = |callee| self.program.full_name(callee).unwrap_or_default();
                match made.called().map(name).unwrap_or_default().as_str() {
                    "list" | "dict" | "float" | "collections.deque" | "collections.OrderedDict" => {
                        levels == 1 || arguments.is_empty()
                    }
                    "collections.defaultdict" => {
                        matches!(arguments[..], [it] if matches!(name(it).as_str(), "list" | "dict" | "float" | "int"))
                    }
                    full if operations::function(full) == Some(Gives::Constant) => true,
                    _ => {
                        matches!(made.called_name(), Some("to" | "cuda" | "float" | "double"))
                            && made.receiver().is_some_and(|moved| self.is_new(moved, levels))
                    }
                }
            }
            _ => false,
        }
    }

    /// Whether a use of a container puts nothing that is shared into its upper `levels`.
    fn adds_only_new(&self, container: Syntax<'a>, levels: usize) -> bool {
        let Some(parent) = container.parent().filter(|_| levels > 1) else { return true };
        if let Some(call) = container.method_call() {
            let added = call.argument_values().last();
            return match call.called_name() {
                Some("append" | "appendleft" | "insert" | "setdefault") => {
                    added.is_some_and(|it| self.is_new(it, levels - 1))
                }
                Some("extend" | "update") => call.arguments().into_iter().all(|it| self.is_new(it, levels)),
                _ => true,
            };
        }
        match parent.kind() {
            NodeKind::Subscript if container.field_in_parent() == Field::Value => {
                match Binding::of(parent).filter(|it| it.by.kind() == NodeKind::Assignment) {
                    Some(binding) => binding.value().is_some_and(|value| self.is_new(value, levels - 1)),
                    None => self.adds_only_new(parent, levels - 1),
                }
            }
            _ => true,
        }
    }
}
