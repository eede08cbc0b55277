//! Joins a holder to the statement that stores into it, and to the loop whose iterations it grows by.

mod indirect;
mod observed;
mod written;

use std::cmp::Reverse;

use vramlens_protocol::heap::{Edge, Growth, Holder, LoopKind, RetainerPath};
use vramlens_semantic::stores::{Path, Store, assigned};
use vramlens_semantic::{Field, NodeKind, Program, Syntax};

use crate::observations::Observations;
use crate::thresholds::MIN_HOOKS;

/// How the statement is known to be the one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// It only allocated the memory.
    Allocation,
    /// It calls a method of the holder or of its owner, or passes the holder to a function.
    Call,
    /// It is one of several that store into the holder.
    SomeStore,
    OnlyStore,
}

pub struct Blame<'a> {
    pub holder: &'a Holder,
    /// What the statement calls the holder, if it has a name.
    pub name: Option<String>,
    pub store: Store<'a>,
    pub certainty: Certainty,
    pub growth: &'a Growth,
    /// The loop, the function that a library calls in a loop, or the cell that is run again.
    pub body: Syntax<'a>,
}

struct Search<'a, 'p> {
    observed: &'p Observations<'a>,
    program: &'p Program<'a>,
    holder: &'a Holder,
    /// The loops that the holder grew in, innermost first.
    loops: Vec<(&'a Growth, Syntax<'a>)>,
}

pub fn blame<'a>(observed: &Observations<'a>, holder: &'a Holder, growths: &[&'a Growth]) -> Option<Blame<'a>> {
    let program = observed.program;
    let mut loops: Vec<_> = growths.iter().filter_map(|&growth| Some((growth, body_of(program, growth)?))).collect();
    loops.sort_by_key(|(growth, _)| (Reverse(growth.in_loop.depth), growth.in_loop.loop_kind));
    let search = Search { observed, program, holder, loops };
    program.bounded(|| in_source(&search)).unwrap_or_else(|| search.by_allocation())
}

fn in_source<'a>(search: &Search<'a, '_>) -> Option<Blame<'a>> {
    let &Search { observed, program, holder, .. } = search;
    let retainer = &holder.retainer;
    if retainer.passes(Edge::Cycle) {
        search.by_cycle().or_else(|| search.by_allocation())
    } else if retainer.passes(Edge::Cache) {
        search.at(
            retainer.site.and_then(|site| program.statement(site)).or_else(|| search.allocating())?,
            Certainty::Call,
        )
    } else if retainer.passes(Edge::Repeater) {
        let made = observed.statements_run().filter(|it| it.own_nodes().any(|call| makes_cycle(program, call)));
        let is_named = |it: &Syntax| {
            assigned(*it)
                .any(|(left, _)| retainer.path.iter().any(|piece| piece.trim_start_matches('.') == left.name()))
        };
        made.max_by_key(is_named).and_then(|it| search.at(it, Certainty::Call)).or_else(|| search.by_allocation())
    } else if retainer.passes(Edge::ExitTable) || retainer.passes(Edge::NodeHook) {
        search.by_registration().or_else(|| search.by_allocation())
    } else if retainer.path.is_empty() && !holder.is_remainder {
        (search.by_expression().or_else(|| search.by_create_graph()))
            .or_else(|| search.by_autocast())
            .or_else(|| search.by_allocation())
    } else if retainer.passes(Edge::LibraryCall) || holder.is_remainder {
        search.by_allocation()
    } else {
        search
            .by_hook()
            .or_else(|| search.by_store())
            .or_else(|| search.by_expression())
            .or_else(|| search.by_entry())
            .or_else(|| search.by_observation())
            .or_else(|| search.by_call())
            .or_else(|| search.by_allocation())
    }
}

fn body_of<'a>(program: &Program<'a>, growth: &Growth) -> Option<Syntax<'a>> {
    let site = growth.in_loop.site;
    if growth.in_loop.loop_kind == LoopKind::Cell {
        return program.modules.iter().find(|module| module.id == site.source).map(|module| module.root());
    }
    let statement = program.statement(site)?;
    if statement.kind() == NodeKind::Decorator { statement.ancestors().next()?.definition() } else { Some(statement) }
}

