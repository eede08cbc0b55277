//! Joins a holder to the statement that stores into it, and to the loop whose iterations it grows by.

use std::cmp::Reverse;

use vramlens_protocol::census::{Growth, Holder, Link, Repeats, Route};
use vramlens_protocol::probe::Device;

use crate::syntax::flow::{cuts_graph, is_local, is_no_tensor};
use crate::syntax::stores::{How, Path, Piece, Store, assigned, carried_stores, stores, targets};
use crate::syntax::{Program, Syntax};

const JOINING_CALLS: [&str; 7] = ["cat", "concat", "concatenate", "stack", "vstack", "hstack", "row_stack"];

/// How the statement is known to be the one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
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
    pub basis: Basis,
    pub growth: &'a Growth,
    /// The loop, the function that a library calls in a loop, or the cell that is run again.
    pub body: Syntax<'a>,
}

struct Search<'a, 'p> {
    program: &'p Program<'a>,
    holder: &'a Holder,
    /// The loops that the holder grew in, innermost first.
    loops: Vec<(&'a Growth, Syntax<'a>)>,
}

pub fn blame<'a>(program: &Program<'a>, holder: &'a Holder, growths: &[&'a Growth]) -> Option<Blame<'a>> {
    let mut loops: Vec<_> = growths.iter().filter_map(|&growth| Some((growth, body_of(program, growth)?))).collect();
    loops.sort_by_key(|(growth, _)| (Reverse(growth.in_loop.depth), growth.in_loop.repeats));
    let search = Search { program, holder, loops };
    let route = &holder.route;
    if route.passes(Link::Cycle) {
        search.by_cycle().or_else(|| search.by_allocation())
    } else if route.passes(Link::Cache) {
        search.at(route.site.and_then(|site| program.statement(site)).or_else(|| search.allocating())?, Basis::Call)
    } else if route.path.is_empty() {
        search.by_expression().or_else(|| search.by_create_graph()).or_else(|| search.by_allocation())
    } else if route.passes(Link::LibraryCall) {
        search.by_allocation()
    } else {
        search
            .by_hook()
            .or_else(|| search.by_store())
            .or_else(|| search.by_expression())
            .or_else(|| search.by_entry())
            .or_else(|| search.by_call())
    }
}

fn body_of<'a>(program: &Program<'a>, growth: &Growth) -> Option<Syntax<'a>> {
    let site = growth.in_loop.site;
    if growth.in_loop.repeats == Repeats::Cell {
        return program.0.iter().find(|module| module.id == site.source).map(|module| module.root());
    }
    let statement = program.statement(site)?;
    if statement.kind() == "decorator" { statement.ancestors().next()?.field("definition") } else { Some(statement) }
}

