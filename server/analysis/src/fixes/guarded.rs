//! Edits for a value of which source does not show that it is one tensor: it may be a number, or a container of tensors.

use vramlens_protocol::heap::{Container, ContainerKind};
use vramlens_semantic::dataflow::{Gradient, Writes};
use vramlens_semantic::stores::{Path, Store, stores, target_of};
use vramlens_semantic::{NodeKind, Program, Syntax};

use super::edits::{fresh_name, insert, lines_after, stands_alone, torch_member, unsafe_fix};
use super::facts::HolderFacts;
use crate::finding::{Edit, Fix, Frees};

/// `x.detach() if torch.is_tensor(x) else x`, and the import that it needs.
fn if_tensor<'a>(program: &Program<'a>, near: Syntax<'a>, name: &str, calls: &str) -> (String, Option<Edit>) {
    let (is_tensor, import) = torch_member(program, near, "is_tensor");
    (format!("{name}{calls} if {is_tensor}({name}) else {name}"), import)
}

/// A copy of a container with `calls` made on each of its tensors.
fn mapped<'a>(
    program: &Program<'a>,
    near: Syntax<'a>,
    whole: &str,
    container: Container,
    calls: &str,
) -> (String, Option<Edit>) {
    let (key, part) = (fresh_name(program, "key"), fresh_name(program, "part"));
    let (each, import) = match container.has_only_tensors {
        true => (format!("{part}{calls}"), None),
        false => if_tensor(program, near, &part, calls),
    };
    let text = match container.kind {
        ContainerKind::List => format!("[{each} for {part} in {whole}]"),
        ContainerKind::Tuple => format!("tuple({each} for {part} in {whole})"),
        ContainerKind::Dict => format!("{{{key}: {each} for {key}, {part} in {whole}.items()}}"),
    };
    (text, import)
}

fn replace(node: Syntax, text: String) -> Edit {
    Edit { start: node.start(), ..insert(node.module, node.end(), text) }
}

fn calls_for(facts: &HolderFacts) -> Option<(&'static str, Frees)> {
    match (facts.graph, facts.slack) {
        (true, true) => Some((".detach().clone()", Frees::Unused)),
        (true, false) => Some((".detach()", Frees::Graphs)),
        (false, true) => Some((".clone()", Frees::Unused)),
        (false, false) => None,
    }
}

fn effect(facts: &HolderFacts) -> String {
    let holder = facts.holder;
    if facts.graph { format!("no gradient will flow through {holder}") } else { format!("{holder} gets copies") }
}

/// For an entry that is a variable with a number or a tensor, or a container that a run has seen.
pub fn entry<'a>(
    program: &Program<'a>,
    value: Syntax<'a>,
    container: Option<Container>,
    facts: &HolderFacts,
) -> Option<Fix> {
    let slack = facts.slack && program.writes_after(value, facts.was_written) != Writes::Seen;
    let (calls, frees) = calls_for(&HolderFacts { slack, ..*facts })?;
    let is_plain = Path::of(value).is_some() && value.calls().next().is_none();
    let (text, import) = match container {
        // A copy would miss what is put into the container afterwards.
        Some(_) if is_plain && is_changed_later(program, value) => return None,
        Some(container) if is_plain || value.kind() == NodeKind::Call => {
            mapped(program, value, value.spelling(), container, calls)
        }
        None if is_plain => if_tensor(program, value, value.spelling(), calls),
        _ => return None,
    };
    let title = format!("Store {calls} of each tensor: {}", effect(facts));
    let is_needed = facts.graph && program.uses([value]).gradient() == Gradient::Needed;
    (!is_needed).then(|| unsafe_fix(title, import.into_iter().chain([replace(value, text)]).collect()).freeing(frees))
}

fn is_changed_later<'a>(program: &Program<'a>, container: Syntax<'a>) -> bool {
    let changes =
        |it: Syntax<'a>| stores(it.statement()).iter().any(|store| Path::of(container).as_ref() == Some(&store.target));
    program.occurrences(container).any(|it| container.precedes(it) && changes(it))
}

/// For a sum or a carried state, which is detached on a line of its own once it has been computed.
pub fn state<'a>(
    program: &Program<'a>,
    store: &Store<'a>,
    container: Option<Container>,
    facts: &HolderFacts,
) -> Option<Fix> {
    let target = target_of(store).filter(|it| it.calls().next().is_none() && stands_alone(store.statement))?;
    let (name, statement) = (target.spelling(), store.statement);
    let (text, import) = match container {
        Some(container) => mapped(program, statement, name, container, ".detach()"),
        None => if_tensor(program, statement, name, ".detach()"),
    };
    let edits = import.into_iter().chain([lines_after(statement, &[&format!("{name} = {text}")])]).collect();
    let is_needed = program.uses([store.value]).gradient() == Gradient::Needed;
    (facts.graph && !is_needed)
        .then(|| unsafe_fix(format!("Detach {name} after each step: {}", effect(facts)), edits).freeing(Frees::Graphs))
}

/// For `copy.deepcopy(model.state_dict())` anywhere in what is stored.
pub fn state_dict_on_host<'a>(program: &Program<'a>, value: Syntax<'a>, holder: &str) -> Option<Fix> {
    let parts = program.resolved(value).leaves().into_iter().map(|part| program.resolved(part));
    let copy = { parts }.find(|it| it.called_name() == Some("deepcopy") && it.arguments().len() == 1)?;
    let state = copy.arguments().pop().filter(|it| it.called_name() == Some("state_dict"))?;
    let is_models =
        state.receiver().and_then(|it| program.construction(it)).is_none_or(|made| !made.text().contains("optim"));
    let container = Container { kind: ContainerKind::Dict, has_only_tensors: true };
    let (text, _) = mapped(program, copy, state.spelling(), container, ".to(\"cpu\", copy=True)");
    is_models.then(|| {
        unsafe_fix(format!("Copy the state dict to the CPU: {holder} will be there"), vec![replace(copy, text)])
    })
}
