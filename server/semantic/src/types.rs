//! Works out what an expression is on every way to it.

use rustc_hash::FxHashMap;

use crate::binding::Binding;
use crate::budget::spend;
use crate::program::Program;
use crate::pytorch::operations::{self, Gives};
use crate::syntax::{Field, NodeKind, Syntax};
use crate::values::{RETURN_SELF, is_no_tensor};

#[derive(Clone, PartialEq)]
pub enum Type {
    /// What a variable in a loop is assumed to be at first.
    Never,
    Number,
    Scalar,
    Tensor,
    Tuple(Vec<Type>),
    List(Box<Type>),
    /// A module, with what calling it gives. It is a `layer` if none of the user's code runs then.
    Module {
        gives: Box<Type>,
        layer: Option<Layer>,
    },
    /// What a model of Transformers returns.
    ModelOutput,
    /// On some way to it, it is no tensor.
    Other,
    Unknown,
}

/// What one of PyTorch's own layers does with the storage of its input.
#[derive(Clone, Copy, PartialEq)]
pub struct Layer {
    pub may_return_input: bool,
    pub may_write_input: bool,
}

impl Layer {
    fn or(self, other: Layer) -> Layer {
        Layer {
            may_return_input: self.may_return_input || other.may_return_input,
            may_write_input: self.may_write_input || other.may_write_input,
        }
    }

    fn then(self, next: Layer) -> Layer {
        Layer {
            may_return_input: self.may_return_input && next.may_return_input,
            may_write_input: self.may_write_input || self.may_return_input && next.may_write_input,
        }
    }
}

impl Type {
    pub fn is_tensor(&self) -> bool {
        matches!(self, Type::Tensor | Type::Scalar)
    }

    /// A copy that is paid for, as a tuple that goes into itself in a loop grows by a power.
    fn counted_copy(&self) -> Type {
        spend(size_of::<Type>());
        match self {
            Type::Tuple(items) => Type::Tuple(items.iter().map(Type::counted_copy).collect()),
            Type::List(item) => Type::List(Box::new(item.counted_copy())),
            Type::Module { gives, layer } => Type::module(gives.counted_copy(), *layer),
            _ => self.clone(),
        }
    }

    fn module(gives: Type, layer: Option<Layer>) -> Type {
        Type::Module { gives: Box::new(gives), layer }
    }

    fn or(self, other: Type) -> Type {
        match (self, other) {
            (a, b) if a == b => a,
            (Type::Never, it) | (it, Type::Never) => it,
            (a, b) if a.is_tensor() && b.is_tensor() => Type::Tensor,
            (Type::Unknown, it) | (it, Type::Unknown) if it.is_tensor() => Type::Unknown,
            (Type::Tuple(a), Type::Tuple(b)) if a.len() == b.len() => {
                Type::Tuple(a.into_iter().zip(b).map(|(a, b)| a.or(b)).collect())
            }
            (Type::Module { gives: a, layer }, Type::Module { gives: b, layer: other }) => {
                Type::module(a.or(*b), layer.zip(other).map(|(a, b)| a.or(b)))
            }
            _ => Type::Other,
        }
    }

    /// `None` for any position.
    fn item(self, position: Option<usize>) -> Type {
        match (self, position) {
            (Type::Never, _) => Type::Never,
            (Type::Tensor | Type::Scalar, _) => Type::Tensor,
            (Type::List(item), _) => *item,
            (Type::Tuple(items), Some(position)) => items.into_iter().nth(position).unwrap_or(Type::Unknown),
            (Type::Tuple(items), None) => items.into_iter().fold(Type::Never, Type::or),
            _ => Type::Unknown,
        }
    }

    fn operated(self, operator: &str, right: Type) -> Type {
        match (self, right) {
            (Type::Never, _) | (_, Type::Never) => Type::Never,
            (Type::Number, Type::Number) => Type::Number,
            (Type::Scalar | Type::Number, Type::Scalar | Type::Number) => Type::Scalar,
            (Type::Tensor | Type::Scalar, _) => Type::Tensor,
            (_, Type::Tensor | Type::Scalar) if operator != "%" => Type::Tensor,
            (Type::Other, _) | (_, Type::Other) => Type::Other,
            _ => Type::Unknown,
        }
    }
}

