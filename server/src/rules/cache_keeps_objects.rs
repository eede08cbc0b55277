//! `@lru_cache` on a module's method.

use vramlens_protocol::report::Kind;

use super::{Hit, Rule, Survey};
use crate::fixes;
use crate::syntax::{Index, Syntax};

pub const RULE: Rule = Rule { name: "cache-keeps-objects", kind: Kind::Leak, documentation: DOCUMENTATION, check };

const DOCUMENTATION: &str = r#"
`@lru_cache` and `@cache` on a method belong to the class and use `self` as a key, so they keep every instance, with its
weights and gradients.

```python
class Tagger(nn.Module):
    @lru_cache(maxsize=None)
    def positions(self, length): ...


for fold in range(10):
    model = Tagger().cuda()
```

**Fix:** remove the cache. There is only advice if the method's result could differ from call to call.

**Silent** unless a loop makes the instances, if `maxsize` is under 16, and if `cache_clear()` is called.
"#;

/// A smaller cache lets old instances go soon enough.
const SMALLEST_CACHE: u32 = 16;

fn check<'a>(survey: &Survey<'a, '_>) -> Vec<Hit<'a>> {
    let mentions = survey.program.mentions("lru_cache").chain(survey.program.mentions("cache"));
    let decorated = mentions.map(Syntax::statement).filter(|it| it.kind() == "decorator").filter_map(Syntax::parent);
    decorated.filter_map(|decorated| hit(survey.program, decorated.field("definition")?)).collect()
}

fn hit<'a>(program: &Index<'a>, method: Syntax<'a>) -> Option<Hit<'a>> {
    let decorator =
        method.cache_decorator().filter(|_| method.parameters().first().is_some_and(|it| it.text() == "self"))?;
    let class = method.class().filter(|class| program.is_module_class(*class))?;
    let size = decorator.own_parts().flat_map(Syntax::argument_values).next();
    let is_small = size.is_some_and(|size| size.text().parse().is_ok_and(|size: u32| size < SMALLEST_CACHE));
    if is_small || program.calls("cache_clear").next().is_some() || program.calls(method.name()).next().is_none() {
        return None;
    }
    let repeated = |made: Syntax<'a>| {
        program
            .repetitions(made)
            .into_iter()
            .map(|it| it.body)
            .find(|body| program.is_long(*body) && body.scope().name() != "__init__")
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