impl<'a> Search<'a, '_> {
    /// The holder's paths, the census's own first.
    fn paths(&self) -> impl Iterator<Item = (&'a Vec<String>, Path<'a>)> + use<'a> {
        let all = [&self.holder.route.path].into_iter().chain(&self.holder.aliases);
        all.map(|typed| (typed, Path::from_typed(typed)))
    }

    fn named(&self, path: &[String]) -> Option<String> {
        (!path.is_empty()).then(|| Route { path: path.to_vec(), ..Route::default() }.to_string())
    }

    fn by_store(&self) -> Option<Blame<'a>> {
        let holder = self.holder;
        let naming = |store: &Store| self.paths().find(|(_, path)| names_holder(store, path)).map(|(typed, _)| typed);
        let mut all: Vec<Store> = self.program.statements().flat_map(stores).collect();
        if holder.entries.is_none() || holder.has_graph {
            all.extend(self.loops.iter().flat_map(|(_, body)| carried_stores(*body)));
            // From one call to the next, only attributes carry a value.
            let methods = self.program.statements().filter(|statement| statement.is_function());
            all.extend(methods.flat_map(carried_stores).filter(|store| store.target.0.len() > 1));
        }
        all.retain(|store| naming(store).is_some());
        // Of namesakes, the one in code that was running, or that the loop's function defines.
        let is_near = |store: &Store<'a>, &(growth, body): &(&Growth, Syntax<'a>)| {
            let mut running = growth.stack.iter().filter_map(|&site| self.program.statement(site));
            body.scope().is_function() && body.scope().contains(store.statement)
                || running.any(|statement| statement.scope() == store.statement.scope())
        };
        all.sort_by_cached_key(|store| !self.loops.iter().any(|in_loop| is_near(store, in_loop)));

        let written_in_loop = |store: &Store<'a>, _: &Growth, body: Syntax<'a>| body.contains(store.statement);
        // A function adds at least one entry in each iteration of the loop that calls it.
        let called_from_loop = |store: &Store<'a>, growth: &Growth, body: Syntax<'a>| {
            let is_captured = holder.route.passes(Link::Closure) || holder.route.passes(Link::Generator);
            holder.entries.is_none_or(|entries| growth.iterations <= entries)
                && (is_captured || may_be_called(store, body))
        };
        let search = |is_in: &dyn Fn(&Store<'a>, &Growth, Syntax<'a>) -> bool| {
            let mut loops = self.loops.iter().filter(|(growth, _)| self.is_main_loop(growth));
            loops.find_map(|&(growth, body)| {
                let is_own_part =
                    |store: &Store| growth.in_loop.repeats == Repeats::Expression && store.statement == body;
                let mut fitting = all.iter().filter(|store| {
                    is_in(store, growth, body) && !is_own_part(store) && explains(store, holder, growth, body)
                });
                let store = fitting.next()?.clone();
                let basis = if fitting.next().is_none() { Basis::OnlyStore } else { Basis::SomeStore };
                Some(Blame { holder, name: self.named(naming(&store)?), store, basis, growth, body })
            })
        };
        search(&written_in_loop).or_else(|| search(&called_from_loop))
    }

    /// Whether the loop accounts for most of the growth, and leaves more than the last iteration of each pass.
    fn is_main_loop(&self, growth: &Growth) -> bool {
        let is_outermost = self.loops.iter().all(|(other, _)| other.in_loop.depth >= growth.in_loop.depth);
        self.loops.iter().all(|(other, _)| other.bytes <= growth.bytes * 2)
            && (is_outermost || growth.iterations >= growth.passes * 2 && growth.gaps <= growth.iterations)
    }

    /// `outputs = [model(x) for x in batches]`, whose list has no name until the statement ends.
    fn by_expression(&self) -> Option<Blame<'a>> {
        let is_expression = |(growth, _): &&(&Growth, Syntax)| growth.in_loop.repeats == Repeats::Expression;
        let &(growth, statement) = self.loops.iter().rfind(is_expression)?;
        let (left, value) = assigned(statement).next().unzip();
        let target = left.and_then(Path::of);
        let is_holder = |target: &Path| self.paths().any(|(_, path)| path.overlaps(target));
        if !self.holder.route.path.is_empty() && !target.as_ref().is_some_and(is_holder) {
            return None;
        }
        let value = value.or_else(|| statement.own_parts().next())?;
        let store =
            Store { statement, target: target.unwrap_or(Path(Vec::new())), value, key: None, how: How::AddsMany };
        let name = left.map(|left| left.text().to_owned());
        Some(Blame { holder: self.holder, name, store, basis: Basis::OnlyStore, growth, body: statement })
    }

    /// `for sample in samples: sample.embedding = model(sample)`
    fn by_entry(&self) -> Option<Blame<'a>> {
        let within = Path::from_typed(&self.holder.within_entry);
        let name_of = |piece: &Piece<'a>| match *piece {
            Piece::Attribute(name) | Piece::Item(Some(name)) => Some(name),
            _ => None,
        };
        let names: Vec<_> = within.0.iter().filter_map(name_of).collect();
        self.loops.iter().filter(|(growth, _)| self.is_main_loop(growth)).find_map(|&(growth, body)| {
            let mut all =
                body.statements().into_iter().flat_map(|statement| assigned(statement).map(move |it| (statement, it)));
            let is_it = |left: Syntax<'a>| {
                Path::of(left).and_then(|path| name_of(path.0.last()?)).filter(|name| names.contains(name))
            };
            let (statement, (left, value)) = all.find(|(_, (left, _))| is_it(*left).is_some())?;
            let field = &left.text()[left.field("object").or(left.field("value"))?.text().len()..];
            let store = Store { statement, target: Path::of(left)?, value, key: None, how: How::Adds };
            let name = Some(format!("{}[…]{field}", self.holder.route));
            Some(Blame { holder: self.holder, name, store, basis: Basis::OnlyStore, growth, body })
        })
    }

    fn by_hook(&self) -> Option<Blame<'a>> {
        let registers = |statement: &Syntax| {
            let mut called = statement.own_nodes().filter_map(Syntax::called_name);
            called.any(|name| name.starts_with("register_") && name.ends_with("hook"))
        };
        let defined = self.holder.route.site.and_then(|site| self.program.statement(site));
        let mut all: Vec<_> = self.program.statements().filter(registers).collect();
        all.sort_by_key(|statement| defined.is_none_or(|defined| !statement.scope().contains(defined)));
        let blame = self.at(*all.first().filter(|_| piles_up_hooks(self.holder))?, Basis::OnlyStore)?;
        let path = &self.holder.route.path;
        Some(Blame { name: self.named(path), ..blame })
    }

    /// The statement that closes the cycle: it assigns an attribute or variable on the way round.
    fn by_cycle(&self) -> Option<Blame<'a>> {
        let defined = self.holder.route.site.and_then(|site| self.program.statement(site));
        let closes = |piece: &Piece| {
            self.program.statements().find(|statement| {
                let is_in_scope =
                    matches!(piece, Piece::Attribute(_)) || defined.is_some_and(|it| it.contains(*statement));
                let stored = stores(*statement).into_iter().map(|store| store.target);
                let mut all = assigned(*statement).filter_map(|(left, _)| Path::of(left)).chain(stored);
                is_in_scope && all.any(|target| target.tail().0 == *piece)
            })
        };
        let statement = Path::from_typed(&self.holder.cycle).0.iter().skip(1).find_map(closes).or(defined)?;
        self.at(statement, Basis::OnlyStore)
    }

    fn by_create_graph(&self) -> Option<Blame<'a>> {
        let mut calls = self.program.statements().filter(|statement| statement.own_nodes().any(creates_graph));
        self.at(calls.next().filter(|_| self.loops.iter().any(|(growth, _)| growth.runs_backward))?, Basis::Call)
    }

    /// The storing is done by a library, or in a way that the syntax does not show.
    fn by_call(&self) -> Option<Blame<'a>> {
        let &(growth, body) = self.loops.iter().find(|(growth, _)| self.is_main_loop(growth))?;
        // Any tensor that is computed from a growing one leads to its graph too.
        let is_chain = self.holder.entries.is_none() && self.holder.entries_are_tensors;
        let has_too_few = self.holder.entries.is_some_and(|entries| entries * 2 < growth.iterations);
        if is_chain || !self.holder.involves(Link::Metric) && (growth.swells || has_too_few) {
            return None;
        }
        let closeness = |statement: Syntax<'a>| {
            let calls = statement.own_nodes().filter(|call| !call.arguments().is_empty());
            calls.filter_map(|call| closeness(self.holder, call)).max()
        };
        let allocating = growth.stack.iter().filter_map(|&site| self.program.statement(site));
        let nearby = allocating.flat_map(|statement| statement.scope().own_statements());
        let nearby = nearby.filter(|statement| statement.scope() != body.scope()).chain(body.statements());
        let allocates = |statement: &Syntax| growth.stack.contains(&statement.site());
        let calls = nearby.filter_map(|statement| Some((closeness(statement)?, statement)));
        match calls.max_by_key(|(closeness, statement)| (*closeness, allocates(statement), Reverse(statement.line()))) {
            Some((_, statement)) => self.at(statement, Basis::Call),
            None => self.by_allocation(),
        }
    }

    fn by_allocation(&self) -> Option<Blame<'a>> {
        self.at(self.allocating()?, Basis::Allocation)
    }

    /// The innermost statement that allocated the first block, short of a model's own.
    fn allocating(&self) -> Option<Syntax<'a>> {
        let stack = self.loops.first()?.0.stack.iter().filter_map(|&site| self.program.statement(site));
        stack.take_while(|statement| statement.scope().field("name").is_none_or(|name| name.text() != "forward")).last()
    }

    fn at(&self, statement: Syntax<'a>, basis: Basis) -> Option<Blame<'a>> {
        let &(growth, body) = self.loops.iter().find(|(growth, _)| self.is_main_loop(growth))?;
        let (target, value) = (Path::from_typed(&self.holder.route.path), statement);
        let store = Store { statement, target, value, key: None, how: How::AddsMany };
        Some(Blame { holder: self.holder, name: self.named(&self.holder.route.path), store, basis, growth, body })
    }
}