/// What an edit takes a value to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Tensor,
    Scalar,
    /// A list or tuple of tensors.
    Tensors,
    /// A tuple of tensors.
    Tuple,
}

pub struct Inference<'a, 'p> {
    program: &'p Program<'a>,
    /// For the targets that are being worked out: what each is taken to be, and whether that was relied on.
    assumed: FxHashMap<Syntax<'a>, (Type, bool)>,
    /// The targets that have been worked out under those assumptions.
    known: FxHashMap<Syntax<'a>, Type>,
    in_order: Vec<Syntax<'a>>,
}

impl<'a, 'p> Inference<'a, 'p> {
    pub fn of(program: &'p Program<'a>) -> Self {
        Inference { program, assumed: FxHashMap::default(), known: FxHashMap::default(), in_order: Vec::new() }
    }

    pub fn value_or_target(&mut self, node: Syntax<'a>) -> Type {
        if Binding::of(node).is_some() { self.target(node) } else { self.value(node) }
    }

    pub fn value(&mut self, node: Syntax<'a>) -> Type {
        self.infer(node).unwrap_or(Type::Unknown)
    }

    fn any_of(&mut self, nodes: impl IntoIterator<Item = Syntax<'a>>) -> Type {
        nodes.into_iter().map(|node| self.value(node)).fold(Type::Never, Type::or)
    }

    fn infer(&mut self, node: Syntax<'a>) -> Option<Type> {
        let parts = node.children();
        Some(match node.kind() {
            NodeKind::Integer | NodeKind::Float => Type::Number,
            NodeKind::None
            | NodeKind::True
            | NodeKind::False
            | NodeKind::String
            | NodeKind::Dictionary
            | NodeKind::DictionaryComprehension => Type::Other,
            NodeKind::Identifier => self.variable(node)?,
            NodeKind::Attribute => self.attribute(node)?,
            NodeKind::Call => self.call(node)?,
            NodeKind::ParenthesizedExpression | NodeKind::Assignment | NodeKind::NamedExpression => {
                self.value(*parts.last()?)
            }
            _ if parts.iter().any(|part| part.is_splat()) => return None,
            NodeKind::UnaryOperator => self.value(*parts.last()?),
            NodeKind::BinaryOperator => self.value(parts[0]).operated(node.operator(), self.value(*parts.last()?)),
            NodeKind::ConditionalExpression => self.any_of(parts.into_iter().step_by(2)),
            NodeKind::BooleanOperator => self.any_of(parts),
            NodeKind::Tuple | NodeKind::ExpressionList => {
                Type::Tuple(parts.into_iter().map(|part| self.value(part)).collect())
            }
            NodeKind::List => Type::List(Box::new(self.any_of(parts))),
            NodeKind::ListComprehension => Type::List(Box::new(self.value(node.body()?))),
            NodeKind::Subscript => match (self.value(parts[0]), node.index()?) {
                (whole @ (Type::Tuple(_) | Type::List(_)), key) if key.kind() == NodeKind::Slice => {
                    Type::List(Box::new(whole.item(None)))
                }
                (whole, key) => whole.item(key.text().parse().ok()),
            },
            _ => return None,
        })
    }

    fn variable(&mut self, read: Syntax<'a>) -> Option<Type> {
        let targets = self.program.reaching(read);
        match self.targets(&targets)? {
            // Any other reader may add to it.
            Type::List(_) if self.program.readers(read) != [read] => None,
            Type::Unknown if self.is_backpropagated(read, &targets) => Some(Type::Tensor),
            found => Some(found),
        }
    }

