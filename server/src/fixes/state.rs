//! Cuts the chain of graphs through a state that each iteration computes from the last.

use vramlens_protocol::report::Safety;

use super::advice::{advice, truncate_history};
use super::edits::{chain, chained, fresh_name, lines_after, stands_alone};
use super::{Entries, Facts, no_grad};
use crate::finding::{Edit, Fix};
use crate::syntax::flow::Gradient;
use crate::syntax::loops::target_text;
use crate::syntax::stores::{How, Store, stores};
use crate::syntax::{Index, Syntax};

pub fn fixes<'a>(program: &Index<'a>, store: &Store<'a>, facts: &Facts<'a>) -> Vec<Fix> {
    let holder = facts.holder;
    let is_concatenation =
        store.value.calls().any(|call| matches!(call.called_name(), Some("cat" | "concat" | "vstack" | "hstack")));
    let collects = advice(format!(
        "Reduce each batch before it joins {holder}, as with .argmax(-1), or collect .cpu() copies in a list and join them once"
    ));
    if !facts.graph {
        return vec![collects];
    }
    let uses = program.uses([store.value]);
    let gradient = facts.gradient.max(uses.gradient());
    if gradient == Gradient::Needed {
        return vec![truncate_history(holder)];
    }
    let mut fixes = no_grad(program, store.statement, facts.repeated_by);
    if let Some((what, edits)) = detach(program, store, facts) {
        let is_safe = gradient == Gradient::Unused && !uses.is_shared && !uses.is_shown;
        let (safety, effect) = match is_safe {
            true => (Safety::Safe, String::new()),
            false => (Safety::Unsafe, format!(": no gradient will flow through {holder}")),
        };
        fixes.push(Fix { title: format!("{what}{effect}"), safety, edits });
    }
    if is_concatenation {
        fixes.push(collects);
    } else if fixes.is_empty() {
        fixes.push(advice(format!(
            "Detach each tensor of {holder} in each iteration, as in {holder} = {holder}.detach()"
        )));
    }
    fixes
}

/// The start of a title, and the edits.
fn detach<'a>(program: &Index<'a>, store: &Store<'a>, facts: &Facts<'a>) -> Option<(String, Vec<Edit>)> {
    let assignment = store.value.parent()?;
    let left = assignment.field("left")?;
    let mut carried: Vec<_> = stores(store.statement).into_iter().filter(|other| other.how == How::Carries).collect();
    if carried.is_empty() {
        carried.push(store.clone());
    }
    let names: Vec<_> = carried.iter().map(target_text).collect();
    let entries = match facts.entries {
        // Of `h, c = cell(x, (h, c))`, each is a tensor.
        _ if names.len() > 1 => Entries::Tensors,
        Entries::Unknown => entries_of(program, store.value, left.text() == names[0]),
        known => known,
    };
    if entries == Entries::Tensors && left.text() == names[0] && !store.statement.has_error() {
        return Some((format!("Store {}", chained(store.value, ".detach()")), chain(store.value, ".detach()")));
    }
    let part = fresh_name(program, "part");
    let detached = |name: &&str| match entries {
        Entries::Nested => format!("tuple({part}.detach() for {part} in {name})"),
        _ => format!("{name}.detach()"),
    };
    let is_pair =
        entries == Entries::Nested && entries_of(program, store.value, left.text() == names[0]) == Entries::Nested;
    let line = format!("{} = {}", names.join(", "), names.iter().map(detached).collect::<Vec<_>>().join(", "));
    ((entries == Entries::Tensors || is_pair) && stands_alone(store.statement))
        .then(|| (format!("Add {line}"), vec![lines_after(store.statement, &[&line])]))
}

/// `is_whole` if the state is all that `value` gives, and not unpacked from it.
fn entries_of<'a>(program: &Index<'a>, value: Syntax<'a>, is_whole: bool) -> Entries {
    let layer = value.field("function").and_then(|model| program.construction(model)).and_then(Syntax::called_name);
    let returned = program.returned_by(value).filter(|returned| returned.is_sequence());
    let state = if is_whole { returned } else { returned.and_then(|results| results.children().pop()) };
    match (layer, state) {
        (Some("LSTM" | "LSTMCell"), _) => Entries::Nested,
        (Some("GRU" | "GRUCell" | "RNN" | "RNNCell"), _) => Entries::Tensors,
        (_, Some(state)) if state.kind() == "tuple" || is_whole => Entries::Nested,
        (_, Some(state)) => match program.binding(state).and_then(|binding| binding.assigned()) {
            Some((inner, position)) if program.returned_by(inner).is_none() => {
                entries_of(program, inner, position.is_none())
            }
            _ => Entries::Unknown,
        },
        _ if is_whole && program.gives_tensor(value, value) => Entries::Tensors,
        _ => Entries::Unknown,
    }
}
