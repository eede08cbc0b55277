//! `total += loss`

use vramlens_protocol::report::Kind;
use vramlens_semantic::stores::StoreKind;

use crate::finding::Explanation;
use crate::growth::blame::{Blame, Certainty};
use crate::growth::remedies::of_stored;
use crate::growth::verdict::{KeptKind, Verdict};
use crate::observations::Observations;
use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::prediction::kept_graphs::KeptGraph;
use crate::rule::{Detect, Rule};

pub const RULE: Rule = Rule {
    name: "graph-accumulated",
    kind: Kind::Leak,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Growth(detect),
};

const DOCUMENTATION: &str = r#"
A running sum has the autograd graph of every term, and with it the activations of every batch. The same goes for a
tensor that is written in place, as in `table[step] = loss`.

```python
for x, y in loader:
    total += criterion(model(x), y)
```

**Fix:** add `.detach()`, which keeps the precision of the sum, or `.item()`. Or run the loop under `torch.no_grad()`.

**Not predicted** if a gradient is taken through the sum, unless its terms are the batches of a data loader. If each
term has had its backward pass, it is usually just [graph-nodes-kept](#graph-nodes-kept).
"#;

fn detect<'a>(observed: &Observations<'a>, verdict: &Verdict<'a>) -> Option<Explanation> {
    let Blame { holder, store, certainty, .. } = &verdict.blame;
    let writes_into_tensor = store.kind == StoreKind::Adds && holder.entries.is_none() && *certainty > Certainty::Call;
    (verdict.cause == KeptKind::Graph && (store.kind == StoreKind::Accumulates || writes_into_tensor))
        .then(|| verdict.explain_graphs(observed, of_stored(observed.program, verdict)))
}

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    let sums = context.graphs.iter().filter(|growth| growth.store.kind == StoreKind::Accumulates);
    context.hits(sums, KeptGraph::warning)
}