    /// Whether `backward()` is called on the same value, in a block around the read.
    fn is_backpropagated(&self, read: Syntax<'a>, targets: &[Syntax<'a>]) -> bool {
        self.program.readers(read).into_iter().any(|other| {
            let call = other.method_call().filter(|call| call.called_name() == Some("backward"));
            let block = call.and_then(Syntax::parent).filter(|it| it.is_statement()).and_then(Syntax::parent);
            block.is_some_and(|block| block.contains(read))
                && targets.len() == 1
                && self.program.reaching(other) == targets
        })
    }

    fn targets(&mut self, targets: &[Syntax<'a>]) -> Option<Type> {
        targets.iter().map(|target| self.target(*target)).reduce(Type::or)
    }

    /// A value may come round a loop to its own target, so this is repeated until it settles.
    fn target(&mut self, target: Syntax<'a>) -> Type {
        if let Some((assumed, is_relied_on)) = self.assumed.get_mut(&target) {
            *is_relied_on = true;
            return assumed.counted_copy();
        }
        if !self.known.contains_key(&target) {
            let found = self.settled(target);
            self.known.insert(target, found);
            self.in_order.push(target);
        }
        self.known[&target].counted_copy()
    }

    fn settled(&mut self, target: Syntax<'a>) -> Type {
        let (mut assumed, earlier) = (Type::Never, self.in_order.len());
        for _ in 0..4 {
            self.assumed.insert(target, (assumed.clone(), false));
            let found = self.assigned(target).unwrap_or(Type::Unknown);
            if !self.assumed.remove(&target).is_some_and(|(_, is_relied_on)| is_relied_on) || found == assumed {
                return found;
            }
            // What was worked out since may rest on the wrong assumption.
            self.in_order.drain(earlier..).for_each(|it| drop(self.known.remove(&it)));
            assumed = found;
        }
        Type::Other
    }

    fn assigned(&mut self, target: Syntax<'a>) -> Option<Type> {
        let by = target.parent()?;
        Some(match by.kind() {
            NodeKind::Assignment => self.value(by.right()?),
            NodeKind::NamedExpression => self.value(by),
            NodeKind::AugmentedAssignment => self.value(target).operated(by.operator(), self.value(by.right()?)),
            NodeKind::ForStatement | NodeKind::ForInClause => self.value(by.right()?).item(None),
            NodeKind::PatternList | NodeKind::TuplePattern | NodeKind::ListPattern => {
                let position = by.children().iter().position(|part| *part == target);
                self.assigned(by)?.item(position.filter(|_| !by.text().contains('*')))
            }
            _ if Binding::of(target)?.is_parameter() => self.any_of(self.program.all_arguments(target)?),
            _ => return None,
        })
    }

    fn attribute(&mut self, node: Syntax<'a>) -> Option<Type> {
        let object = node.object()?;
        if object.text() == "self" {
            let targets: Vec<_> = self.program.bindings(node).map(|binding| binding.target).collect();
            return self.targets(&targets).filter(|found| !matches!(found, Type::List(_)));
        }
        match (self.value(object), node.name()) {
            (Type::Never, _) => Some(Type::Never),
            (Type::Tensor | Type::Scalar, "T" | "mT" | "data")
            | (Type::ModelOutput, "logits" | "last_hidden_state") => Some(Type::Tensor),
            _ => None,
        }
    }

    fn call(&mut self, call: Syntax<'a>) -> Option<Type> {
        let (program, callee, name) = (self.program, call.called()?, call.called_name().unwrap_or_default());
        if let Some(definition) = program.definition(callee) {
            return if definition.is_function() { Some(self.result(definition)) } else { self.instance(definition) };
        }
        if let Some(found) = program.full_name(callee).and_then(|full| self.library_call(call, &full)) {
            return Some(found);
        }
        match call.receiver().map(|receiver| self.value(receiver)) {
            Some(Type::Never) => return Some(Type::Never),
            Some(Type::Scalar) if matches!(name, "detach" | "clone" | "cpu" | "float") => return Some(Type::Scalar),
            Some(Type::Tensor | Type::Scalar) => return Some(given(operations::method(name)?, call.arguments().len())),
            Some(module @ Type::Module { .. }) if RETURN_SELF.contains(&name) => return Some(module),
            _ if is_no_tensor(call) => return Some(Type::Other),
            Some(Type::Other) => return Some(Type::Other),
            _ => {}
        }
        match self.value(callee) {
            Type::Never => Some(Type::Never),
            Type::Module { gives, .. } if !program.alters_modules() => Some(*gives),
            _ => None,
        }
    }

    /// What a function returns.
    fn result(&mut self, function: Syntax<'a>) -> Type {
        let mut returns = function.own_statements().into_iter().filter(|it| it.kind() == NodeKind::ReturnStatement);
        let gives_none = returns.any(|it| it.children().is_empty()) || !function.body().is_some_and(always_returns);
        if gives_none { Type::Other } else { self.any_of(function.returned()) }
    }

    /// Only a direct subclass of `nn.Module` is understood.
    fn instance(&mut self, class: Syntax<'a>) -> Option<Type> {
        let [base] = class.field(Field::Superclasses)?.children()[..] else { return None };
        let forward = class.method("forward").filter(|forward| self.program.is_plain_definition(*forward))?;
        (self.program.full_name(base)? == "torch.nn.Module" && class.method("__call__").is_none())
            .then(|| Type::module(self.result(forward), None))
    }

    fn library_call(&mut self, call: Syntax<'a>, full: &str) -> Option<Type> {
        let arguments = call.arguments();
        if let Some(gives) = operations::function(full).filter(|_| call.keyword("return_indices").is_none()) {
            let is_scalar = operations::is_loss_function(full) && self.reduces(call, 2);
            let is_spread = arguments.iter().any(|argument| argument.is_splat());
            let options = if is_spread { 1 } else { arguments.len().saturating_sub(1) };
            return Some(if is_scalar { Type::Scalar } else { given(gives, options) });
        }
        Some(match full.rsplit_once('.').unwrap_or(("", full)) {
            ("", "len" | "int" | "float") => Type::Number,
            ("", "range") => Type::List(Box::new(Type::Number)),
            ("torch", "compile") | ("torch.nn" | "torch.nn.parallel", "DataParallel" | "DistributedDataParallel") => {
                let Type::Module { gives, .. } = self.value(*arguments.first()?) else { return None };
                // Each device gives a part of the result.
                Type::module(if gives.is_tensor() { Type::Tensor } else { Type::Unknown }, None)
            }
            ("torch.nn", name) => self.layer(call, name)?,
            ("torchvision.models", name) if operations::is_classifier(name) => Type::module(Type::Tensor, None),
            (class, "from_pretrained") if class.starts_with("transformers.") && class.contains("Model") => {
                Type::module(Type::ModelOutput, None)
            }
            _ => return None,
        })
    }

    fn layer(&mut self, made: Syntax<'a>, name: &str) -> Option<Type> {
        let pair = |second| Type::Tuple(vec![Type::Tensor, second]);
        let gives = match name {
            "Sequential" => {
                let layers: Vec<_> = made.arguments().into_iter().map(|layer| self.value(layer)).collect();
                let Type::Module { gives, .. } = layers.last()? else { return None };
                let own = layers.iter().map(|it| if let Type::Module { layer, .. } = it { *layer } else { None });
                return Some(Type::module(*gives.clone(), own.reduce(|first, next| Some(first?.then(next?)))?));
            }
            "RNN" | "GRU" | "LSTMCell" => pair(Type::Tensor),
            "LSTM" => pair(pair(Type::Tensor)),
            "MultiheadAttention" => pair(Type::Unknown),
            _ if operations::is_loss_layer(name) && self.reduces(made, 0) => Type::Scalar,
            _ if made.keyword("return_indices").is_some() => return None,
            _ if operations::is_loss_layer(name) || operations::is_plain_layer(name) => Type::Tensor,
            _ => return None,
        };
        let is_number = |it: Syntax| matches!(it.kind(), NodeKind::Float | NodeKind::False);
        let may_write_input = operations::can_work_in_place(name)
            && (!made.argument_values().all(is_number) || self.program.attributes("inplace").next().is_some());
        Some(Type::module(gives, Some(Layer { may_return_input: operations::may_return_input(name), may_write_input })))
    }

    /// Whether a loss is a scalar. Arguments after the first `operands` may say otherwise.
    fn reduces(&self, call: Syntax<'a>, operands: usize) -> bool {
        let keeps_default = |(position, argument): (usize, Syntax)| match (argument.kind(), argument.name()) {
            (NodeKind::KeywordArgument, "reduction") => argument.value().is_some_and(|kind| {
                matches!(kind.text().trim_matches(['"', '\'']), "mean" | "sum" | "batchmean")
                    && kind.kind() == NodeKind::String
            }),
            (NodeKind::KeywordArgument, name) => name != "reduce",
            _ => position < operands && !argument.is_splat(),
        };
        call.arguments().into_iter().enumerate().all(keeps_default)
            && self.program.attributes("reduction").next().is_none()
    }
}

