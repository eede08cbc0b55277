//! `rows.append(hidden[:, 0])`

use vramlens_protocol::report::Kind;
use vramlens_semantic::stores::{Store, StoreKind, target_text};
use vramlens_semantic::{NodeKind, Program, Syntax};

use crate::finding::Explanation;
use crate::fixes;
use crate::fixes::facts::HolderFacts;
use crate::growth::remedies::of_stored;
use crate::growth::verdict::{KeptKind, Verdict};
use crate::observations::Observations;
use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::prediction::kept_graphs::growing_loop;
use crate::rule::{Detect, Rule};

pub const RULE: Rule = Rule {
    name: "view-keeps-storage",
    kind: Kind::Leak,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Growth(detect),
};

const DOCUMENTATION: &str = r#"
A slice is a view: it keeps the whole tensor that it was cut from, with or without a graph.

```python
with torch.no_grad():
    for batch in loader:
        embeddings.append(encoder(**batch).last_hidden_state[:, 0])
```

In PyTorch 2.2 and 2.11, though not in 2.16, the scalar from `mse_loss` is such a view of a tensor as large as its
input. There even `losses.append(loss.detach())` leaks.

**Fix:** `.clone()`.

**Not predicted** unless one position is taken from a model's output for a whole sequence. For other views, only a run
can tell how much they keep.
"#;

fn detect<'a>(observed: &Observations<'a>, verdict: &Verdict<'a>) -> Option<Explanation> {
    (verdict.cause == KeptKind::Views).then(|| {
        let (name, each) = (verdict.subject(), verdict.each());
        let keeping = format!("{name} keeps {each}, and with it the much larger tensor that it is a part of");
        verdict.explain(observed, &keeping, of_stored(observed.program, verdict))
    })
}

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    let added = context.stores.iter().filter(|store| store.kind == StoreKind::Adds);
    context.hits(added, |store| hit(context.program, store))
}

fn hit<'a>(program: &Program<'a>, store: &Store<'a>) -> Option<Hit<'a>> {
    let view = Some(program.undetached(store.value)).filter(|view| takes_one_position(program, *view))?;
    let source = program.tensor_source(view).filter(|_| program.graph_source(store.value).is_none())?;
    let body = growing_loop(program, store, store.value, source)?.body;
    let (holder, store) = (target_text(store), store.clone());
    Some(Hit {
        statement: store.statement,
        grows_in: Some(body),
        holder: Some(holder),
        message: format!(
            "`{holder}` keeps a view from every iteration, and with it the output for the whole sequence."
        ),
        related: Some((source, "The whole tensor is made here")),
        fixes: Box::new(move |program| {
            fixes::for_store(
                program,
                &store,
                &HolderFacts { slack: true, repeated_by: Some(body), ..HolderFacts::of(holder) },
            )
        }),
    })
}

fn takes_one_position<'a>(program: &Program<'a>, view: Syntax<'a>) -> bool {
    let parts = view.children();
    let (whole, rest) = match &parts[..] {
        [whole, batch, position, rest @ ..]
            if view.kind() == NodeKind::Subscript && batch.text() == ":" && position.text().parse::<i32>().is_ok() =>
        {
            (*whole, rest)
        }
        _ => return false,
    };
    let made = program.undetached(whole);
    let is_copied = matches!(made.called_name(), Some("cpu" | "to"));
    let is_sequence = !rest.is_empty() || made.text().contains("hidden_state");
    is_sequence && !is_copied && rest.iter().all(|index| index.text() == ":")
}