impl<'a> Blame<'a> {
    /// The holder's paths, the snapshot's own first.
    pub fn paths(&self) -> impl Iterator<Item = Path<'a>> + use<'a> {
        [&self.holder.retainer.path].into_iter().chain(&self.holder.aliases).map(|typed| Path::from_typed(typed))
    }

    /// The value that a variable or attribute beside the holder had.
    pub fn measured(&self, name: &str) -> Option<u64> {
        self.holder.numbers.iter().chain(&self.holder.settings).find(|(own, _)| own == name).map(|(_, number)| *number)
    }

    /// The loop, and the function or other loop that stores for it.
    pub fn loop_and_function(&self) -> Vec<Syntax<'a>> {
        let function = Some(self.store.statement.scope()).filter(|scope| scope.is_function());
        let storing = self.receiving_loop().or(function);
        [self.body].into_iter().chain(storing.filter(|_| !self.body.contains(self.store.statement))).collect()
    }

    /// The loop in which another thread or task stores what the measured loop makes.
    fn receiving_loop(&self) -> Option<Syntax<'a>> {
        let function = self.store.statement.scope().field(Field::Name).map(Syntax::text);
        let calls_it = |node: &Syntax| function.is_some() && node.called_name() == function;
        let is_apart = self.growth.in_loop.is_concurrent && !self.body.walk(|_| true).iter().any(calls_it);
        self.store.statement.outermost_loop().filter(|_| is_apart)
    }

    /// The name with the field that keeps the memory, as in `history[…]['last']`.
    pub fn full_name(&self) -> Option<String> {
        let (name, holder) = (self.name.as_ref()?, self.holder);
        // The keys of a state dict have dots, and are no fields.
        let is_field = |piece: &&String| {
            !piece.trim_start_matches('.').contains('.') && (piece.starts_with("['") || piece.starts_with('.'))
        };
        let field: String = holder.within_entry.iter().take_while(is_field).map(String::as_str).collect();
        let has_field = holder.is_one_field && holder.entries.is_some() && holder.inner_edges.is_empty();
        let is_plain = !name.contains(['…', ' ']) && !holder.retainer.passes(Edge::Cache);
        Some(if has_field && is_plain && !field.is_empty() { format!("{name}[…]{field}") } else { name.clone() })
    }
}

impl<'a> Search<'a, '_> {
    /// The holder's paths, the snapshot's own first.
    fn paths(&self) -> impl Iterator<Item = (&'a Vec<String>, Path<'a>)> + use<'a> {
        let all = [&self.holder.retainer.path].into_iter().chain(&self.holder.aliases);
        all.map(|typed| (typed, Path::from_typed(typed)))
    }

    fn named(&self, path: &[String]) -> Option<String> {
        (!path.is_empty()).then(|| RetainerPath { path: path.to_vec(), ..RetainerPath::default() }.to_string())
    }

    /// Whether the loop accounts for most of the growth, and leaves more than the last iteration of each run of the loop.
    fn is_main_loop(&self, growth: &Growth) -> bool {
        let is_outermost = self.loops.iter().all(|(other, _)| other.in_loop.depth >= growth.in_loop.depth);
        self.loops.iter().all(|(other, _)| other.bytes <= growth.bytes * 2)
            && (is_outermost || growth.iterations >= growth.loop_runs * 2 && growth.gaps * 4 <= growth.iterations)
    }
}

pub fn piles_up_hooks(holder: &Holder) -> bool {
    holder.growth.iter().any(|growth| holder.hooks >= MIN_HOOKS && holder.hooks + 1 >= growth.iterations)
}

pub fn creates_graph(call: Syntax) -> bool {
    call.called_name() == Some("backward")
        && call.keyword("create_graph").is_some_and(|value| value.kind() == NodeKind::True)
}

/// For a `with` statement, or a function by its decorators.
pub fn enters_autocast<'a>(program: &Program<'a>, statement: Syntax<'a>) -> bool {
    let headers =
        statement.decorators().into_iter().chain(Some(statement).filter(|it| it.kind() == NodeKind::WithStatement));
    let mut called = headers.flat_map(Syntax::own_nodes).filter_map(Syntax::called);
    called.any(|it| program.qualified(it).unwrap_or_else(|| it.text().to_owned()).ends_with(".autocast"))
}

pub fn makes_cycle<'a>(program: &Program<'a>, call: Syntax<'a>) -> bool {
    call.called().and_then(|it| program.qualified(it)).as_deref() == Some("itertools.cycle")
}
