//! `total += loss` after `loss.backward()`

use vramlens_protocol::report::Kind;
use vramlens_semantic::stores::StoreKind;

use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::prediction::kept_graphs::{Backward, KeptGraph};
use crate::rule::{Detect, Rule};

pub const RULE: Rule = Rule {
    name: "graph-nodes-kept",
    kind: Kind::Leak,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Never,
};

const DOCUMENTATION: &str = r#"
A tensor is kept with its autograd graph after the backward pass. That pass has freed the activations, so the graph
takes no GPU memory, but its nodes pile up in host memory. This is a note, not a warning.

```python
for x, y in loader:
    loss = criterion(model(x), y)
    loss.backward()
    total += loss
```

**Fix:** `.detach()` or `.item()`.
"#;

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    let is_spent = |growth: &&KeptGraph| growth.backward == Backward::Frees && growth.store.kind != StoreKind::Carries;
    let note = |growth: &KeptGraph<'a>| {
        growth.note(format!(
            "`{}` keeps the autograd graph of {}. The backward pass frees its activations, but its nodes pile up in host memory.",
            growth.holder(),
            growth.each(),
        ))
    };
    context.hits(context.graphs.iter().filter(is_spent), |growth| Some(note(growth)))
}
