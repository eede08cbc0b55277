//! Changes what is stored: `.detach()`, `.item()`, `.cpu()` or `.clone()`.

use vramlens_semantic::dataflow::{Change, Gradient, Uses, Writes};
use vramlens_semantic::fields::FieldValue;
use vramlens_semantic::pytorch::graphs::drops_graph;
use vramlens_semantic::stores::StoreKind;
use vramlens_semantic::values::is_no_tensor;
use vramlens_semantic::{Form, Program, Syntax};

use super::advice::{copy_after_writes, gradient_per_batch};
use super::edits::{NO_TENSOR, chain, chained, fresh_name, graded, insert};
use super::facts::{Entries, HolderFacts};
use super::keywords::drop_retain_graph;
use super::no_grad;
use crate::finding::{Edit, Fix, Frees};

/// The tensors that one statement stores.
struct Stored<'a> {
    /// Expressions that are one tensor each.
    tensors: Vec<Syntax<'a>>,
    /// Whether the one expression is instead a list or tuple of tensors.
    is_iterable: bool,
    /// Whether they are added up, which copies them.
    is_summed: bool,
    /// Whether a run found the holder's entries to be tensors, and they are these.
    is_measured: bool,
}

pub fn fixes<'a>(program: &Program<'a>, value: Syntax<'a>, kind: StoreKind, facts: &HolderFacts<'a, '_>) -> Vec<Fix> {
    let is_summed = kind == StoreKind::Accumulates;
    let is_list = kind == StoreKind::AddsMany && !value.is_display() && !is_tensor(program, value);
    let holds_tensors = || program.resolved(value).leaves().into_iter().all(|part| is_tensor(program, part));
    let is_iterable = is_list && (facts.entries == Entries::Tensors || holds_tensors());
    let is_one = is_summed && facts.entries != Entries::Mixed
        || is_iterable
        || facts.entries == Entries::Tensors && !value.is_display();
    let tensors = if is_one { Some(vec![value]) } else { tensors_in(program, value, facts) };
    // A sum is a tensor even if some of its terms are numbers.
    let is_measured = is_one && !is_summed && facts.entries == Entries::Tensors;
    remedies(
        program,
        value,
        Stored { tensors: tensors.unwrap_or_default(), is_iterable, is_summed, is_measured },
        facts,
    )
}

pub fn at_call<'a>(program: &Program<'a>, call: Syntax<'a>, facts: &HolderFacts<'a, '_>) -> Vec<Fix> {
    let facts = HolderFacts { entries: Entries::Unknown, ..*facts };
    let parts = call.argument_values().flat_map(Syntax::leaves);
    let tensors = parts.filter(|part| is_tensor(program, *part) && is_cause(program, *part, &facts)).collect();
    remedies(program, call, Stored { tensors, is_iterable: false, is_summed: false, is_measured: false }, &facts)
}

/// For the fields of an entry that a run has found to keep the memory. Empty unless each is found where it enters.
pub fn of_fields<'a>(
    program: &Program<'a>,
    whole: Syntax<'a>,
    paths: &[&[String]],
    facts: &HolderFacts<'a, '_>,
) -> Vec<Fix> {
    let Some(found) = paths.iter().map(|path| program.field_values(whole, path)).collect::<Option<Vec<_>>>() else {
        return Vec::new();
    };
    // A container with a name may be on its way to a backward pass too.
    let may_be_needed = |it: &FieldValue<'a>| {
        it.is_shared && facts.graph && program.uses([it.value]).visible_gradient() != Gradient::Unused
    };
    let found = found.concat();
    if found.is_empty()
        || found.iter().any(|it| may_be_needed(it) || is_no_tensor(it.value) || it.value.statement().has_error())
    {
        return Vec::new();
    }
    let tensors: Vec<_> = found.iter().map(|it| it.value).collect();
    let uses = program.uses(tensors.iter().copied());
    let stored = Stored { tensors, is_iterable: false, is_summed: false, is_measured: false };
    if uses.gradient() == Gradient::Needed { Vec::new() } else { Choice { program, stored, facts, uses }.fixes() }
}

