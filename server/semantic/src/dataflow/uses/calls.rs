//! What calls do with the followed value.

use super::follower::Follower;
use crate::dataflow::value::{Slot, Value, slot};
use crate::pytorch::graphs::drops_graph;
use crate::syntax::{Field, NodeKind, Syntax};
use crate::values::is_no_tensor;

/// Packages that turn what they are given into plain numbers.
const NUMERIC: [&str; 8] = ["numpy", "matplotlib", "sklearn", "scipy", "pandas", "math", "statistics", "seaborn"];
const LOGGING: [&str; 7] = ["log", "log_dict", "add_scalar", "add_scalars", "log_metric", "log_metrics", "plot"];
const PRINTING: [&str; 8] = ["print", "pprint", "display", "write", "info", "debug", "warning", "set_postfix"];

impl<'a> Follower<'a, '_> {
    /// `attribute` is one of the value's.
    pub(super) fn member(&mut self, attribute: Syntax<'a>, value: Value<'a>) {
        let (name, call) = (attribute.name(), attribute.as_callee());
        let result = call.unwrap_or(attribute);
        if !value.slots.is_empty() {
            return match name {
                "append" | "appendleft" | "extend" | "insert" | "add" | "update" | "clear" | "keys" => {}
                "pop" | "popleft" | "get" | "setdefault" => {
                    let key = result.arguments().first().copied().filter(|key| key.kind() == NodeKind::String);
                    self.go(result, value.item(key.map_or(Slot::Any, slot)));
                }
                "copy" => self.go(result, value),
                "values" => self.go(result, value.item(Slot::Any).map(|item| item.inside(Slot::Any))),
                "items" => self.go(result, value.item(Slot::Any).map(|it| it.inside(Slot::At(1)).inside(Slot::Any))),
                // A tensor that was filled by index, or a structure that is not understood.
                _ => self.member(attribute, value.bare()),
            };
        }
        self.uses.needs_tensor |= !value.is_number;
        self.uses.is_mutated |= name.ends_with('_') && !name.starts_with('_');
        match name {
            "backward" if !value.is_detached => self.uses.gradients.push(result),
            "grad_fn" | "requires_grad" | "retain_grad" | "register_hook" | "is_leaf" => self.lose(&value),
            "device" | "is_cuda" | "type_as" => self.uses.needs_device |= !value.is_moved,
            "shape" | "ndim" | "dim" | "dtype" => self.go(result, value.number()),
            "cpu" | "cuda" => self.go(result, Value { is_moved: true, ..value }),
            "to" if result.text().contains("device") || result.text().contains("cpu") => {
                self.go(result, Value { is_moved: true, ..value });
            }
            _ if is_no_tensor(result) => self.go(result, value.number()),
            _ => {
                self.meet(&value, tensor_operands(result));
                self.go(result, Value { is_detached: value.is_detached || drops_graph(result), ..value });
            }
        }
    }

    /// `argument` gives the value to `call`.
    pub(super) fn argument(&mut self, call: Syntax<'a>, argument: Syntax<'a>, value: Value<'a>) {
        let (program, name) = (self.program, call.called_name().unwrap_or_default());
        if let Some(callee) = program.callee(call) {
            return self.enter(call, callee, argument, value);
        }
        if program.takes_gradient(call) {
            self.uses.gradients.extend((!value.is_detached).then_some(call));
            return self.lose(&value);
        }
        let package = call.called().and_then(|function| program.qualified(function));
        match (package.as_deref().and_then(|full| full.split('.').next()), call.receiver()) {
            (Some("torch"), _) if name == "save" => self.lose(&value),
            (Some("torch"), _) if matches!(name, "tensor" | "Tensor") => {
                self.go(call, Value { is_detached: true, is_moved: true, ..value.bare() })
            }
            (Some("torch"), _) => self.compute(call, value),
            (Some(package), _) if NUMERIC.contains(&package) => self.go(call, value.number()),
            _ if PRINTING.contains(&name) => {
                self.show(&value);
                self.uses.is_printed = true;
            }
            _ if LOGGING.contains(&name) => {
                let reads_log =
                    ["callback_metrics", "logged_metrics"].iter().any(|log| program.mentions(log).next().is_some());
                self.uses.is_printed |= reads_log;
            }
            (None, None) => self.built_in(call, argument, value),
            (None, Some(holder))
                if matches!(name, "append" | "appendleft" | "insert")
                    || name == "add" && call.statement().own_parts().any(|it| it == call) =>
            {
                self.bind(holder, call, value.inside(Slot::Any));
            }
            (None, Some(holder)) if name == "extend" => {
                value.item(Slot::Any).into_iter().for_each(|item| self.bind(holder, call, item.inside(Slot::Any)));
            }
            (None, Some(text)) if name == "format" => self.format(call, text.text().contains("{}"), value),
            _ => self.unknown(call, value),
        }
    }

    fn built_in(&mut self, call: Syntax<'a>, argument: Syntax<'a>, value: Value<'a>) {
        let (name, item) = (call.called_name().unwrap_or_default(), value.clone().item(Slot::Any));
        let position = call.arguments().iter().position(|other| *other == argument).unwrap_or(0);
        match name {
            "len" | "float" | "int" | "bool" | "range" | "format" => self.go(call, value.number()),
            "str" | "repr" => self.format(call, true, value),
            "sum" | "min" | "max" | "abs" | "round" | "next" => {
                self.meet(&value, call.argument_values());
                self.go(call, item);
            }
            "list" | "tuple" | "sorted" | "reversed" | "iter" => self.go(call, item.map(|item| item.inside(Slot::Any))),
            "enumerate" => self.go(call, item.map(|item| item.inside(Slot::At(1)).inside(Slot::Any))),
            "zip" if argument.kind() == NodeKind::ListSplat => {
                self.go(call, item.map(|it| it.inside(Slot::Any).inside(Slot::Any)))
            }
            "zip" => self.go(call, item.map(|item| item.inside(Slot::At(position)).inside(Slot::Any))),
            "dict" if argument.field_in_parent() == Field::Value => self.go(call, value.inside(Slot::Any)),
            _ => self.unknown(call, value),
        }
    }

    fn enter(&mut self, call: Syntax<'a>, callee: Syntax<'a>, argument: Syntax<'a>, value: Value<'a>) {
        let function = if callee.is_function() { Some(callee) } else { callee.method("__init__") };
        let pairs = function.map(|function| self.program.passed(call, function)).unwrap_or_default();
        match pairs.into_iter().find(|(_, passed)| *passed == argument) {
            Some((parameter, _)) => self.pass_in(call, parameter, value),
            None => self.unknown(call, value),
        }
    }

    /// A call whose result is a tensor that is computed from its arguments.
    fn compute(&mut self, call: Syntax<'a>, value: Value<'a>) {
        self.uses.needs_tensor |= !value.is_number;
        self.meet(&value, tensor_operands(call));
        self.go(call, Value { is_detached: value.is_detached || drops_graph(call), ..value.bare() });
    }

    fn unknown(&mut self, call: Syntax<'a>, value: Value<'a>) {
        let is_pure = self.program.loss_library_frame(call).is_some()
            || self.program.model_run_by(call).is_some()
            || call.receiver().is_some_and(|receiver| self.program.tensor_source(receiver).is_some());
        if is_pure {
            self.uses.needs_device |= !value.is_moved;
        } else {
            self.lose(&value);
        }
        self.compute(call, value);
    }
}

/// The arguments that may be tensors.
fn tensor_operands(call: Syntax<'_>) -> impl Iterator<Item = Syntax<'_>> {
    let is_setting = |value: &Syntax| {
        value.parent().is_some_and(|keyword| matches!(keyword.name(), "dim" | "axis" | "keepdim" | "dtype" | "k"))
    };
    call.argument_values().filter(move |value| !is_setting(value))
}
