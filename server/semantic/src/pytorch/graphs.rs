//! Traces a value back to the run of a model that it comes from.

use crate::program::Program;
use crate::syntax::{NodeKind, Syntax};
use crate::values::cuts_graph;

/// Functions and methods whose result has no graph, beyond those of `cuts_graph`.
const WITHOUT_GRAPH: [&str; 30] = [
    "long",
    "int",
    "bool",
    "byte",
    "eq",
    "ne",
    "gt",
    "ge",
    "lt",
    "le",
    "argsort",
    "nonzero",
    "any",
    "all",
    "isnan",
    "isfinite",
    "isclose",
    "allclose",
    "equal",
    "multinomial",
    "sample",
    "tensor",
    "Tensor",
    "one_hot",
    "dim",
    "count_nonzero",
    "bincount",
    "detach_",
    "keys",
    "grad",
];
/// Their second result is indices.
pub const WITH_INDICES: [&str; 7] = ["max", "min", "topk", "sort", "median", "mode", "kthvalue"];
/// How far a value is traced, in assignments and calls.
const DEPTH: u8 = 24;

pub fn drops_graph(node: Syntax) -> bool {
    let is_made_anew =
        |name: &str| WITHOUT_GRAPH.contains(&name) || name.ends_with("_like") || name.starts_with("new_");
    cuts_graph(node)
        || node.called_name().is_some_and(is_made_anew)
        || node.kind() == NodeKind::Attribute && matches!(node.name(), "grad" | "indices" | "device" | "dtype" | "ndim")
}

struct Tracer<'a, 'p> {
    program: &'p Program<'a>,
    /// Whether to go on through `.detach()`, and into code that records no graph.
    ignores_graph: bool,
    seen: Vec<Syntax<'a>>,
    /// The calls that have been entered, each with its function.
    calls: Vec<(Syntax<'a>, Syntax<'a>)>,
}

