//! Traces a tensor back, through views, variables and calls, to the expressions that made its storage.

use rustc_hash::FxHashSet;

use crate::binding::Binding;
use crate::program::Program;
use crate::pytorch::operations::{self, Gives};
use crate::syntax::{NodeKind, Syntax};
use crate::types::{Inference, Type};

#[derive(Default)]
pub struct Makers<'a> {
    /// The expressions that give the storage first.
    pub expressions: Vec<Syntax<'a>>,
    /// The targets of `+=`, which makes a tensor if the variable had a number.
    pub sums: Vec<Syntax<'a>>,
    /// The targets that it has been assigned to on the way.
    pub variables: Vec<Syntax<'a>>,
    /// The user's functions that have returned it, each with its call.
    pub returns: Vec<(Syntax<'a>, Syntax<'a>)>,
    /// The functions that it has come into from outside, through a parameter or a variable that is not their own.
    borrowers: Vec<Syntax<'a>>,
    /// It may come from code that is not in view, which may have kept it.
    pub is_out_of_view: bool,
    /// It may be what other code is known to keep, such as a gradient, or a variable of another file.
    pub is_shared: bool,
}

struct Tracer<'a, 'p> {
    program: &'p Program<'a>,
    types: Inference<'a, 'p>,
    /// Each with the position of the wanted item, if that is known.
    pending: Vec<(Syntax<'a>, Option<usize>)>,
    seen: FxHashSet<(Syntax<'a>, Option<usize>)>,
    found: Makers<'a>,
}

impl<'a> Makers<'a> {
    /// For an expression that gives a tensor, or a container of them.
    pub fn of(program: &Program<'a>, value: Syntax<'a>) -> Self {
        let (pending, seen, found) = (vec![(value, None)], FxHashSet::default(), Makers::default());
        let mut tracer = Tracer { program, types: Inference::of(program), pending, seen, found };
        while let Some((node, position)) = tracer.pending.pop() {
            if tracer.seen.insert((node, position)) && tracer.step(node, position).is_none() {
                tracer.found.is_out_of_view = true;
                tracer.found.expressions.push(node);
            }
        }
        tracer.found
    }

    /// Whether the functions that return it make it anew in each call, so that no other call can give it.
    pub fn is_made_in_calls(&self) -> bool {
        self.returns.iter().all(|(function, _)| !self.borrowers.contains(function))
    }
}

impl<'a> Tracer<'a, '_> {
    /// Always `Some`, so that it can end a step.
    fn go(&mut self, nodes: impl IntoIterator<Item = Syntax<'a>>, position: Option<usize>) -> Option<()> {
        self.pending.extend(nodes.into_iter().map(|node| (node, position)));
        Some(())
    }

    fn made_by(&mut self, node: Syntax<'a>) -> Option<()> {
        self.found.expressions.push(node);
        Some(())
    }

    /// `None` where the value comes out of what is not understood.
    fn step(&mut self, node: Syntax<'a>, position: Option<usize>) -> Option<()> {
        let parts = node.children();
        match node.kind() {
            NodeKind::Integer | NodeKind::Float | NodeKind::String => Some(()),
            NodeKind::None | NodeKind::True | NodeKind::False => Some(()),
            NodeKind::Identifier => self.variable(node, position),
            NodeKind::Attribute => self.attribute(node),
            NodeKind::Call => self.call(node, position),
            NodeKind::Subscript => self.go(node.value(), node.index()?.text().parse().ok()),
            NodeKind::UnaryOperator if node.operator() == "+" => self.go(parts, None),
            NodeKind::BinaryOperator
                if !matches!(self.types.value(node), Type::Tensor | Type::Scalar | Type::Number) =>
            {
                // Lists that are joined or repeated keep their items.
                let is_joined = matches!(node.operator(), "+" | "*" | "|");
                self.go(parts.into_iter().filter(|_| is_joined), None);
                self.made_by(node)
            }
            NodeKind::BinaryOperator | NodeKind::UnaryOperator | NodeKind::ComparisonOperator => self.made_by(node),
            NodeKind::ParenthesizedExpression | NodeKind::NamedExpression | NodeKind::Assignment => {
                self.go(parts.last().copied(), position)
            }
            NodeKind::BooleanOperator => self.go(parts, position),
            NodeKind::ConditionalExpression => self.go(parts.into_iter().step_by(2), position),
            NodeKind::Tuple | NodeKind::ExpressionList if !parts.iter().any(|part| part.is_splat()) => {
                match position.and_then(|position| parts.get(position)) {
                    Some(item) => self.go([*item], None),
                    None => self.go(parts, None),
                }
            }
            NodeKind::Pair | NodeKind::KeywordArgument => self.go(node.value(), None),
            _ if node.is_comprehension() => self.go(node.body(), None),
            _ if node.is_display() || node.is_splat() => self.go(parts, None),
            _ => None,
        }
    }

    fn variable(&mut self, read: Syntax<'a>, position: Option<usize>) -> Option<()> {
        let targets = self.program.reaching(read);
        self.found.is_shared |= targets.is_empty() || !self.program.is_private_variable(read);
        // A container may have been given other items since it was made.
        self.found.is_out_of_view |= matches!(self.types.value(read), Type::Unknown | Type::Other);
        for target in targets {
            let is_own = self.program.owner(target) == Some(read.scope())
                && Binding::of(target).is_some_and(|binding| !binding.is_parameter());
            self.found.borrowers.extend((!is_own).then_some(read.scope()));
            self.found.variables.push(target);
            if self.assigned(target, position).is_none() {
                self.found.is_shared = true;
            }
        }
        Some(())
    }

    fn assigned(&mut self, target: Syntax<'a>, position: Option<usize>) -> Option<()> {
        let binding = Binding::of(target)?;
        match binding.by.kind() {
            _ if binding.is_parameter() => self.go(self.program.all_arguments(target)?, position),
            NodeKind::AugmentedAssignment => {
                self.found.sums.push(target);
                self.go([target], position)
            }
            NodeKind::NamedExpression => self.go([binding.by], position),
            NodeKind::Assignment if binding.by.left() == Some(target) => self.go(binding.by.right(), position),
            NodeKind::Assignment => {
                let left = binding.by.left()?;
                let own = left.children().iter().position(|part| *part == target);
                self.go(binding.by.right(), own.filter(|_| !left.text().contains('*')))
            }
            _ => self.go([binding.by.right()?], None),
        }
    }

    fn attribute(&mut self, attribute: Syntax<'a>) -> Option<()> {
        let object = attribute.object()?;
        self.go([object], None);
        match (self.types.value(object), attribute.name()) {
            (Type::ModelOutput, "loss" | "logits" | "last_hidden_state") => Some(()),
            (Type::Tensor | Type::Scalar, "T" | "mT" | "data") => Some(()),
            (Type::Tensor | Type::Scalar | Type::Module { .. }, _) | (_, "grad") => {
                self.found.is_shared = true;
                Some(())
            }
            _ => None,
        }
    }

    fn call(&mut self, call: Syntax<'a>, position: Option<usize>) -> Option<()> {
        let (program, callee) = (self.program, call.called()?);
        if let Some(function) = program.definition(callee).filter(|it| it.is_function()) {
            return self.enter(function, call, position);
        }
        if let Type::Module { gives, layer } = self.types.value(callee) {
            return match (layer, program.own_forward(callee)) {
                _ if program.alters_modules() => None,
                (Some(layer), _) if layer.may_return_input => self.go(call.arguments(), position),
                (None, Some(forward)) => self.enter(forward, call, position),
                (None, None) if *gives != Type::ModelOutput => None,
                _ => self.made_by(call),
            };
        }
        let (gives, operands) = match program.full_name(callee).and_then(|full| operations::function(&full)) {
            Some(gives) if callee.name() == "einsum" => (gives, call.arguments()),
            Some(gives) => (gives, vec![call.keyword("input").or(call.arguments().first().copied())?]),
            None if program.full_name(callee).as_deref() == Some("sum") => return self.made_by(call),
            None => {
                let (receiver, name) = (call.receiver()?, callee.name());
                let gives = if operations::is_in_place(name) { Gives::View } else { operations::method(name)? };
                self.found.is_out_of_view |= !self.types.value(receiver).is_tensor();
                (gives, vec![receiver])
            }
        };
        self.go(call.keyword("out"), None);
        self.found.is_shared |= call.arguments().iter().any(|it| it.kind() == NodeKind::DictionarySplat);
        match gives {
            Gives::Copy | Gives::Reduction | Gives::Extreme | Gives::Constant | Gives::Plain => self.made_by(call),
            Gives::View | Gives::Parts | Gives::Detached | Gives::Array => self.go(operands, None),
        }
    }

    fn enter(&mut self, function: Syntax<'a>, call: Syntax<'a>, position: Option<usize>) -> Option<()> {
        self.found.returns.push((function, call));
        self.go(function.returned(), position)
    }
}
