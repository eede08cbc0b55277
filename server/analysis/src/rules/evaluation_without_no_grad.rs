//! A loop after `model.eval()` that records graphs for nothing.

use vramlens_protocol::report::Kind;
use vramlens_semantic::Syntax;

use crate::fixes;
use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::prediction::kept_graphs::is_long;
use crate::rule::{Detect, Rule};

pub const RULE: Rule = Rule {
    name: "evaluation-without-no-grad",
    kind: Kind::Spike,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Never,
};

const DOCUMENTATION: &str = r#"
`eval()` does not turn autograd off, so each batch keeps its activations for a backward pass that never comes. Memory
does not grow, but the peak is higher than it needs to be.

```python
model.eval()
for x, y in loader:
    correct += (model(x).argmax(1) == y).sum().item()
```

**Fix:** put `torch.no_grad()` on the function or around the loop.

**Not predicted** if a gradient is taken through anything that the loop computes, or if another rule reports the loop.
"#;

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    context.hits(context.part.calls("eval"), |call| hit(context, call))
}

fn hit<'a>(context: &StaticContext<'a, '_>, eval: Syntax<'a>) -> Option<Hit<'a>> {
    let program = context.program;
    let assigned = eval.statement().own_parts().find_map(|part| part.left());
    let model = assigned.or(eval.receiver())?.text();
    let trains = |statement: &Syntax| statement.calls().any(|call| call.called_name() == Some("train"));
    let later = eval.statement().following().into_iter().take_while(|statement| !trains(statement));
    let is_run = |call: &Syntax<'a>| call.called().is_some_and(|callee| callee.text() == model);
    let (body, run) = later.filter(|it| it.is_loop()).find_map(|body| Some((body, body.calls().find(is_run)?)))?;
    let is_reported = context.graphs.iter().any(|growth| body.contains(growth.body));
    let is_wasted = is_long(program, body) && program.graph_source(run).is_some() && !program.uses([run]).escapes;
    (is_wasted && !is_reported && program.needs_no_graph(body)).then(|| Hit {
        statement: run.statement(),
        grows_in: None,
        holder: None,
        message: format!(
            "`{model}` is evaluated with gradients on, so each batch keeps activations that no backward pass uses."
        ),
        related: Some((eval, "`eval()` does not turn them off")),
        fixes: Box::new(move |program| fixes::no_grad(program, run.statement(), Some(body))),
    })
}