impl<'a> Tracer<'a, '_> {
    /// `item` is which of the value's items is wanted.
    fn trace(&mut self, node: Syntax<'a>, item: Option<usize>, depth: u8) -> Option<Syntax<'a>> {
        let is_alias = self.ignores_graph && (node.called_name() == Some("detach") || node.name() == "data");
        let depth = depth.checked_sub(1).filter(|_| is_alias || !drops_graph(node))?;
        match node.kind() {
            NodeKind::Identifier => self.variable(node, item, depth),
            NodeKind::Attribute if node.base().text() == "self" => self.variable(node, item, depth),
            NodeKind::Attribute => self.trace(node.object()?, None, depth),
            NodeKind::Subscript => self.trace(node.value()?, node.index()?.text().parse().ok(), depth),
            NodeKind::Call => self.call(node, item, depth),
            NodeKind::Pair | NodeKind::KeywordArgument => self.trace(node.value()?, None, depth),
            _ if node.is_comprehension() => self.trace(node.body()?, None, depth),
            _ if node.is_sequence() && item.is_some() => self.trace(*node.children().get(item?)?, None, depth),
            NodeKind::ConditionalExpression => {
                node.children().into_iter().step_by(2).find_map(|it| self.trace(it, item, depth))
            }
            NodeKind::ParenthesizedExpression => self.trace(node.children().pop()?, item, depth),
            NodeKind::BinaryOperator if node.left()?.kind() == NodeKind::String => None,
            NodeKind::BinaryOperator
            | NodeKind::UnaryOperator
            | NodeKind::Tuple
            | NodeKind::List
            | NodeKind::ExpressionList
            | NodeKind::Dictionary => node.children().into_iter().find_map(|part| self.trace(part, None, depth)),
            _ => None,
        }
    }

    fn variable(&mut self, name: Syntax<'a>, item: Option<usize>, depth: u8) -> Option<Syntax<'a>> {
        let binding = self.program.binding(name).filter(|binding| !self.seen.contains(&binding.target))?;
        self.seen.push(binding.target);
        if binding.is_parameter() {
            let &(call, function) = self.calls.iter().rfind(|(_, function)| *function == binding.target.scope())?;
            let passed = self.program.passed(call, function).into_iter().find(|(it, _)| *it == binding.target);
            return self.trace(passed?.1, item, depth);
        }
        let (value, position) = binding.assigned()?;
        let is_augmented = binding.by.kind() == NodeKind::AugmentedAssignment;
        let found = self.trace(value, position.or(item), depth);
        found
            .or_else(|| self.trace(binding.target, None, depth).filter(|_| is_augmented))
            .filter(|_| self.ignores_graph || self.program.records(value))
    }

    fn call(&mut self, call: Syntax<'a>, item: Option<usize>, depth: u8) -> Option<Syntax<'a>> {
        let (program, name) = (self.program, call.called_name()?);
        if WITH_INDICES.contains(&name) && item == Some(1) {
            return None;
        }
        if let Some(model) = program.model_run_by(call) {
            let has_graph = self.ignores_graph || program.records(call) && !program.may_be_frozen(model);
            return (has_graph && !self.returns_no_output(call, item)).then_some(call);
        }
        let origins = program.origins(call.called()?);
        let forward =
            |made: &Syntax<'a>| program.class_hierarchy(program.class_of(*made)?).find_map(|it| it.method("forward"));
        let function = program.callee(call).filter(|callee| callee.is_function());
        if let Some(function) = function.or_else(|| origins.iter().find_map(forward)) {
            let returned = function.returned().next_back().filter(|value| !drops_graph(program.resolved(*value)))?;
            self.calls.push((call, function));
            let found = self.trace(returned, item, depth);
            self.calls.pop();
            return found.filter(|_| self.ignores_graph || program.records(returned));
        }
        let is_torch = |origin: &Syntax<'a>| {
            let name = program.qualified(origin.called().unwrap_or(*origin));
            name.is_some_and(|name| name.starts_with("torch.nn."))
        };
        if program.is_call_into(call, "torch")
            || origins.iter().any(is_torch)
            || call.receiver().is_none() && (name == "sum" || self.is_differentiable(call))
        {
            return self.arguments(call, depth);
        }
        self.trace(call.receiver()?, None, depth)
    }

    /// Whether the user's `forward` gives a number, a tensor without a graph or one of its inputs.
    fn returns_no_output(&self, call: Syntax<'a>, item: Option<usize>) -> bool {
        let program = self.program;
        let Some(returned) = program.returned_by(call) else { return false };
        let part = item.filter(|_| returned.is_sequence()).and_then(|item| returned.children().get(item).copied());
        let made = program.resolved(part.unwrap_or(returned));
        let is_input = made.calls().next().is_none()
            && made.base().text() != "self"
            && program.binding(made.base()).is_some_and(|binding| binding.is_parameter());
        program.is_number(made) || drops_graph(made) && !self.ignores_graph || part.is_some() && is_input
    }

    /// Whether the program calls `backward()` on a result of the same unknown function.
    fn is_differentiable(&self, call: Syntax<'a>) -> bool {
        let losses = self.program.calls("backward").filter_map(Syntax::receiver);
        let mut callees = losses.filter_map(|loss| self.program.resolved(loss).called());
        let Some(own) = call.called() else { return false };
        callees.any(|callee| callee.text() == own.text() && self.program.owner(callee) == self.program.owner(own))
    }

    fn arguments(&mut self, call: Syntax<'a>, depth: u8) -> Option<Syntax<'a>> {
        call.arguments().into_iter().find_map(|argument| self.trace(argument, None, depth))
    }
}

impl<'a> Program<'a> {
    /// The run of a model whose graph this value has.
    pub fn graph_source(&self, value: Syntax<'a>) -> Option<Syntax<'a>> {
        self.source(value, false)
    }

    /// The run of a model that this tensor was computed from, with or without a graph.
    pub fn tensor_source(&self, value: Syntax<'a>) -> Option<Syntax<'a>> {
        self.source(value, true)
    }

    fn source(&self, value: Syntax<'a>, ignores_graph: bool) -> Option<Syntax<'a>> {
        let mut tracer = Tracer { program: self, ignores_graph, seen: Vec::new(), calls: Vec::new() };
        self.memos.source.get((value, ignores_graph), || tracer.trace(value, None, DEPTH))
    }
}