impl<'a> Blame<'a> {
    /// The statement's call that is made on the holder or its owner, or is given it.
    pub fn call(&self) -> Option<Syntax<'a>> {
        let closeness = |call: Syntax<'a>| Some((closeness(self.holder, call)?, call));
        let calls = || self.store.statement.calls().filter(|call| !call.arguments().is_empty());
        let closest = calls().filter_map(closeness).max_by_key(|(closeness, _)| *closeness);
        // A loop's variable stands for the holder only while the loop runs.
        closest.map(|(_, call)| call).or_else(|| calls().next())
    }
}

/// How much of the way to the holder a call's object is.
fn closeness(holder: &Holder, call: Syntax) -> Option<usize> {
    let paths = || [&holder.route.path].into_iter().chain(&holder.aliases).map(|typed| Path::from_typed(typed));
    objects_of_call(call).iter().filter_map(|object| paths().filter_map(|path| path.length_up_to(object)).max()).max()
}

pub fn piles_up_hooks(holder: &Holder) -> bool {
    holder.growth.iter().any(|growth| holder.hooks >= 3 && holder.hooks + 1 >= growth.iterations)
}

pub fn creates_graph(call: Syntax) -> bool {
    call.called_name() == Some("backward") && has_true_keyword(call, "create_graph")
}

