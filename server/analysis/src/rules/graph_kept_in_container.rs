//! `losses.append(loss)`

use vramlens_protocol::report::Kind;
use vramlens_semantic::stores::StoreKind;

use crate::finding::Explanation;
use crate::growth::remedies::of_stored;
use crate::growth::verdict::{KeptKind, Verdict};
use crate::observations::Observations;
use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::prediction::kept_graphs::KeptGraph;
use crate::rule::{Detect, Rule};

pub const RULE: Rule = Rule {
    name: "graph-kept-in-container",
    kind: Kind::Leak,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Growth(detect),
};

const DOCUMENTATION: &str = r#"
A list or dictionary gains a tensor with its autograd graph in each iteration. The graph holds the activations of that
batch.

```python
for x, y in loader:
    losses.append(criterion(model(x), y))
```

**Fix:** store `.item()`, `.detach()` or `.detach().cpu()`, or run the loop under `torch.no_grad()`. If a meter does the
storing, the fix is on its call. If one gradient is taken through all batches, take it batch by batch instead.

**Not predicted** if the loop also empties or shortens the container, for a `deque` with a `maxlen`, or if the graphs
are needed, as those of time steps are. If each graph has had its backward pass, it is usually just
[graph-nodes-kept](#graph-nodes-kept).
"#;

fn detect<'a>(observed: &Observations<'a>, verdict: &Verdict<'a>) -> Option<Explanation> {
    (verdict.cause == KeptKind::Graph).then(|| verdict.explain_graphs(observed, of_stored(observed.program, verdict)))
}

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    let adds = |growth: &&KeptGraph| matches!(growth.store.kind, StoreKind::Adds | StoreKind::AddsMany);
    context.hits(context.graphs.iter().filter(adds), KeptGraph::warning)
}
