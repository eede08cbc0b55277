//! Chooses the fixes for tensors that a statement stores. `crate::fixes` builds the edits.

use vramlens_protocol::heap::{ContainerKind, Edge, EntryField, LoopKind};
use vramlens_protocol::place::Device;
use vramlens_protocol::report::Safety;
use vramlens_semantic::dataflow::Gradient;
use vramlens_semantic::stores::{Path, Piece, Store, StoreKind, assigned};
use vramlens_semantic::{NodeKind, Program, Syntax};

use super::blame::{Blame, Certainty};
use super::trend::Trend;
use super::usage::Usage;
use super::verdict::{KeptKind, Verdict, is_mostly_slack};
use crate::finding::Fix;
use crate::fixes::facts::{Entries, HolderFacts};
use crate::fixes::{self, chosen, guarded};
use crate::thresholds::{MIN_SLACK_FACTOR, MIN_UNUSED_BYTES};

/// Never empty.
pub fn of_stored<'a>(program: &Program<'a>, verdict: &Verdict<'a>) -> Vec<Fix> {
    let facts = facts(verdict);
    let mut fixes = by_source(program, verdict, facts);
    let is_written =
        verdict.blame.certainty > Certainty::Call && verdict.blame.growth.in_loop.loop_kind != LoopKind::Expression;
    if verdict.gradient == Gradient::Needed {
        return fixes;
    }
    if chosen(&fixes, true).is_none_or(|fix| fix.disables_autograd && !facts.leaves_graph) {
        let measured =
            if is_written { by_measurement(program, verdict, &facts) } else { at_call(program, verdict, &facts) };
        fixes.retain(|fix| measured.is_empty() || fix.safety != Safety::Advice);
        fixes.splice(..0, measured);
    }
    if is_written && (verdict.cause == KeptKind::Tensors || chosen(&fixes, true).is_none()) {
        add_for_whole_tensors(program, verdict, &mut fixes);
    }
    let is_plain = is_written || verdict.blame.holder.retainer.passes(Edge::Handover);
    if is_plain && verdict.cause == KeptKind::Tensors && !verdict.blame.growth.is_concatenated {
        let has_edit = chosen(&fixes, true).is_some();
        fixes.pop_if(|last| last.safety == Safety::Advice);
        fixes.extend((!has_edit).then(|| Fix::advice(advice(verdict))));
    }
    fixes
}

/// For memory whose holder is not known. Graphs that no gradient goes through need not be made at all.
pub fn of_allocation<'a>(program: &Program<'a>, verdict: &Verdict<'a>, advice: &str) -> Vec<Fix> {
    let mut fixes = Vec::new();
    if (verdict.cause, verdict.gradient) == (KeptKind::Graph, Gradient::Unused) && !verdict.blame.growth.runs_backward {
        fixes = fixes::no_grad(program, verdict.blame.store.statement, facts(verdict).repeated_by);
    }
    fixes.push(Fix::advice(advice));
    fixes
}

/// From what a run has found an entry to be, where source does not show it.
fn by_measurement<'a>(program: &Program<'a>, verdict: &Verdict<'a>, facts: &HolderFacts<'a, '_>) -> Vec<Fix> {
    let (holder, store) = (verdict.blame.holder, &verdict.blame.store);
    if matches!(store.kind, StoreKind::Carries | StoreKind::Accumulates) && holder.entry_container.is_none() {
        let (own, stored) = (Path::from_typed(&holder.retainer.path).tail().1.len(), store.target.tail().1.len());
        let container = match own.checked_sub(stored) {
            Some(0) if holder.entries.is_none() && holder.entries_are_tensors => Some(None),
            Some(0) => holder.container.map(Some),
            Some(1) => holder.outer_container.map(Some),
            _ => None,
        };
        return container.and_then(|it| guarded::state(program, store, it, facts)).into_iter().collect();
    }
    let is_cause = |field: &&EntryField| match verdict.cause {
        KeptKind::Graph => field.has_graph,
        KeptKind::Views => field.block > field.used * MIN_SLACK_FACTOR,
        KeptKind::Tensors => field.block * 4 >= verdict.blame.growth.per_iteration.total(),
    };
    let paths: Vec<_> = holder.fields.iter().filter(is_cause).map(|field| &field.path[..]).collect();
    let is_one = store.kind == StoreKind::Adds && !paths.is_empty();
    let is_nested = paths.iter().all(|path| !path.is_empty());
    let fixes = if is_one && is_nested { fixes::of_fields(program, store.value, &paths, facts) } else { Vec::new() };
    let is_flat =
        if is_nested { holder.entry_container.is_some() && paths.iter().all(|path| path.len() == 1) } else { true };
    match fixes.is_empty() && is_one && is_flat {
        true => guarded::entry(program, store.value, holder.entry_container, facts).into_iter().collect(),
        false => fixes,
    }
}