pub fn has_true_keyword(call: Syntax, name: &str) -> bool {
    let text_of = |argument: Syntax, field| argument.field(field).map(|part| part.text().to_owned());
    let is_it = |argument: Syntax| {
        text_of(argument, "name").as_deref() == Some(name) && text_of(argument, "value").as_deref() == Some("True")
    };
    call.arguments().into_iter().any(is_it)
}

/// What a call is made on, or given first.
fn objects_of_call(call: Syntax<'_>) -> Vec<Path<'_>> {
    let is_move = matches!(call.called_name(), Some("to" | "cuda" | "len" | "print"));
    let objects = [call.field("function"), call.receiver(), call.arguments().first().copied()];
    objects.into_iter().flatten().filter(|_| !is_move).filter_map(Path::of).collect()
}

/// Whether the store is into the holder, or carries an object of which the holder is a part.
fn names_holder(store: &Store, holder: &Path) -> bool {
    store.target.overlaps(holder) || store.how == How::Carries && holder.length_up_to(&store.target).is_some()
}

fn may_be_called(store: &Store, body: Syntax) -> bool {
    let function = store.statement.scope();
    let Some(name) = function.field("name").map(Syntax::text) else {
        return store.value.ancestors().any(|around| around.kind() == "lambda");
    };
    match store.target.tail().0 {
        Piece::Variable(variable) if is_local(function, variable) => false,
        // Hooks and `forward` are called by no name; a function with a loop of its own is told by its name.
        piece => {
            matches!(piece, Piece::Attribute(_))
                || store.statement.outermost_loop().is_none()
                || body.walk(|_| true).iter().any(|node| node.called_name() == Some(name))
        }
    }
}

/// Whether the statement could have made the holder grow in the way measured.
fn explains(store: &Store, holder: &Holder, growth: &Growth, body: Syntax) -> bool {
    if growth.swells {
        let allocating = growth.stack.last().filter(|site| site.source == store.statement.module.id);
        let allocating = allocating.and_then(|site| store.statement.module.statement(site.line));
        let mut called =
            allocating.into_iter().chain([store.statement]).flat_map(Syntax::own_nodes).filter_map(Syntax::called_name);
        return store.how == How::Carries && called.any(|name| JOINING_CALLS.contains(&name));
    }
    let is_one_tensor = holder.entries.is_none();
    // Writing into a tensor adds to its graph.
    let chains_graphs = matches!(store.how, How::Accumulates | How::Carries) || is_one_tensor && store.key.is_some();
    let moves_off_gpu = growth.device != Device::Cpu && store.value.called_name() == Some("cpu") && !holder.has_graph;
    let lacks_graph = cuts_graph(store.value) && (chains_graphs || growth.per_iteration.graph > 0);
    let builds_chain = store.how == How::Carries && is_one_tensor && growth.per_iteration.graph == 0;
    let fits_holder = if chains_graphs { holder.has_graph || builds_chain } else { !is_one_tensor };
    fits_holder
        && !is_no_tensor(store.value)
        && !moves_off_gpu
        && !lacks_graph
        && store.key.is_none_or(|key| is_one_tensor || is_always_new(key, growth, body))
}

/// Whether `holder[key] = …` makes a new entry each time, as opposed to replacing one of a fixed set.
fn is_always_new(key: Syntax, growth: &Growth, body: Syntax) -> bool {
    /// With this many new keys in a row, the set is no handful.
    const MANY_KEYS: u64 = 16;
    let counted = body.field("left").map(targets).and_then(|names| names.first().map(|name| name.text()));
    let steps: Vec<_> = body.statements().into_iter().flat_map(stores).collect();
    let is_incremented =
        |name: &str| steps.iter().any(|step| step.how == How::Accumulates && step.target.0 == [Piece::Variable(name)]);
    let counts_up = body
        .field("right")
        .is_some_and(|items| matches!(items.called_name(), Some("range" | "trange" | "enumerate" | "count")));
    let parts = key.walk(|_| true);
    let is_counter = parts.iter().any(|part| counts_up && Some(part.text()) == counted || is_incremented(part.text()));
    !parts.iter().any(|part| part.field("operator").is_some_and(|operator| operator.text() == "%"))
        && (is_counter || growth.iterations >= MANY_KEYS && growth.gaps * 8 <= growth.iterations)
}
