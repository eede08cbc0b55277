//! Follows a value into variables, attributes and items, and back to a function's callers.

use super::follower::Follower;
use crate::binding::Binding;
use crate::dataflow::engine::gives_its_value;
use crate::dataflow::value::{Slot, Value, slot};
use crate::syntax::{NodeKind, Syntax};

impl<'a> Follower<'a, '_> {
    pub(super) fn assign(&mut self, assignment: Syntax<'a>, left: Syntax<'a>, value: Value<'a>) {
        if assignment.kind() == NodeKind::AugmentedAssignment && value.slots.is_empty() {
            self.meet(&value, self.program.binding(left).and_then(Binding::value));
        } else if gives_its_value(assignment) {
            self.go(assignment, value.clone());
        }
        self.bind(left, assignment, value);
    }

    /// Puts `value` into a target, once `after` has run.
    pub(super) fn bind(&mut self, target: Syntax<'a>, after: Syntax<'a>, value: Value<'a>) {
        match (target.kind(), target.called_name()) {
            (NodeKind::Identifier | NodeKind::Attribute, _) => {
                self.pass_to_callers(target, &value);
                let owner = (target.kind() == NodeKind::Identifier).then(|| self.program.owner(target)).flatten();
                for read in self.program.reads(target, after) {
                    let stays_in_call = owner == Some(target.scope()) && read.scope() == target.scope();
                    self.go(read, Value { is_argument: value.is_argument && stays_in_call, ..value.clone() });
                }
            }
            (NodeKind::Subscript, _) => {
                let key = target.index().map_or(Slot::Any, slot);
                target.value().into_iter().for_each(|it| self.bind(it, after, value.clone().inside(key)));
            }
            (_, Some("setdefault" | "get")) => {
                target.receiver().into_iter().for_each(|it| self.bind(it, after, value.clone().inside(Slot::Any)));
            }
            (NodeKind::PatternList | NodeKind::TuplePattern | NodeKind::ListPattern, _) => {
                let is_fixed = !target.text().contains('*');
                for (position, part) in target.children().into_iter().enumerate() {
                    let item = value.clone().item(if is_fixed { Slot::At(position) } else { Slot::Any });
                    item.into_iter().for_each(|item| self.bind(part, after, item));
                }
            }
            _ => self.lose(&value),
        }
    }

    /// What is put into a container that was passed in is the caller's too.
    fn pass_to_callers(&mut self, container: Syntax<'a>, value: &Value<'a>) {
        if value.slots.is_empty() || container.kind() != NodeKind::Identifier || Binding::of(container).is_some() {
            return;
        }
        let Some(parameter) = self.program.binding(container).filter(|binding| binding.is_parameter()) else { return };
        let arguments: Vec<_> = self.program.arguments_for(parameter.target).collect();
        if arguments.is_empty() {
            self.lose(value);
        }
        let value = Value { is_argument: false, ..value.clone() };
        for argument in arguments {
            self.program.reads(argument, argument).into_iter().for_each(|read| self.go(read, value.clone()));
        }
    }

    pub(super) fn pass_in(&mut self, call: Syntax<'a>, parameter: Syntax<'a>, value: Value<'a>) {
        let (passage, is_argument) = (self.passages.entry(parameter.scope()).or_default(), value.is_argument);
        if !passage.calls.contains(&(call, is_argument)) {
            passage.calls.push((call, is_argument));
            passage.results.iter().for_each(|it| self.worklist.push(call, Value { is_argument, ..it.clone() }));
        }
        self.bind(parameter, parameter, Value { is_argument: true, ..value });
    }

    pub(super) fn hand_back(&mut self, exit: Syntax<'a>, value: Value<'a>) {
        let function = exit.scope();
        let is_loss = value.slots.last().is_none_or(|slot| matches!(slot, Slot::Key("loss") | Slot::Any));
        if function.name() == "training_step" && is_loss && !value.is_detached {
            self.uses.gradients.push(exit);
        }
        let is_property = function.decorators().iter().any(|decorator| decorator.text().ends_with("property"));
        let results: Vec<_> = match is_property {
            true => self.program.attributes(function.name()).collect(),
            false => self.program.callers(function).collect(),
        };
        if results.is_empty() || function.name() == "forward" {
            self.uses.is_returned_to_library |= !value.is_detached;
            self.lose(&value);
        }
        if !value.is_argument {
            return results.into_iter().for_each(|result| self.go(result, value.clone()));
        }
        let passage = self.passages.entry(function).or_default();
        for &(call, is_argument) in &passage.calls {
            self.worklist.push(call, Value { is_argument, ..value.clone() });
        }
        passage.results.push(value);
    }
}