impl<'a> Program<'a> {
    /// Whether an expression or an assignment's target has a form. `was_measured` if a run found it so, which counts
    /// unless the code can give something else.
    pub fn is_shown_to_be(&self, value: Syntax<'a>, form: Form, was_measured: bool) -> bool {
        let is_tensor = |it: &Type| it.is_tensor() || was_measured && *it == Type::Unknown;
        let Some(found) = self.bounded(|| Inference::of(self).value_or_target(value)) else { return false };
        match (found, form) {
            (Type::Unknown, _) => was_measured,
            (Type::Tensor, Form::Scalar) => was_measured,
            (Type::Scalar | Type::Tensor, Form::Tensor | Form::Scalar) => true,
            (Type::Tuple(items), Form::Tensors | Form::Tuple) => items.iter().all(is_tensor),
            (Type::List(item), Form::Tensors) => is_tensor(&item),
            _ => false,
        }
    }

    /// What is called to make the one object that a variable, or an attribute of `self`, can be.
    fn only_class(&self, name: Syntax<'a>) -> Option<Syntax<'a>> {
        let inner = |node: &Syntax<'a>| match node.kind() {
            NodeKind::Identifier => match self.reaching(*node)[..] {
                [only] if Binding::of(only)?.is_parameter() => {
                    self.all_arguments(only).filter(|it| it.len() == 1)?.pop()
                }
                [only] => Binding::of(only)?.value(),
                _ => None,
            },
            NodeKind::Attribute if node.object()?.text() == "self" => {
                match self.bindings(*node).collect::<Vec<_>>()[..] {
                    [only] => only.value(),
                    _ => None,
                }
            }
            _ => node.receiver().filter(|_| node.called_name().is_some_and(|name| RETURN_SELF.contains(&name))),
        };
        std::iter::successors(Some(name), inner).take(16).last()?.called()
    }

