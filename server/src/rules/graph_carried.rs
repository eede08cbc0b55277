//! `state = cell(x, state)`

use vramlens_protocol::report::Kind;

use super::growth::Growth;
use super::{Hit, Rule, Survey};
use crate::syntax::stores::How;

pub const RULE: Rule = Rule { name: "graph-carried", kind: Kind::Leak, documentation: DOCUMENTATION, check };

const DOCUMENTATION: &str = r#"
Each iteration computes a state from the one before, so the latest holds the graphs of all. Samplers and streaming
recurrent networks do this when gradients are left on.

```python
for frame in stream:
    state = cell(frame, state)
```

**Fix:** run the loop under `torch.no_grad()`, or detach the state, part by part if it is a tuple. Where gradients flow
back through the state, cutting it changes the training, so there is only advice.

**Silent** if the loop detaches or replaces the state, and in a model's own loop over layers or time steps.
"#;

fn check<'a>(survey: &Survey<'a, '_>) -> Vec<Hit<'a>> {
    let carried: Vec<_> = survey.graphs.iter().filter(|growth| growth.store.how == How::Carries).collect();
    // A state may take several steps in one iteration, but one cause gets one warning.
    let is_first = |growth: &&&Growth| {
        let same = |other: &&&Growth| other.body == growth.body && other.holder() == growth.holder();
        carried.iter().find(same).is_some_and(|first| std::ptr::eq(*first, **growth))
    };
    carried.iter().filter(is_first).filter_map(|growth| growth.warning()).collect()
}