/// Whether an expression is one tensor. A model's own result may be a tuple or a dictionary.
fn is_tensor<'a>(program: &Program<'a>, value: Syntax<'a>) -> bool {
    let made = program.resolved(value);
    if is_no_tensor(made) || made.is_display() || matches!(made.called_name(), Some("split" | "chunk" | "unbind")) {
        return false;
    }
    program.is_scalar(made)
        || matches!(made.called_name(), Some("detach" | "clone"))
        || program.tensor_source(value).is_some_and(|source| program.gives_tensor(value, source))
}

/// Whether a tensor is one of those that the measured memory hangs on.
fn is_cause<'a>(program: &Program<'a>, tensor: Syntax<'a>, facts: &HolderFacts) -> bool {
    !facts.graph || facts.slack || facts.is_large || !drops_graph(program.resolved(tensor))
}

/// `None` if a part with a graph may be no tensor.
fn tensors_in<'a>(program: &Program<'a>, value: Syntax<'a>, facts: &HolderFacts) -> Option<Vec<Syntax<'a>>> {
    let (tensors, others): (Vec<_>, Vec<_>) = value.leaves().into_iter().partition(|it| is_tensor(program, *it));
    let is_whole = facts.entries == Entries::Nested && tensors == [value];
    let is_complete = !is_whole && others.into_iter().all(|other| program.graph_source(other).is_none());
    is_complete.then(|| tensors.into_iter().filter(|tensor| is_cause(program, *tensor, facts)).collect())
}

fn remedies<'a>(program: &Program<'a>, whole: Syntax<'a>, stored: Stored<'a>, facts: &HolderFacts<'a, '_>) -> Vec<Fix> {
    let uses = match stored.tensors[..] {
        [] => program.uses([whole]),
        [list] if stored.is_iterable => program.uses_of_items(list),
        _ => program.uses(stored.tensors.iter().copied()),
    };
    let (holder, gradient) = (facts.holder, facts.gradient.max(uses.gradient()));
    if gradient == Gradient::Needed && (facts.graph || !facts.slack) {
        return vec![gradient_per_batch(holder)];
    }
    let uses_are_shown = uses.is_shown;
    let is_editable = !stored.tensors.is_empty() && !whole.statement().has_error();
    let mut fixes = if is_editable { Choice { program, stored, facts, uses }.fixes() } else { Vec::new() };
    if facts.graph {
        let at = if facts.leaves_graph && !facts.slack && !uses_are_shown { 0 } else { fixes.len() };
        fixes.splice(at..at, no_grad(program, whole.statement(), facts.repeated_by));
        fixes.extend(facts.repeated_by.into_iter().flat_map(|body| drop_retain_graph(program, body)));
    }
    if fixes.is_empty() {
        fixes.push(Fix::advice(match (facts.graph, facts.slack) {
            (true, true) => format!("Call .detach().clone() on each tensor that is stored in {holder}"),
            (true, false) => format!("Call .detach() on each tensor that is stored in {holder}"),
            (false, true) => format!("Call .clone() on each tensor that is stored in {holder}"),
            (false, false) => format!("Take each entry out of {holder} once you have used it"),
        }));
    }
    fixes
}

struct Choice<'a, 'p> {
    program: &'p Program<'a>,
    stored: Stored<'a>,
    facts: &'p HolderFacts<'a, 'p>,
    uses: Uses<'a>,
}