    /// The user's method that calling a module surely runs.
    pub(crate) fn own_forward(&self, module: Syntax<'a>) -> Option<Syntax<'a>> {
        self.definition(self.only_class(module)?)?.method("forward")
    }

    /// Whether a call is `scale` of a `GradScaler`, which only multiplies.
    pub(crate) fn scales_loss(&self, call: Syntax<'a>) -> bool {
        let scaler = call.receiver().filter(|_| call.called_name() == Some("scale"));
        let class = scaler.and_then(|it| self.full_name(self.only_class(it)?));
        class.is_some_and(|class| class.starts_with("torch.") && class.ends_with(".GradScaler"))
    }

    /// Whether a hook or another `forward` may change what calling a module does.
    pub(crate) fn alters_modules(&self) -> bool {
        let hooks =
            ["register_forward_hook", "register_forward_pre_hook", "register_module_forward_hook", "add_module"];
        hooks.iter().any(|name| self.mentions(name).next().is_some())
            || self.attributes("forward").any(|it| it.field_in_parent() == Field::Left)
    }
}

/// `options` is the number of arguments beside the first operand.
fn given(gives: Gives, options: usize) -> Type {
    match gives {
        Gives::Reduction | Gives::Extreme if options == 0 => Type::Scalar,
        Gives::Extreme => Type::Unknown,
        Gives::Parts => Type::List(Box::new(Type::Tensor)),
        Gives::Array | Gives::Plain => Type::Other,
        _ => Type::Tensor,
    }
}

fn always_returns(block: Syntax) -> bool {
    let Some(last) = block.children().pop() else { return false };
    let branches = last.walk(|it| it.kind().is_clause() || it.kind() == NodeKind::Block);
    match last.kind() {
        NodeKind::ReturnStatement | NodeKind::RaiseStatement => true,
        NodeKind::IfStatement if !branches.iter().any(|it| it.kind() == NodeKind::ElseClause) => false,
        NodeKind::IfStatement | NodeKind::WithStatement => {
            branches.into_iter().filter(|it| it.kind() == NodeKind::Block).all(always_returns)
        }
        _ => false,
    }
}
