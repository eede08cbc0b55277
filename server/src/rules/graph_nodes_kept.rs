//! `total += loss` after `loss.backward()`

use vramlens_protocol::report::Kind;

use super::growth::{Backward, Growth};
use super::{Hit, Rule, Survey};
use crate::syntax::stores::How;

pub const RULE: Rule = Rule { name: "graph-nodes-kept", kind: Kind::Leak, documentation: DOCUMENTATION, check };

const DOCUMENTATION: &str = r#"
A note. A tensor is kept with its graph after the backward pass. That pass has freed the activations, so the graph takes
no device memory, but its nodes pile up on the host.

```python
for x, y in loader:
    loss = criterion(model(x), y)
    loss.backward()
    total += loss
```

**Fix:** `.detach()` or `.item()`.
"#;

fn check<'a>(survey: &Survey<'a, '_>) -> Vec<Hit<'a>> {
    let is_spent = |growth: &&Growth| growth.backward == Backward::Frees && growth.store.how != How::Carries;
    let note = |growth: &Growth<'a>| {
        growth.note(format!(
            "`{}` keeps the autograd graph of {}. The backward pass frees its activations, but its nodes pile up in host memory.",
            growth.holder(),
            growth.each(),
        ))
    };
    survey.graphs.iter().filter(is_spent).map(note).collect()
}
