//! `@lru_cache` on a module's method.

use vramlens_protocol::heap::Edge;
use vramlens_protocol::report::Kind;
use vramlens_semantic::{NodeKind, Program, Syntax};

use crate::finding::{Explanation, Fix};
use crate::fixes;
use crate::growth::verdict::Verdict;
use crate::observations::Observations;
use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::prediction::kept_graphs::is_long;
use crate::rule::{Detect, Rule};
use crate::thresholds::MIN_CACHE_SIZE;

pub const RULE: Rule = Rule {
    name: "cache-keeps-objects",
    kind: Kind::Leak,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Growth(detect),
};

const DOCUMENTATION: &str = r#"
`@lru_cache` and `@cache` keep the arguments and the result of every call. On a method, `self` is an argument, so the
cache keeps every instance with its weights and gradients.

```python
class Tagger(nn.Module):
    @lru_cache(maxsize=None)
    def positions(self, length): ...


for fold in range(10):
    model = Tagger().cuda()
```

**Fix:** remove the cache. If the method's result could differ from call to call, there is only advice.

**Not predicted** if no loop makes the instances, if `maxsize` is small, or if `cache_clear()` is called.
"#;

fn detect<'a>(observed: &Observations<'a>, verdict: &Verdict<'a>) -> Option<Explanation> {
    let holder = Some(verdict.blame.holder).filter(|holder| holder.retainer.passes(Edge::Cache))?;
    let has_models = holder.inner_edges.contains(&Edge::Model);
    let fixes = match verdict.blame.store.statement.parent().and_then(Syntax::definition).filter(|_| has_models) {
        Some(function) => fixes::drop_cache(observed.program, function),
        None => vec![Fix::advice("Give the cache a small maxsize, or key it by something that repeats")],
    };
    let kept = if has_models {
        "every model that it was called with or returned"
    } else {
        "the arguments and result of every call"
    };
    Some(verdict.explain(observed, &format!("The cache of {} keeps {kept}", verdict.subject()), fixes))
}

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    let mentions = context.program.mentions("lru_cache").chain(context.program.mentions("cache"));
    let decorated =
        mentions.map(Syntax::statement).filter(|it| it.kind() == NodeKind::Decorator).filter_map(Syntax::parent);
    context.hits(decorated, |decorated| hit(context.program, decorated.definition()?))
}

fn hit<'a>(program: &Program<'a>, method: Syntax<'a>) -> Option<Hit<'a>> {
    let decorator =
        method.cache_decorator().filter(|_| method.parameters().first().is_some_and(|it| it.text() == "self"))?;
    let class = method.class().filter(|class| program.is_module_class(*class))?;
    let size = decorator.own_parts().flat_map(Syntax::argument_values).next();
    let is_small = size.is_some_and(|size| size.text().parse().is_ok_and(|size: u64| size < MIN_CACHE_SIZE));
    if is_small || program.calls("cache_clear").next().is_some() || program.calls(method.name()).next().is_none() {
        return None;
    }
    let repeated = |made: Syntax<'a>| {
        program
            .repetitions(made)
            .into_iter()
            .map(|it| it.body)
            .find(|body| is_long(program, *body) && body.scope().name() != "__init__")
    };
    let (made, body) = program.callers(class).find_map(|made| Some((made, repeated(made)?)))?;
    Some(Hit {
        statement: decorator,
        grows_in: Some(body),
        holder: Some(method.name()),
        message: format!(
            "The cache of `{}` has `self` in its keys, so it keeps every `{}` and its weights.",
            method.name(),
            class.name()
        ),
        related: Some((made, "Each iteration makes another here")),
        fixes: Box::new(move |program| fixes::drop_cache(program, method)),
    })
}
