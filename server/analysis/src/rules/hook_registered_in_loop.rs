//! A hook that is registered again and again, and never removed.

use vramlens_protocol::report::Kind;
use vramlens_semantic::loops::Repetition;
use vramlens_semantic::pytorch::hooks::REGISTRATIONS;
use vramlens_semantic::{Field, NodeKind, Program, Syntax};

use crate::finding::{Explanation, Fix};
use crate::fixes;
use crate::growth::blame::piles_up_hooks;
use crate::growth::verdict::Verdict;
use crate::observations::Observations;
use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::prediction::kept_graphs::is_long;
use crate::rule::{Detect, Rule};

pub const RULE: Rule = Rule {
    name: "hook-registered-in-loop",
    kind: Kind::Leak,
    documentation: DOCUMENTATION,
    predict: Some(predict),
    detect: Detect::Growth(detect),
};

const DOCUMENTATION: &str = r#"
Each call of `register_forward_hook` or a similar method adds another hook. The old hooks go on running, and keep
whatever they collect.

```python
def features(model, x):
    captured = []
    model.layer.register_forward_hook(lambda module, args, output: captured.append(output))
    model(x)
    return captured[0]
```

**Fix:** keep the handle, and call its `remove()` once the model has run.

**Not predicted** if the handle is used, or if each iteration registers on another module. It is only a note if the
extra hooks keep no more memory.
"#;

fn detect<'a>(observed: &Observations<'a>, verdict: &Verdict<'a>) -> Option<Explanation> {
    let holder = Some(verdict.blame.holder).filter(|holder| piles_up_hooks(holder))?;
    let registers = |call: &Syntax| call.called_name().is_some_and(|name| name.starts_with("register_"));
    let fixes = match verdict.blame.store.statement.calls().find(registers) {
        Some(call) => fixes::remove_hook(observed.program, call),
        None => vec![Fix::advice(
            "Keep the handle that the call returns, and call its remove() when the hook has done its work",
        )],
    };
    let (hooks, name) = (holder.hooks, verdict.subject());
    let keeping = format!("This line has added {hooks} hooks and none is removed, so {name} keeps what they are given");
    Some(verdict.explain(observed, &keeping, fixes))
}

fn predict<'a>(context: &StaticContext<'a, '_>) -> Vec<Hit<'a>> {
    let registrations = REGISTRATIONS.iter().flat_map(|name| context.program.calls(name));
    context.hits(registrations, |call| loses_handle(context.program, call).then(|| hit(context.program, call))?)
}

fn loses_handle<'a>(program: &Program<'a>, call: Syntax<'a>) -> bool {
    let handle =
        call.parent().and_then(|assignment| assignment.left()).filter(|left| left.kind() == NodeKind::Identifier);
    match handle {
        Some(handle) => program.reads(handle, call.statement()).is_empty(),
        None => call.parent().is_some_and(|parent| parent.kind() == NodeKind::ExpressionStatement),
    }
}

/// Whether an expression is the same object in each iteration of a loop.
fn is_invariant<'a>(program: &Program<'a>, expression: Syntax<'a>, repetition: Repetition<'a>, depth: u8) -> bool {
    let is_same = |inner: Syntax<'a>| depth > 0 && is_invariant(program, inner, repetition, depth - 1);
    let variables = expression
        .descendants()
        .filter(|node| node.kind() == NodeKind::Identifier && node.field_in_parent() != Field::Attribute);
    variables.filter_map(|variable| program.binding(variable)).all(|binding| match binding.by.right() {
        _ if !program.runs_in(binding.target, repetition.body) => true,
        _ if binding.target.text() == "self" => {
            let object = repetition.through.receiver().or(repetition.through.called());
            repetition.body.contains(binding.target)
                || object.is_some_and(|object| object.scope() == binding.target.scope() || is_same(object))
        }
        _ if binding.is_parameter() => {
            let passed: Vec<_> =
                program.arguments_for(binding.target).filter(|it| program.runs_in(*it, repetition.body)).collect();
            !passed.is_empty() && passed.into_iter().all(is_same)
        }
        Some(items) if binding.is_iteration() => binding.by != repetition.body && is_same(items),
        Some(value) => value.calls().next().is_none() && is_same(value),
        None => false,
    })
}

fn hit<'a>(program: &Program<'a>, call: Syntax<'a>) -> Option<Hit<'a>> {
    let module = call.receiver()?;
    let repeats = |it: &Repetition<'a>| {
        // A condition may well make sure that it happens once.
        let is_guarded = |node: Syntax<'a>| {
            let mut around = node.ancestors().take_while(|around| *around != it.body && !around.is_function());
            let picks_layers = |part: Syntax<'a>| {
                let items = program.binding(part).filter(|it| it.is_iteration()).and_then(|it| it.by.right());
                part.name() == "isinstance"
                    || items.and_then(Syntax::called_name).is_some_and(|it| it.starts_with("named_"))
            };
            around.any(|around| around.kind() == NodeKind::IfStatement && !around.own_nodes().any(picks_layers))
        };
        let picks_hook =
            call.argument_values().filter_map(|hook| program.binding(hook)).any(|hook| hook.is_iteration());
        is_long(program, it.body)
            && !picks_hook
            && !is_guarded(call)
            && !is_guarded(it.through)
            && is_invariant(program, module, *it, 4)
    };
    let body = program.repetitions(call).into_iter().find(repeats)?.body;
    let captures = program.captures(call);
    // Hooks that each replace an entry with the same output share that one tensor.
    let copies = |value: Syntax| value.calls().any(|call| call.called_name() == Some("clone"));
    let growing = captures
        .iter()
        .find(|it| it.stays_on_device() && (it.appends || program.is_private(it, call) && copies(it.value)));
    let effect = match growing {
        Some(capture) => format!("Each keeps what it puts in `{}`, so memory grows.", capture.container.text()),
        None => "All of them run at each call.".to_owned(),
    };
    Some(Hit {
        statement: call.statement(),
        grows_in: growing.map(|_| body),
        holder: growing.map(|capture| capture.container.text()),
        message: format!(
            "Each iteration adds a hook to `{}`, and none is removed. {effect}",
            fixes::short(module).unwrap_or("…")
        ),
        related: Some((body, "This repeats it")),
        fixes: Box::new(move |program| fixes::remove_hook(program, call)),
    })
}