impl Choice<'_, '_> {
    fn fixes(&self) -> Vec<Fix> {
        let (Choice { program, stored, facts, uses, .. }, holder) = (self, self.facts.holder);
        let has_graph = facts.graph && !stored.tensors.iter().all(|tensor| drops_graph(*tensor));
        // A sum has copied its terms already.
        let originals = stored.tensors.iter().filter(|_| !stored.is_summed);
        let writes = originals.map(|it| program.writes_after(*it, facts.was_written)).max().unwrap_or(Writes::Never);
        let copies = facts.slack && !stored.is_summed;
        let items = || stored.tensors.iter().flat_map(|tensor| program.resolved(*tensor).leaves());
        let is_scalar = facts.scalar || items().all(|item| program.is_scalar(item));
        let detach = if has_graph { ".detach()" } else { "" };
        let form = if stored.is_iterable { Form::Tensors } else { Form::Tensor };
        let are = |form, was_measured| stored.tensors.iter().all(|it| program.is_shown_to_be(*it, form, was_measured));
        let may_tell = |change| !stored.tensors.iter().all(|tensor| program.is_blind_to(*tensor, form, change));

        let missed = || format!("{holder} gets copies, which later in-place changes will not reach");
        let is_copy_exact = |change| writes == Writes::Never && !may_tell(change);
        let effect_of_detach = match () {
            _ if has_graph && may_tell(Change::Detach) => {
                let shown = if uses.is_shown { ", which will print without its grad_fn" } else { "" };
                Some(format!("no gradient will flow through {holder}{shown}"))
            }
            _ => None,
        };
        let no_tensor = (!are(form, stored.is_measured)).then(|| NO_TENSOR.to_owned());
        let is_clone_exact = copies && is_copy_exact(Change::Clone);

        let cloned = copies.then(|| {
            let of_copy = match writes {
                Writes::Never => format!("{holder} gets copies, which may round or behave differently"),
                _ => missed(),
            };
            let effect = effect_of_detach.clone().or((!is_clone_exact).then_some(of_copy)).or(no_tensor.clone());
            self.fix(&format!("{detach}.clone()"), effect).freeing(Frees::Unused)
        });
        // Of a view it frees only the graph, so it is the second choice, where it is surer than the first.
        let effect = effect_of_detach.or(no_tensor);
        let is_wanted =
            !copies || !facts.is_graph_spent && (writes == Writes::Seen || !is_clone_exact && effect.is_none());
        let detached = (has_graph && is_wanted).then(|| self.fix(detach, effect).freeing(Frees::Graphs));
        let is_exact =
            !stored.is_summed && is_copy_exact(Change::Item) && are(Form::Scalar, stored.is_measured && facts.scalar);
        let number =
            ((facts.scalar || items().all(|item| program.is_surely_scalar(item))) && !uses.needs_tensor).then(|| {
                let effect = match writes != Writes::Never && !may_tell(Change::Item) {
                    true => missed(),
                    false => format!("{holder} gets Python numbers, which round and print differently"),
                };
                self.fix(".item()", (!is_exact).then_some(effect))
            });
        let is_on_host = facts.on_host
            || stored.tensors.iter().all(|tensor| program.undetached(*tensor).called_name() == Some("cpu"));
        let can_move = facts.is_large && !is_on_host && !is_scalar && !stored.is_summed && !uses.needs_device;
        let moved =
            can_move.then(|| self.fix(&format!("{detach}.cpu()"), Some(format!("{holder} will be on the CPU"))));

        let ordered = match () {
            _ if writes == Writes::Seen => {
                [detached, (copies || can_move).then(|| copy_after_writes(holder)), None, None]
            }
            _ if is_exact && number.is_some() => [number, cloned, detached, moved],
            _ if !uses.is_shown => [moved, cloned, detached, number],
            _ => [cloned, detached, moved, number],
        };
        ordered.into_iter().flatten().collect()
    }

    fn fix(&self, calls: &str, effect: Option<String>) -> Fix {
        let what = match self.stored.tensors[..] {
            [one] if !self.stored.is_iterable => chained(one, calls),
            _ => format!("{calls} of each tensor"),
        };
        graded(
            format!("Store {what}"),
            effect,
            self.stored.tensors.iter().flat_map(|tensor| self.edits(*tensor, calls)).collect(),
        )
    }

    fn edits(&self, tensor: Syntax, calls: &str) -> Vec<Edit> {
        if self.stored.is_iterable {
            let name = fresh_name(self.program, "tensor");
            let open = insert(tensor.module, tensor.start(), format!("[{name}{calls} for {name} in "));
            return vec![open, insert(tensor.module, tensor.end(), "]")];
        }
        let detached = tensor.receiver().filter(|_| tensor.called_name() == Some("detach"));
        match detached.filter(|inner| calls == ".item()" && inner.last_line() == tensor.last_line()) {
            Some(inner) => vec![Edit { start: inner.end(), ..insert(tensor.module, tensor.end(), calls) }],
            None if detached.is_some() => chain(tensor, calls.trim_start_matches(".detach()")),
            None => chain(tensor, calls),
        }
    }
}
