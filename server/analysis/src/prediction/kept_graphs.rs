//! Finds the stores that keep a model's graph from each iteration. Four rules share them out.

use vramlens_semantic::binding::Binding;
use vramlens_semantic::dataflow::Gradient;
use vramlens_semantic::loops::Repetition;
use vramlens_semantic::pytorch::gradients::{may_train, retains_graph};
use vramlens_semantic::pytorch::graphs::drops_graph;
use vramlens_semantic::stores::{Path, Store, StoreKind, holder_of, stores, summand, target_text, targets};
use vramlens_semantic::{Field, NodeKind, Program, Syntax};

use super::hit::Hit;
use crate::fixes;
use crate::fixes::facts::HolderFacts;
use crate::thresholds::MIN_PREDICTED_ITERATIONS;

/// What a backward pass does to the kept graphs.
#[derive(Clone, Copy, PartialEq)]
pub enum Backward {
    Never,
    /// One goes through all of them, after the loop.
    Later,
    /// Each has had its own, with `retain_graph` or `create_graph`.
    Retains,
    /// Each has had its own, but still holds an input that requires a gradient.
    LeavesInput,
    Frees,
}

#[derive(Clone)]
pub struct KeptGraph<'a> {
    pub store: Store<'a>,
    /// What is stored, or given to the meter.
    value: Syntax<'a>,
    /// The call of a meter, where the store is the meter's.
    meter: Option<Syntax<'a>>,
    /// The run of the model.
    source: Syntax<'a>,
    pub body: Syntax<'a>,
    pub backward: Backward,
}

pub fn find<'a>(program: &Program<'a>, statements: &[Syntax<'a>], stores: &[Store<'a>]) -> Vec<KeptGraph<'a>> {
    let fed_back = statements.iter().filter_map(|statement| program.bounded(|| fed_back(program, *statement))?);
    let direct =
        stores.iter().cloned().chain(fed_back).filter_map(|store| program.bounded(|| growth(program, store, None))?);
    let calls =
        statements.iter().flat_map(|statement| statement.own_parts()).filter(|part| part.kind() == NodeKind::Call);
    direct.chain(calls.filter_map(|call| program.bounded(|| metered(program, call))?)).collect()
}

/// Whether a store's holder can see many iterations. It spares most stores the tracing of their values.
pub fn may_grow<'a>(program: &Program<'a>, store: &Store<'a>) -> bool {
    let mut around = store.statement.ancestors().take_while(|node| !node.is_function());
    around.any(|node| node.is_loop() && is_long(program, node))
        || store.statement.scope().name() != "__init__"
            && holder_of(store)
                .is_some_and(|holder| holder.kind() == NodeKind::Attribute || program.owner(holder).is_none())
}

/// `x = y`, where `y` comes of running a model on `x`.
fn fed_back<'a>(program: &Program<'a>, statement: Syntax<'a>) -> Option<Store<'a>> {
    let assignment = statement.own_parts().next().filter(|part| part.kind() == NodeKind::Assignment)?;
    let (left, value) = (assignment.left().filter(|left| left.kind() == NodeKind::Identifier)?, assignment.right()?);
    let around = statement.outermost_loop().filter(|around| around.scope().name() != "forward")?;
    let first = left.module.mentions(left.text()).find(|mention| around.contains(*mention))?;
    let source = Some(first)
        .filter(|first| first.precedes(statement) && Binding::of(*first).is_none())
        .and_then(|_| program.graph_source(value))?;
    let store = Store { statement, target: Path::of(left)?, value, key: None, kind: StoreKind::Carries };
    (source.contains(first) && stores(statement).is_empty()).then_some(store)
}

/// A call of the user's function that stores its argument as it is.
fn metered<'a>(program: &Program<'a>, call: Syntax<'a>) -> Option<KeptGraph<'a>> {
    let function = program.callee(call).filter(|callee| callee.is_function())?;
    let converts = |node: Syntax| {
        drops_graph(node)
            && node.kind() == NodeKind::Call
            && !matches!(node.called_name(), Some("size" | "len" | "numel"))
    };
    if function.descendants().any(converts) {
        return None;
    }
    program.passed(call, function).into_iter().find_map(|(parameter, argument)| {
        let takes_it = |store: &Store<'a>| {
            let mut parts = store.value.walk(|part| !drops_graph(part)).into_iter();
            store.kind != StoreKind::Carries
                && holder_of(store).is_some_and(|it| it.kind() == NodeKind::Attribute || program.owner(it).is_none())
                && !drops_graph(store.value)
                && parts.any(|part| part.text() == parameter.text() && part.field_in_parent() != Field::Attribute)
        };
        let store = function.own_statements().into_iter().flat_map(stores).find(takes_it)?;
        growth(program, store, Some((call, argument))).filter(|it| program.records(it.store.statement))
    })
}

