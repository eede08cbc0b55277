//! A torchmetrics object that keeps every batch.

use vramlens_protocol::heap::Edge;
use vramlens_protocol::report::Kind;
use vramlens_semantic::pytorch::metrics::{ignores_state, updated_by};
use vramlens_semantic::{Field, NodeKind, Program, Syntax};

use crate::finding::{Explanation, Fix};
use crate::fixes;
use crate::growth::verdict::{KeptKind, Verdict};
use crate::observations::Observations;
use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::rule::{Detect, Rule};

pub const RULE: Rule = Rule {
    name: "metric-not-reset",
    kind: Kind::Leak,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Growth(detect),
};

const DOCUMENTATION: &str = r#"
Some torchmetrics classes, such as `AUROC`, keep the predictions of every batch until `reset()`. Calling the object adds
to that state too. Lightning resets a metric only if the metric itself is passed to `self.log`.

```python
def training_step(self, batch, batch_idx):
    self.log("auc", self.auroc(logits, labels))
```

**Fix:** call `reset()` when the epoch ends, or after each batch if nothing reads the state.

**Not predicted** for metrics with a state of fixed size, with `thresholds=` or `compute_on_cpu=`, for a single pass
over the data, or if other code may reset the metric.
"#;

fn detect<'a>(observed: &Observations<'a>, verdict: &Verdict<'a>) -> Option<Explanation> {
    (verdict.blame.holder.involves(Edge::Metric) && verdict.cause != KeptKind::Graph).then(|| {
        let fixes = match verdict.blame.call() {
            Some(call) => fixes::reset_metric(observed.program, call),
            None => vec![Fix::advice("Call the metric's reset() at the end of each epoch")],
        };
        let keeping =
            format!("{} keeps every batch that the metric is given, and it is never reset", verdict.subject());
        verdict.explain(observed, &keeping, fixes)
    })
}

/// The metrics whose state is a list of all batches, by a part of their names.
const KEEP_BATCHES: [&str; 12] = [
    "ROC",
    "AveragePrecision",
    "PrecisionRecallCurve",
    "AtFixed",
    "CalibrationError",
    "Spearman",
    "Kendall",
    "CatMetric",
    "Retrieval",
    "KernelInceptionDistance",
    "InceptionScore",
    "CosineSimilarity",
];

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    let program = context.program;
    if program.mentions("torchmetrics").next().is_none() {
        return Vec::new();
    }
    let calls = program.modules.iter().flat_map(|module| module.root().calls());
    context.hits(calls, |call| keeps_batches(program, call).then(|| hit(program, call))?)
}

fn keeps_batches<'a>(program: &Program<'a>, made: Syntax<'a>) -> bool {
    let is_listed =
        |name: &str| name.starts_with(char::is_uppercase) && KEEP_BATCHES.iter().any(|part| name.contains(part));
    let is_set =
        |keyword| made.keyword(keyword).is_some_and(|value| !matches!(value.kind(), NodeKind::None | NodeKind::False));
    made.called_name().is_some_and(is_listed)
        && program.is_call_into(made, "torchmetrics")
        && !is_set("thresholds")
        && !is_set("compute_on_cpu")
        && made.arguments().iter().all(|argument| argument.kind() != NodeKind::DictionarySplat)
}

fn hit<'a>(program: &Program<'a>, made: Syntax<'a>) -> Option<Hit<'a>> {
    let keeper = program.keeper(made.ancestors().find(|node| node.kind() == NodeKind::Assignment)?.left()?);
    let objects = program.kept_objects(keeper);
    let method = |object: &Syntax<'a>| object.method_call().and_then(Syntax::called_name);
    let is_understood = |object: &Syntax<'a>| {
        ignores_state(*object) || method(object) == Some("compute") || object.field_in_parent() == Field::Left
    };
    if !objects.iter().all(is_understood) || objects.iter().any(|object| method(object) == Some("reset")) {
        return None;
    }
    let calls = objects.iter().filter_map(|object| {
        object.as_callee().or(object.method_call()).filter(|call| updated_by(*call) == Some(*object))
    });
    let grows = |call: Syntax<'a>| {
        let mut loops: Vec<_> = program.repetitions(call).into_iter().map(|it| it.body).collect();
        let is_over_metrics =
            |body: &Syntax<'a>| body.right().is_some_and(|items| program.keeper(items).text() == keeper.text());
        loops.retain(|body| !is_over_metrics(body) && !program.runs_in(made, *body));
        let is_epochal = |body: &&Syntax| matches!(body.name(), "training_step" | "validation_step");
        // A loop over epochs goes through the same batches each time.
        let repeats_inner = |outer: &&Syntax<'a>| {
            let counts = outer
                .right()
                .is_some_and(|items| items.calls().any(|it| matches!(it.called_name(), Some("range" | "trange"))));
            let mut inner =
                loops.iter().rev().nth(1).and_then(|inner| inner.right()).into_iter().flat_map(Syntax::descendants);
            counts && loops.len() > 1 && !inner.any(|name| program.binding(name).is_some_and(|it| it.by == **outer))
        };
        let nested = loops.last().filter(repeats_inner);
        Some((call, *loops.iter().find(is_epochal).or(nested)?))
    };
    let (call, body) = calls.filter_map(grows).min_by_key(|(call, _)| call.site())?;
    Some(Hit {
        statement: call.statement(),
        grows_in: Some(body),
        holder: Some(keeper.text()),
        message: format!(
            "`{}` adds every batch to the state of its `{}` and is never reset, so memory grows with each epoch.",
            keeper.text(),
            made.called_name()?,
        ),
        related: Some((made, "The metric is made here")),
        fixes: Box::new(move |program| fixes::reset_metric(program, call)),
    })
}
