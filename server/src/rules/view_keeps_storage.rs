//! `rows.append(hidden[:, 0])`

use vramlens_protocol::report::Kind;

use super::growth::growing_loop;
use super::{Hit, Rule, Survey};
use crate::fixes::{self, Facts};
use crate::syntax::loops::target_text;
use crate::syntax::stores::{How, Store};
use crate::syntax::{Index, Syntax};

pub const RULE: Rule = Rule { name: "view-keeps-storage", kind: Kind::Leak, documentation: DOCUMENTATION, check };

const DOCUMENTATION: &str = r#"
A slice is a view: it keeps the whole tensor that it was cut from, with or without a graph.

```python
with torch.no_grad():
    for batch in loader:
        embeddings.append(encoder(**batch).last_hidden_state[:, 0])
```

**Fix:** `.clone()`.

**Silent** unless one position is taken from a model's output for a whole sequence. Other views, such as one column of
class scores, may be a large part of their tensor, and only a run can tell.
"#;

fn check<'a>(survey: &Survey<'a, '_>) -> Vec<Hit<'a>> {
    survey.stores.iter().filter(|store| store.how == How::Adds).filter_map(|store| hit(survey.program, store)).collect()
}

fn hit<'a>(program: &Index<'a>, store: &Store<'a>) -> Option<Hit<'a>> {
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
            fixes::for_store(program, &store, &Facts { slack: true, repeated_by: Some(body), ..Facts::of(holder) })
        }),
    })
}

fn takes_one_position<'a>(program: &Index<'a>, view: Syntax<'a>) -> bool {
    let parts = view.children();
    let (whole, rest) = match &parts[..] {
        [whole, batch, position, rest @ ..]
            if view.kind() == "subscript" && batch.text() == ":" && position.text().parse::<i32>().is_ok() =>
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