fn growth<'a>(
    program: &Program<'a>,
    store: Store<'a>,
    meter: Option<(Syntax<'a>, Syntax<'a>)>,
) -> Option<KeptGraph<'a>> {
    let stored = if store.kind == StoreKind::Accumulates { summand(&store) } else { store.value };
    let value = meter.map_or(stored, |(_, argument)| argument);
    let source =
        program.graph_source(value).filter(|_| store.kind != StoreKind::Carries || program.records(store.statement))?;
    let Repetition { body, through } = growing_loop(program, &store, value, source)?;
    if store.kind == StoreKind::Carries && is_cut(program, &store) {
        return None;
    }
    let kept = program.uses([value]);
    let gradient = match kept.gradient() {
        // What `forward` returns is lost sight of, but the loop that calls it is in view.
        Gradient::Unknown if value.scope().name() == "forward" => program.uses([through]).gradient(),
        gradient => gradient,
    };
    let is_in_loop = |call: &Syntax<'a>| program.runs_in(*call, body);
    let backward = match gradient {
        Gradient::Needed if !kept.gradients.iter().any(is_in_loop) => Some(Backward::Later)
            .filter(|_| store.kind != StoreKind::Carries && program.is_over_batches(body) && kept.gradients.len() == 1),
        Gradient::Needed => {
            let retains = kept.gradients.iter().any(|call| retains_graph(*call));
            Some(Backward::Retains)
                .filter(|_| retains && store.kind == StoreKind::Carries && program.is_over_batches(body))
        }
        Gradient::Unknown if !program.is_over_batches(body) && !follows_eval(program, body) => None,
        _ => Some(own_backward(program, source, body)),
    };
    backward.map(|backward| KeptGraph { store, value, meter: meter.map(|(call, _)| call), source, body, backward })
}

/// Whether the old state is detached on its way to the new one, as in a helper that it is passed to.
fn is_cut<'a>(program: &Program<'a>, store: &Store<'a>) -> bool {
    let is_state = |node: &Syntax<'a>| node.is_variable() && Path::of(*node).as_ref() == Some(&store.target);
    let old: Vec<_> = store.value.descendants().filter(is_state).collect();
    !old.is_empty() && !program.may_pass_graph(old, store.value)
}

/// The innermost long loop in which `source` runs, `node` stores, and nothing takes entries out again.
pub fn growing_loop<'a>(
    program: &Program<'a>,
    store: &Store<'a>,
    node: Syntax<'a>,
    source: Syntax<'a>,
) -> Option<Repetition<'a>> {
    let holder = holder_of(store)?;
    let is_variable = holder.kind() == NodeKind::Identifier && program.owner(holder).is_some();
    let carries_graph = |statement: &Syntax<'a>| {
        let carries = |other: Store<'a>| other.target == store.target && program.graph_source(other.value).is_some();
        store.kind == StoreKind::Carries && stores(*statement).into_iter().any(carries)
    };
    let repetition = program.repetitions(node).into_iter().find(|Repetition { body, through }| {
        let callee = source.called().unwrap_or(source);
        let picks_model = |target: Syntax| {
            callee.descendants().any(|part| part.text() == target.text() && part.field_in_parent() != Field::Attribute)
        };
        let iterates_models = body.left().is_some_and(|left| targets(left).into_iter().any(picks_model));
        (*through == node && node.scope() == store.statement.scope() || !is_variable)
            && is_long(program, *body)
            && !iterates_models
            && program.runs_in(source, *body)
    })?;
    let body = repetition.body;
    let is_fresh = |object: Syntax<'a>| {
        let binding = Some(object).filter(|object| object.text() != "self").and_then(|object| program.binding(object));
        binding.is_some_and(|it| body.contains(it.target) && (it.is_iteration() || it.target.text() != holder.text()))
    };
    let is_remade = is_fresh(holder.base()) && node.scope() == holder.scope()
        || node.passed_to().filter(|_| node.statement() != store.statement).is_some_and(|call| is_fresh(call.base()));
    let is_limited = program.limits(store, &[body]).iter().any(|limit| !carries_graph(&limit.statement));
    (!is_remade && !is_limited && !program.is_capped(store, body)).then_some(repetition)
}

fn follows_eval<'a>(program: &Program<'a>, body: Syntax<'a>) -> bool {
    program.calls("eval").any(|call| call.receiver().is_some() && call.scope() == body.scope() && call.precedes(body))
}