/// For a library's call that stores one of its arguments: the one that has a graph, or else the last.
fn at_call<'a>(program: &Program<'a>, verdict: &Verdict<'a>, facts: &HolderFacts<'a, '_>) -> Vec<Fix> {
    let call = verdict
        .blame
        .call()
        .filter(|_| verdict.blame.certainty == Certainty::Call && !verdict.blame.holder.stored_at.is_empty());
    let is_whole_statement = |call: &Syntax| call.parent().is_some_and(|it| it.kind() == NodeKind::ExpressionStatement);
    let Some(call) = call.filter(is_whole_statement).filter(|it| program.callee(*it).is_none()) else {
        return Vec::new();
    };
    let mut arguments = call.argument_values().filter(|it| !program.is_number(*it) && it.kind() != NodeKind::String);
    let (holder, last) = (verdict.blame.holder, call.argument_values().last());
    let Some(value) = arguments.find(|it| program.graph_source(*it).is_some()).or(last) else { return Vec::new() };
    match holder.fields.iter().all(|field| field.path.is_empty()) && !holder.fields.is_empty() && Some(value) == last {
        true => fixes::of_fields(program, value, &[&[]], facts),
        false => guarded::entry(program, value, None, facts).into_iter().collect(),
    }
}

fn add_for_whole_tensors<'a>(program: &Program<'a>, verdict: &Verdict<'a>, fixes: &mut Vec<Fix>) {
    let (blame, holder) = (&verdict.blame, verdict.blame.holder);
    let name = blame.name.as_deref().unwrap_or("the holder");
    let is_list = holder.container.is_some_and(|it| it.kind == ContainerKind::List);
    let is_on_gpu = blame.growth.device != Device::Cpu;
    let moved = guarded::state_dict_on_host(program, blame.store.value, name).filter(|_| is_on_gpu);
    let mut first: Vec<_> = fixes::reduce_early(program, &blame.store).into_iter().chain(moved).collect();
    match fixes::trim(program, &blame.store, is_list).filter(|_| verdict.trend == Trend::Rising) {
        Some((fix, true)) => first.insert(0, fix),
        // Results that nothing reads may be wanted all the same, so moving them comes first.
        Some((fix, false)) => fixes.insert(fixes.iter().take_while(|it| it.safety != Safety::Advice).count(), fix),
        None => {}
    }
    fixes.splice(..0, first);
}

/// For whole tensors that no edit can let go of.
fn advice(verdict: &Verdict) -> String {
    let name = verdict.blame.name.as_deref().unwrap_or("the holder");
    let (holder, key) = (verdict.blame.holder, verdict.blame.store.key.and_then(fixes::short));
    match key {
        _ if holder.retainer.passes(Edge::Handover) && verdict.trend == Trend::DrainedTooSlowly => {
            let queue = name.strip_suffix(".queue").or(name.strip_suffix("._queue")).unwrap_or(name);
            format!("Create {queue} with a maxsize, so that its producer waits")
        }
        _ if holder.inner_edges.contains(&Edge::Model) || holder.inner_edges.contains(&Edge::Optimizer) => {
            format!(
                "Keep the scores of each round in {name}, and save its model with torch.save() instead of keeping it"
            )
        }
        Some(key) => format!("Call {name}.pop({key}, None) for every entry once it has been used or given up"),
        None if verdict.usage == Usage::Partial && verdict.blame.growth.runs_backward => {
            format!("Make {name} a collections.deque(maxlen=…), or keep only the entries that you will use")
        }
        None => format!("Take each entry out of {name} once you have used it"),
    }
}

fn facts<'a, 'v>(verdict: &'v Verdict<'a>) -> HolderFacts<'a, 'v> {
    let (blame, kept) = (&verdict.blame, &verdict.blame.growth.per_iteration);
    let holder = blame.name.as_deref().unwrap_or("the result");
    let is_named = |it: Syntax| {
        assigned(it).next().is_some() && blame.growth.stack.contains(&it.site()) && it != blame.store.statement
    };
    HolderFacts {
        holder,
        leaves_graph: !blame.body.scope().is_function()
            && kept.graph >= MIN_UNUSED_BYTES
            && blame.body.statements().into_iter().any(is_named),
        graph: blame.holder.has_graph,
        is_graph_spent: kept.graph == 0,
        slack: is_mostly_slack(kept),
        is_large: verdict.cause == KeptKind::Tensors || kept.tensors * 4 >= kept.total(),
        scalar: blame.holder.has_only_scalars && blame.certainty > Certainty::Call,
        on_host: blame.growth.device == Device::Cpu,
        was_written: blame.holder.was_written.filter(|&was| was || blame.certainty > Certainty::Call),
        entries: entries(verdict),
        gradient: verdict.gradient,
        repeated_by: Some(blame.body)
            .filter(|_| matches!(blame.growth.in_loop.loop_kind, LoopKind::Body | LoopKind::Callback)),
    }
}

