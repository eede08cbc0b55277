//! `total += loss`

use vramlens_protocol::report::Kind;

use super::growth::Growth;
use super::{Hit, Rule, Survey};
use crate::syntax::stores::How;

pub const RULE: Rule = Rule { name: "graph-accumulated", kind: Kind::Leak, documentation: DOCUMENTATION, check };

const DOCUMENTATION: &str = r#"
A running sum has the graph of every term, and with it the activations of every batch.

```python
for x, y in loader:
    total += criterion(model(x), y)
```

**Fix:** add `.detach()`, which keeps the sum's precision, or `.item()`; or run the loop under `torch.no_grad()`.

**Silent** if the sum is backpropagated, unless its terms are the batches of a data loader. If each term has had its
backward pass, this is only [graph-nodes-kept](#graph-nodes-kept), unless that pass retained the graph or an input
requires a gradient.
"#;

fn check<'a>(survey: &Survey<'a, '_>) -> Vec<Hit<'a>> {
    survey.graphs.iter().filter(|growth| growth.store.how == How::Accumulates).filter_map(Growth::warning).collect()
}
