//! The calls and attributes that are known not to tell a change.

use super::prover::{Change, Prover};
use crate::dataflow::value::{Slot, Value, exact_slot, shuffled};
use crate::pytorch::operations::{self, Gives};
use crate::syntax::{Field, NodeKind, Syntax};
use crate::types::Type;

impl<'a> Prover<'a, '_> {
    /// `attribute` is one of the value's.
    pub fn member(&mut self, attribute: Syntax<'a>, value: Value<'a>) -> Option<()> {
        let Some(call) = attribute.as_callee() else {
            self.needs_tensor().filter(|_| value.slots.is_empty() && attribute.field_in_parent() != Field::Left)?;
            return match attribute.name() {
                "shape" | "ndim" | "dtype" | "device" | "is_cuda" => Some(()),
                "data" | "indices" => self.operation(attribute, Gives::Detached),
                "T" | "mT" | "values" => self.operation(attribute, Gives::View),
                _ => None,
            };
        };
        if value.slots.is_empty() {
            return self.operation(call, operations::method(attribute.name())?);
        }
        let item = value.clone().item(Slot::Any)?;
        match attribute.name() {
            "append" | "appendleft" | "extend" | "insert" | "update" | "clear" | "keys" => Some(()),
            "pop" | "popleft" | "get" | "setdefault" => {
                self.go(call, value.item(call.arguments().first().map_or(Slot::Any, |key| exact_slot(*key))))
            }
            "copy" => self.go(call, value),
            "values" => self.go(call, item.inside(Slot::Any)),
            "items" => self.go(call, item.inside(Slot::At(1)).inside(Slot::Any)),
            _ => None,
        }
    }

    /// One of PyTorch's operations, with the value as an operand.
    fn operation(&mut self, result: Syntax<'a>, gives: Gives) -> Option<()> {
        self.needs_tensor().filter(|_| !self.may_write(result))?;
        self.is_reduced |= gives == Gives::Reduction;
        match gives {
            Gives::Copy | Gives::Reduction | Gives::Extreme => self.computes(result),
            Gives::View | Gives::Parts => self.go(result, Value::default()),
            Gives::Detached | Gives::Array => self.go(result, (self.change == Change::Clone).then(Value::default)),
            Gives::Constant | Gives::Plain => Some(()),
        }
    }

    /// Whether one of PyTorch's operations may be told to work in place, by a keyword or by position.
    fn may_write(&self, call: Syntax<'a>) -> bool {
        let arguments = call.arguments();
        let position = self.in_place_position(call);
        let is_option = |(at, argument): (usize, &Syntax)| match argument.kind() {
            NodeKind::KeywordArgument => {
                matches!(argument.name(), "out" | "inplace" | "max_norm")
                    && argument.value().is_none_or(|it| !matches!(it.kind(), NodeKind::False | NodeKind::None))
            }
            NodeKind::DictionarySplat => true,
            NodeKind::ListSplat => position.is_some(),
            kind => Some(at) == position && !matches!(kind, NodeKind::False | NodeKind::None),
        };
        arguments.iter().enumerate().any(is_option)
    }

    fn in_place_position(&self, call: Syntax<'a>) -> Option<usize> {
        operations::in_place_position(&self.program.full_name(call.called()?)?)
    }

    /// Whether a call is plainly told to change one of its arguments.
    pub fn writes_into(&self, call: Syntax<'a>, argument: Syntax<'a>) -> bool {
        let (Some(callee), arguments) = (call.called(), call.arguments()) else { return false };
        let is_torch = self.program.full_name(callee).is_some_and(|full| full.starts_with("torch."));
        let option = call.keyword("inplace").or_else(|| arguments.get(self.in_place_position(call)?).copied());
        let is_told = operations::is_in_place(callee.name()) || option.is_some_and(|it| it.kind() == NodeKind::True);
        is_torch && (call.keyword("out") == Some(argument) || is_told && arguments.first() == Some(&argument))
    }

    /// `argument` gives the value to `call`.
    pub fn argument(&mut self, call: Syntax<'a>, argument: Syntax<'a>, value: Value<'a>) -> Option<()> {
        let (program, callee) = (self.program, call.called()?);
        if let Some(function) = program.definition(callee) {
            let (parameter, _) = program.all_passed(call, function)?.into_iter().find(|(_, it)| *it == argument)?;
            return self.bind(parameter, value);
        }
        if let Some(full) = program.full_name(callee) {
            return match operations::function(&full) {
                Some(gives) => self.operation(call, gives),
                None => self.built_in(&full, call, argument, value),
            };
        }
        if let Type::Module { layer: Some(layer), .. } = self.type_of(callee) {
            let may_write = program.alters_modules() || self.change == Change::Clone && layer.may_write_input;
            let gives = if layer.may_return_input { Gives::View } else { Gives::Copy };
            return self.operation(call, gives).filter(|_| !may_write);
        }
        let (receiver, is_last) = (call.receiver()?, call.arguments().last() == Some(&argument));
        match callee.name() {
            "append" | "appendleft" | "insert" if is_last => self.fill(receiver, value.inside(Slot::Any), 1),
            "extend" | "update" if !value.slots.is_empty() && is_last => self.fill(receiver, shuffled(value), 1),
            "format" if receiver.kind() == NodeKind::String => self.format(receiver.text(), call, argument),
            name if self.type_of(receiver).is_tensor() => self.operation(call, operations::method(name)?),
            _ => None,
        }
    }

    fn built_in(&mut self, name: &str, call: Syntax<'a>, argument: Syntax<'a>, value: Value<'a>) -> Option<()> {
        let (arguments, item) = (call.arguments(), value.clone().item(Slot::Any)?);
        match name {
            "float" | "int" | "bool" => return Some(()),
            "print" | "str" | "repr" => return self.shows(),
            "math.exp" | "math.log" | "math.sqrt" | "math.isnan" | "math.isinf" | "math.isfinite" => return Some(()),
            _ if arguments.iter().any(|it| it.is_splat() || it.kind() == NodeKind::KeywordArgument) => return None,
            _ => self.unpacks(&value)?,
        }
        match name {
            "len" => Some(()),
            "sum" | "abs" if item.slots.is_empty() => self.computes(call),
            "min" | "max" if item.slots.is_empty() && (arguments.len() == 1 || value.slots.is_empty()) => {
                self.operation(call, Gives::View)
            }
            "list" | "tuple" | "reversed" => self.go(call, item.inside(Slot::Any)),
            "enumerate" => self.go(call, item.inside(Slot::At(1)).inside(Slot::Any)),
            "zip" => {
                let position = arguments.iter().position(|other| *other == argument)?;
                self.go(call, item.inside(Slot::At(position)).inside(Slot::Any))
            }
            _ => None,
        }
    }

    /// `template.format(…, argument, …)`. A field with a format shows only the number.
    fn format(&self, template: &str, call: Syntax<'a>, argument: Syntax<'a>) -> Option<()> {
        let template = template.replace("{{", "");
        let fields: Vec<_> = template.split('{').skip(1).map(|rest| rest.split('}').next().unwrap_or(rest)).collect();
        let has_format = |field: &&str| {
            field.split_once(':').is_some_and(|(name, format)| !name.contains(['!', '.']) && !format.is_empty())
        };
        let arguments = call.arguments();
        let is_in_order = fields.iter().all(|field| field.is_empty() || field.starts_with([':', '!']))
            && !arguments.iter().any(|it| it.is_splat());
        let takes_number = match arguments.iter().position(|other| *other == argument).filter(|_| is_in_order) {
            Some(position) => fields.get(position).is_some_and(has_format),
            None => fields.iter().all(has_format),
        };
        if takes_number { Some(()) } else { self.shows() }
    }
}
