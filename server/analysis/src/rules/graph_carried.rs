//! `state = cell(x, state)`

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
    name: "graph-carried",
    kind: Kind::Leak,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Growth(detect),
};

const DOCUMENTATION: &str = r#"
Each iteration computes a state from the one before, so the latest state holds the autograd graphs of all. Samplers and
streaming recurrent networks do this when gradients are left on.

```python
for frame in stream:
    state = cell(frame, state)
```

**Fix:** run the loop under `torch.no_grad()`, or detach the state. If gradients flow back through the state, detaching
it changes the training, so there is only advice.

**Not predicted** if the loop detaches or replaces the state, or in a model's own loop over layers or time steps.
"#;

fn detect<'a>(observed: &Observations<'a>, verdict: &Verdict<'a>) -> Option<Explanation> {
    (verdict.cause == KeptKind::Graph && verdict.blame.store.kind == StoreKind::Carries)
        .then(|| verdict.explain_graphs(observed, of_stored(observed.program, verdict)))
}

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    let carried: Vec<_> = context.graphs.iter().filter(|growth| growth.store.kind == StoreKind::Carries).collect();
    // A state may take several steps in one iteration, but one cause gets one warning.
    let is_first = |growth: &&&KeptGraph| {
        let same = |other: &&&KeptGraph| other.body == growth.body && other.holder() == growth.holder();
        carried.iter().find(same).is_some_and(|first| std::ptr::eq(*first, **growth))
    };
    context.hits(carried.iter(), |growth| is_first(&growth).then(|| growth.warning())?)
}
