//! `losses.append(loss)`

use vramlens_protocol::report::Kind;

use super::growth::Growth;
use super::{Hit, Rule, Survey};
use crate::syntax::stores::How;

pub const RULE: Rule = Rule { name: "graph-kept-in-container", kind: Kind::Leak, documentation: DOCUMENTATION, check };

const DOCUMENTATION: &str = r#"
A list or dictionary gains a tensor with its autograd graph in each iteration, and the graph holds that batch's
activations.

```python
for x, y in loader:
    losses.append(criterion(model(x), y))
```

**Fix:** store `.item()`, `.detach()` or `.detach().cpu()`, or run the loop under `torch.no_grad()`. Where a meter does
the storing, the warning and the fix are on its call. Where one gradient is taken through all the batches of a data
loader, there is only advice: take it batch by batch.

**Silent** if the loop also empties or shortens the container, if it is a `deque` with a `maxlen`, and if the graphs
are needed, as those of time steps and layers are. If each graph has had its backward pass, this is only
[graph-nodes-kept](#graph-nodes-kept), unless that pass retained the graph or an input requires a gradient.
"#;

fn check<'a>(survey: &Survey<'a, '_>) -> Vec<Hit<'a>> {
    let adds = |growth: &&Growth| matches!(growth.store.how, How::Adds | How::AddsMany);
    survey.graphs.iter().filter(adds).filter_map(Growth::warning).collect()
}