/// What becomes of one iteration's graph, apart from being kept.
fn own_backward<'a>(program: &Program<'a>, source: Syntax<'a>, body: Syntax<'a>) -> Backward {
    let trains = |code: Syntax| code.calls().any(may_train);
    if !body.is_function() && !trains(body) && !program.reached_from(body).into_iter().any(trains) {
        return Backward::Never;
    }
    let uses = program.uses([source]);
    let mut gradients = uses.gradients;
    gradients.retain(|call| program.runs_in(*call, body));
    let needs_gradient = |input: Syntax<'a>| {
        let made = program.binding(input).filter(|binding| body.contains(binding.target)).and_then(Binding::value);
        let marks =
            |node: Syntax| node.name().starts_with("requires_grad") && !node.statement().text().contains("False");
        let marked = input.module.mentions(input.text()).filter(|it| body.contains(*it)).filter_map(Syntax::parent);
        made.is_some_and(|made| made.descendants().chain(marked).any(marks))
    };
    match () {
        _ if gradients.is_empty() && !uses.escapes => Backward::Never,
        _ if !gradients.is_empty() && gradients.iter().all(|call| retains_graph(*call)) => Backward::Retains,
        _ if source.argument_values().filter(|input| input.kind() == NodeKind::Identifier).any(needs_gradient) => {
            Backward::LeavesInput
        }
        _ => Backward::Frees,
    }
}

impl<'a> KeptGraph<'a> {
    pub fn holder(&self) -> &'a str {
        self.meter.and_then(Syntax::receiver).map_or_else(|| target_text(&self.store), Syntax::text)
    }

    /// What is kept, in words.
    pub fn each(&self) -> String {
        let quoted = fixes::short(self.value).filter(|_| self.store.kind != StoreKind::Carries);
        quoted.map_or("every iteration".to_owned(), |value| format!("every `{value}`"))
    }

    /// A warning, unless the device's memory stays flat.
    pub fn warning(&self) -> Option<Hit<'a>> {
        let why = match self.backward {
            Backward::Never => "No backward pass frees its activations",
            Backward::Later => "The gradient is taken only after the loop",
            Backward::Retains => "The backward pass is told to retain its activations",
            Backward::LeavesInput => "The graph holds an input that requires a gradient, and that input's `.grad`",
            Backward::Frees => return None,
        };
        let message = format!(
            "`{}` keeps the autograd graph of {}. {why}, so memory grows with each iteration.",
            self.holder(),
            self.each()
        );
        Some(Hit { grows_in: Some(self.body), ..self.note(message) })
    }

    pub fn note(&self, message: String) -> Hit<'a> {
        let growth = self.clone();
        Hit {
            statement: self.value.statement(),
            grows_in: None,
            holder: Some(self.holder()),
            message,
            related: Some((self.source, "The graph is recorded here")),
            fixes: Box::new(move |program| {
                let facts = HolderFacts {
                    graph: true,
                    slack: program.may_have_slack(growth.value),
                    is_large: growth.backward != Backward::Frees,
                    repeated_by: Some(growth.body),
                    ..HolderFacts::of(growth.holder())
                };
                match growth.meter {
                    Some(call) => fixes::for_call(program, call, &HolderFacts { is_large: false, ..facts }),
                    None => fixes::for_store(program, &growth.store, &facts),
                }
            }),
        }
    }
}

/// Whether a loop may run many times, and is not a model's own depth.
pub fn is_long<'a>(program: &Program<'a>, body: Syntax<'a>) -> bool {
    let last = body.body().and_then(|block| block.children().pop());
    if body.scope().name() == "forward" || last.is_some_and(|last| last.kind() == NodeKind::BreakStatement) {
        return false;
    }
    let Some(items) = body.right() else { return true };
    let items = program.resolved(items);
    let inner = matches!(items.called_name(), Some("enumerate" | "tqdm" | "reversed" | "zip"));
    let items = items.arguments().first().filter(|_| inner).map_or(items, |first| program.resolved(*first));
    match (items.called_name(), &items.arguments()[..]) {
        (Some("range" | "trange"), [count] | [_, count]) => {
            program.resolved(*count).text().parse().ok().is_none_or(|count: u64| count >= MIN_PREDICTED_ITERATIONS)
        }
        (Some("children" | "modules" | "named_children" | "named_modules" | "ModuleList"), _) => false,
        _ => !items.is_sequence() || items.children().is_empty() || items.children().iter().any(|it| it.is_splat()),
    }
}
