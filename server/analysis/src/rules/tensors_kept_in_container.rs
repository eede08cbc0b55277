//! `outputs.append(model(x))` under `no_grad`

use vramlens_protocol::report::Kind;
use vramlens_semantic::stores::{Store, StoreKind, holder_of, target_text};
use vramlens_semantic::{Program, Syntax, lightning};

use crate::finding::Explanation;
use crate::fixes;
use crate::fixes::facts::HolderFacts;
use crate::growth::remedies::of_stored;
use crate::growth::verdict::Verdict;
use crate::observations::Observations;
use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::rule::{Detect, Rule};

pub const RULE: Rule = Rule {
    name: "tensors-kept-in-container",
    kind: Kind::Leak,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Growth(detect),
};

const DOCUMENTATION: &str = r#"
A container gains the tensors of a batch in each step and is never emptied, so each epoch adds to all earlier ones.

```python
def validation_step(self, batch, batch_idx):
    self.outputs.append(self(batch))
```

**Fix:** call `.clear()` when the epoch ends, or store `.cpu()` copies.

**Not predicted** outside Lightning's training and validation steps, or for scalars, class indices and copies on the
CPU. Collecting the results of one pass is usually intended, and only a run can tell whether they are large.
"#;

fn detect<'a>(observed: &Observations<'a>, verdict: &Verdict<'a>) -> Option<Explanation> {
    let keeping = format!("{} keeps {}", verdict.subject(), verdict.each());
    Some(verdict.explain(observed, &keeping, of_stored(observed.program, verdict)))
}

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    let adds = |store: &&Store| matches!(store.kind, StoreKind::Adds | StoreKind::AddsMany) && store.key.is_none();
    context.hits(context.stores.iter().filter(adds), |store| hit(context.program, store))
}

fn hit<'a>(program: &Program<'a>, store: &Store<'a>) -> Option<Hit<'a>> {
    let step = store.statement.scope();
    lightning::epoch_end_of(step).filter(|hook| hook.contains("train") || hook.contains("validation"))?;
    let made_in = program.binding(holder_of(store).filter(|holder| holder.base().text() == "self")?)?.target.scope();
    let is_large = |part: &Syntax<'a>| {
        let is_moved = program.resolved(*part).descendants().any(|it| it.name() == "cpu");
        !is_moved && !program.is_scalar(*part) && program.tensor_source(*part).is_some()
    };
    let large = program.resolved(store.value).leaves().into_iter().find(is_large)?;
    if made_in.name() != "__init__" || program.is_ever_limited(store) || program.is_capped(store, step) {
        return None;
    }
    let (holder, store) = (target_text(store), store.clone());
    Some(Hit {
        statement: store.statement,
        grows_in: Some(step),
        holder: Some(holder),
        message: format!(
            "`{holder}` keeps the outputs of every step and is never cleared, so memory grows with each epoch."
        ),
        related: program.tensor_source(large).map(|source| (source, "They are made here")),
        fixes: Box::new(move |program| {
            fixes::for_store(
                program,
                &store,
                &HolderFacts { is_large: true, repeated_by: Some(step), ..HolderFacts::of(holder) },
            )
        }),
    })
}