fn by_source<'a>(program: &Program<'a>, verdict: &Verdict<'a>, facts: HolderFacts<'a, '_>) -> Vec<Fix> {
    let (blame, holder) = (&verdict.blame, facts.holder);
    let is_comprehension =
        blame.growth.in_loop.loop_kind == LoopKind::Expression && blame.body == blame.store.statement;
    let element = blame.body.own_nodes().find(|node| node.is_comprehension()).and_then(|it| it.body());
    match (blame.certainty, blame.call(), element.filter(|_| is_comprehension)) {
        (_, _, Some(element)) => {
            let (value, entries) =
                (element.value().filter(|_| element.kind() == NodeKind::Pair).unwrap_or(element), Entries::Unknown);
            fixes::for_store(
                program,
                &Store { value, kind: StoreKind::Adds, ..blame.store.clone() },
                &HolderFacts { entries, scalar: false, ..facts },
            )
        }
        (Certainty::SomeStore | Certainty::OnlyStore, ..) if !is_comprehension => {
            match passing_calls(program, blame)[..] {
                [] => fixes::for_store(program, &blame.store, &facts),
                ref calls => of_meter(program, blame, calls, facts),
            }
        }
        (Certainty::Call, Some(call), _) => fixes::for_call(program, call, &facts),
        _ if blame.holder.retainer.passes(Edge::LibraryCall)
            && program
                .statements()
                .flat_map(Syntax::calls)
                .any(|call| call.called_name().is_some_and(|name| name.ends_with("Trainer"))) =>
        {
            vec![Fix::advice(
                "Give the Trainer preprocess_logits_for_metrics=, or set eval_accumulation_steps= to move results to the CPU",
            )]
        }
        _ if facts.graph => {
            let advice = Fix::advice(format!("Call .detach() on each tensor before it is stored in {holder}"));
            [fixes::no_grad(program, blame.store.statement, facts.repeated_by), vec![advice]].concat()
        }
        _ => vec![Fix::advice(advice(verdict))],
    }
}

/// The calls of the storing function, if the loop is outside it and what it stores comes of an argument.
fn passing_calls<'a>(program: &Program<'a>, blame: &Blame<'a>) -> Vec<Syntax<'a>> {
    let (store, function) = (&blame.store, blame.store.statement.scope());
    let mut read =
        store.value.descendants().filter(|node| node.kind() == NodeKind::Identifier && node.text() != "self");
    let is_passed = |name: Syntax| function.parameters().iter().any(|parameter| parameter.text() == name.text());
    let calls =
        program.statements().flat_map(Syntax::own_nodes).filter(|call| call.called_name() == Some(function.name()));
    if !blame.body.contains(store.statement)
        && function.is_function()
        && function.name() != "forward"
        && read.any(is_passed)
    {
        calls.collect()
    } else {
        Vec::new()
    }
}

/// A function that stores what it is given may be given plain numbers too, which have no `.detach()`.
fn of_meter<'a>(
    program: &Program<'a>,
    blame: &Blame<'a>,
    calls: &[Syntax<'a>],
    facts: HolderFacts<'a, '_>,
) -> Vec<Fix> {
    let is_fixed = |call: &Syntax| {
        let is_plain = |part: Syntax| {
            !matches!(part.kind(), NodeKind::Subscript | NodeKind::ListSplat | NodeKind::DictionarySplat)
        };
        call.ancestors().find(|around| around.is_loop()) == Some(blame.body) && call.descendants().all(is_plain)
    };
    match (calls, blame.call_in_loop()) {
        ([only], _) if is_fixed(only) => fixes::for_store(program, &blame.store, &facts),
        (_, Some(call)) => fixes::for_call(program, call, &HolderFacts { scalar: false, ..facts }),
        _ => vec![Fix::advice(format!("Detach the tensors that are passed in to be stored in {}", facts.holder))],
    }
}

/// What the value that the statement stores is.
fn entries(verdict: &Verdict) -> Entries {
    let (holder, store) = (verdict.blame.holder, &verdict.blame.store);
    let path = Path::from_typed(&holder.retainer.path);
    let is_one_tensor = holder.entries.is_none() && holder.entries_are_tensors;
    let is_target = store.target.overlaps(&path) && store.target.tail().1.len() == path.tail().1.len();
    match store.kind {
        _ if store.target.0.contains(&Piece::Item(None)) && store.kind != StoreKind::Carries => Entries::Mixed,
        _ if !is_target && store.kind != StoreKind::Carries => Entries::Unknown,
        StoreKind::Carries if is_one_tensor && is_target => Entries::Tensors,
        StoreKind::Carries if store.target.overlaps(&path) && holder.entries_are_tensors => Entries::Nested,
        StoreKind::Carries => Entries::Unknown,
        _ if holder.entries_are_tensors => Entries::Tensors,
        _ => Entries::Nested,
    }
}
