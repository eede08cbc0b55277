//! Tells which calls run a model whose parameters record a graph.

use crate::program::{Program, each};
use crate::syntax::{Field, NodeKind, Syntax};
use crate::values::RETURN_SELF;

/// Layers of `torch.nn` that have parameters, or wrap what has, by how their names start.
const WEIGHTED: [&str; 13] = [
    "Sequential",
    "Linear",
    "Lazy",
    "Bilinear",
    "Conv",
    "Embedding",
    "RNN",
    "LSTM",
    "GRU",
    "Transformer",
    "MultiheadAttention",
    "DataParallel",
    "DistributedDataParallel",
];

impl<'a> Program<'a> {
    /// Whether a class derives from `nn.Module`, or from a well-known subclass.
    pub fn is_module_class(&self, class: Syntax<'a>) -> bool {
        self.bases(class).any(|base| match base.name() {
            "Module" | "Sequential" => self.qualified(base).is_some_and(|name| name.starts_with("torch.")),
            name => matches!(name, "LightningModule" | "MessagePassing") || name.ends_with("PreTrainedModel"),
        })
    }

    /// The model that a call runs.
    pub fn model_run_by(&self, call: Syntax<'a>) -> Option<Syntax<'a>> {
        let callee = if call.called_name()? == "forward" { call.receiver() } else { call.called() };
        self.memos.model_run_by.get(call, || callee.filter(|callee| self.is_model(*callee, 3)))
    }

    fn is_model(&self, object: Syntax<'a>, depth: u8) -> bool {
        if object.text() == "self" {
            return object.class().is_some_and(|class| self.is_module_class(class));
        }
        let known = self.construction(object).filter(|_| depth > 0).and_then(|made| self.makes_model(made, depth));
        known.unwrap_or_else(|| self.is_treated_as_model(object) || depth > 0 && self.is_given_model(object, depth))
    }

    /// `None` where the call does not say.
    fn makes_model(&self, made: Syntax<'a>, depth: u8) -> Option<bool> {
        let name = made.called_name()?;
        if let Some(own) = self.callee(made) {
            return match own.kind() {
                NodeKind::ClassDefinition if self.is_module_class(own) => Some(self.has_weights(own)),
                NodeKind::ClassDefinition => own.field(Field::Superclasses).is_none().then_some(false),
                _ => own.returned().any(|value| self.is_model(value, depth - 1)).then_some(true),
            };
        }
        let full = self.qualified(made.called()?)?;
        match full.split('.').next()? {
            "torch" if full.starts_with("torch.nn.") => Some(WEIGHTED.iter().any(|layer| name.starts_with(layer))),
            "torch" if name == "compile" => Some(self.is_model(*made.arguments().first()?, depth - 1)),
            "torchvision" => Some(full.starts_with("torchvision.models.")),
            "timm" => Some(name == "create_model"),
            "transformers" => Some((full.contains("Model") || full.contains("For")) && !full.contains(".TF")),
            "torchmetrics" | "tensorflow" | "keras" | "flax" | "onnxruntime" => Some(false),
            _ => None,
        }
    }

    fn has_weights(&self, class: Syntax<'a>) -> bool {
        let is_layer = |name: &str| name.starts_with(char::is_uppercase) && !name.ends_with("Loss");
        let makes_layer =
            |call: Syntax| call.called_name().is_some_and(|name| is_layer(name) || name == "from_pretrained");
        self.class_hierarchy(class).any(|class| class.calls().any(makes_layer))
    }

    fn is_treated_as_model(&self, object: Syntax<'a>) -> bool {
        let methods = || self.occurrences(object).filter_map(Syntax::method_call);
        let is_telling = |call: Syntax| match call.called_name() {
            Some("eval" | "train" | "parameters" | "zero_grad") => call.arguments().is_empty(),
            Some("load_state_dict") => true,
            _ => false,
        };
        let name = self.identity(object);
        let has_methods = name.is_some_and(|it| self.memos.has_models_methods.get(it, || methods().any(is_telling)));
        // `net = build().eval().cuda()`
        let mut chained = std::iter::successors(Some(self.resolved(object)), |call| call.receiver())
            .take_while(|it| it.called_name().is_some_and(|name| RETURN_SELF.contains(&name)));
        has_methods || chained.any(is_telling)
    }

    fn is_given_model(&self, object: Syntax<'a>, depth: u8) -> bool {
        let parameter = self.binding(self.unmoved(object)).filter(|binding| binding.is_parameter());
        parameter.is_some_and(|it| self.arguments_for(it.target).any(|argument| self.is_model(argument, depth - 1)))
    }

    /// What an expression stands for, through variables and the arguments that its function is given.
    pub fn origins(&self, value: Syntax<'a>) -> Vec<Syntax<'a>> {
        let (mut found, mut next) = (vec![self.unmoved(value)], 0);
        while let Some(&value) = found.get(next) {
            let parameter = self.binding(value).filter(|binding| binding.is_parameter());
            let given = parameter.into_iter().flat_map(|it| self.arguments_for(it.target).chain(it.by.value()));
            found.extend(given.map(|it| self.unmoved(it)).filter(|it| !found.contains(it)).collect::<Vec<_>>());
            next += 1;
        }
        found
    }

    /// What the callers of a function pass for one of its parameters.
    pub fn arguments_for(&self, parameter: Syntax<'a>) -> impl Iterator<Item = Syntax<'a>> {
        each(self.memos.arguments_for.get(parameter, || {
            let function = parameter.scope();
            let pairs = self.callers(function).flat_map(|call| self.passed(call, function));
            pairs.filter(|(filled, _)| *filled == parameter).map(|(_, argument)| argument).collect()
        }))
    }

    /// Whether the program may have turned off the gradients of a model's parameters, or its `forward` records none.
    pub fn may_be_frozen(&self, model: Syntax<'a>) -> bool {
        let turned_off = self.attributes("requires_grad").chain(self.calls("requires_grad_")).filter(|node| {
            let assigned =
                node.parent().filter(|_| node.field_in_parent() == Field::Left).and_then(|parent| parent.right());
            assigned.or_else(|| node.argument_values().next()).is_some_and(|value| value.kind() != NodeKind::True)
        });
        let concerns_model = |node: Syntax| {
            let around = node.statement().outermost_loop().unwrap_or(node.statement());
            let is_shared = node.scope().is_function() || model.scope().is_function();
            is_shared || around.descendants().any(|part| part.name() == model.name())
        };
        let cuts = |node: Syntax| matches!(node.name(), "no_grad" | "inference_mode" | "detach" | "item" | "numpy");
        let forward = self.class_of(model).and_then(|class| class.method("forward"));
        turned_off.chain(self.calls("freeze")).any(concerns_model)
            || forward.is_some_and(|forward| {
                forward.decorators().into_iter().chain([forward]).flat_map(Syntax::descendants).any(cuts)
            })
    }

    /// The calls that run a function: by its name, or for `forward` by an instance's.
    pub fn runs_of(&self, function: Syntax<'a>) -> Vec<Syntax<'a>> {
        self.memos.runs.get(function, || self.find_runs(function))
    }

    fn find_runs(&self, function: Syntax<'a>) -> Vec<Syntax<'a>> {
        let mut runs: Vec<_> = self.callers(function).collect();
        let Some(class) = function.class().filter(|_| matches!(function.name(), "forward" | "__call__")) else {
            return runs;
        };
        // An instance may be a layer of the model that is called.
        let assignments =
            self.callers(class).filter_map(|made| made.ancestors().find(|node| node.kind() == NodeKind::Assignment));
        for (instance, assignment) in assignments.filter_map(|node| Some((node.left()?, node))) {
            runs.extend(self.reads(instance, assignment).into_iter().filter_map(Syntax::as_callee));
        }
        runs
    }
}
