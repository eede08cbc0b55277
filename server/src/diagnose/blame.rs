//! Joins a holder to the statement that stores into it, and to the loop whose iterations it grows by.

use vramlens_protocol::census::{Growth, Holder};
use vramlens_protocol::probe::Device;

use crate::syntax::flow::{cuts_graph, is_local, is_no_tensor};
use crate::syntax::stores::{How, Path, Piece, Store, limits, stores, targets};
use crate::syntax::{Program, Syntax};

pub struct Blame<'a, 'h> {
    pub store: Store<'a>,
    /// Whether no other statement could be the one.
    pub is_only_store: bool,
    pub growth: &'h Growth,
    /// The loop, or the function that a library calls in a loop.
    pub body: Syntax<'a>,
}

pub fn blame<'a, 'h>(program: &Program<'a>, holder: &'h Holder, growths: &[&'h Growth]) -> Option<Blame<'a, 'h>> {
    let path = Path::from_typed(&holder.path);
    let all: Vec<Store> = program.statements().flat_map(stores).filter(|store| store.target.overlaps(&path)).collect();
    let mut loops: Vec<_> = growths.iter().filter_map(|&growth| Some((growth, body_of(program, growth)?))).collect();
    loops.sort_by_key(|(growth, _)| std::cmp::Reverse(growth.in_loop.depth));

    let written_in_loop = |store: &Store<'a>, _: &Growth, body: Syntax<'a>| body.contains(store.statement);
    // A function adds at least one entry in each iteration of the loop that calls it.
    let called_from_loop = |store: &Store<'a>, growth: &Growth, body: Syntax<'a>| {
        holder.entries.is_none_or(|entries| growth.iterations <= entries) && may_be_called(store, body)
    };
    let search = |is_in: &dyn Fn(&Store<'a>, &Growth, Syntax<'a>) -> bool| {
        loops.iter().find_map(|&(growth, body)| {
            let mut fitting =
                all.iter().filter(|store| is_in(store, growth, body) && explains(store, holder, growth, body));
            Some(Blame { store: fitting.next()?.clone(), is_only_store: fitting.next().is_none(), growth, body })
        })
    };
    search(&written_in_loop).or_else(|| search(&called_from_loop))
}

fn body_of<'a>(program: &Program<'a>, growth: &Growth) -> Option<Syntax<'a>> {
    let statement = program.statement(growth.in_loop.site)?;
    if statement.kind() == "decorator" { statement.ancestors().next()?.field("definition") } else { Some(statement) }
}

fn may_be_called(store: &Store, body: Syntax) -> bool {
    let function = store.statement.scope();
    let Some(name) = function.field("name").map(Syntax::text) else { return false };
    match store.target.tail().0 {
        Piece::Variable(variable) if is_local(function, variable) => false,
        // Hooks and `forward` are called by no name; a function with a loop of its own is told by its name.
        _ => {
            store.statement.outermost_loop().is_none()
                || body.walk(|_| true).iter().any(|node| node.called_name() == Some(name))
        }
    }
}

/// Whether the statement could have made the holder grow in the way measured.
fn explains(store: &Store, holder: &Holder, growth: &Growth, body: Syntax) -> bool {
    let chains_graphs = matches!(store.how, How::Accumulates | How::Carries);
    let moves_off_gpu = growth.device != Device::Cpu && store.value.called_name() == Some("cpu") && !holder.has_graph;
    let lacks_graph = cuts_graph(store.value) && (chains_graphs || growth.per_iteration.graph > 0);
    let fits_holder = if chains_graphs { holder.has_graph } else { holder.entries.is_some() };
    fits_holder
        && !is_no_tensor(store.value)
        && !moves_off_gpu
        && !lacks_graph
        && store.key.is_none_or(|key| is_always_new(key, body))
}

/// Whether `holder[key] = …` makes a new entry each time, as opposed to replacing one of a fixed set.
fn is_always_new(key: Syntax, body: Syntax) -> bool {
    let counted = body.field("left").map(targets).and_then(|names| names.first().map(|name| name.text()));
    let steps: Vec<_> = body.statements().into_iter().flat_map(stores).collect();
    let is_incremented =
        |name: &str| steps.iter().any(|step| step.how == How::Accumulates && step.target.0 == [Piece::Variable(name)]);
    let counts_up = body
        .field("right")
        .is_some_and(|items| matches!(items.called_name(), Some("range" | "trange" | "enumerate" | "count")));
    let parts = key.walk(|_| true);
    !parts.iter().any(|part| part.field("operator").is_some_and(|operator| operator.text() == "%"))
        && parts.iter().any(|part| counts_up && Some(part.text()) == counted || is_incremented(part.text()))
}

impl<'a> Blame<'a, '_> {
    /// Whether the loop, the storing function, or a function that either calls also takes entries out.
    pub fn is_limited(&self, program: &Program<'a>) -> bool {
        let function = Some(self.store.statement.scope()).filter(|_| !self.body.contains(self.store.statement));
        let direct: Vec<_> = [Some(self.body), function].into_iter().flatten().collect();
        let called: Vec<_> =
            direct.iter().flat_map(|code| code.walk(|_| true)).filter_map(Syntax::called_name).collect();
        let is_helper = |function: &Syntax| {
            let has_namesake = matches!(self.store.target.tail().0, Piece::Variable(name) if is_local(*function, name));
            function.field("name").is_some_and(|name| called.contains(&name.text())) && !has_namesake
        };
        let helpers = program.statements().filter(|statement| statement.is_function()).filter(is_helper);
        let statements = direct.iter().copied().chain(helpers).flat_map(Syntax::statements);
        statements.filter(|statement| *statement != self.store.statement).any(|statement| {
            let is_carried =
                self.store.how == How::Carries && stores(statement).iter().any(|store| !cuts_graph(store.value));
            !is_carried && limits(statement, &self.store.target)
        })
    }

    /// Whether the loop works with what it has stored, as a decoder does with its past keys.
    pub fn is_read_in_loop(&self) -> bool {
        let is_holder = |node: &Syntax| Path::of(*node).is_some_and(|path| path.overlaps(&self.store.target));
        let calls =
            self.body.walk(|_| true).into_iter().filter(|call| call.called_name().is_some_and(|name| name != "len"));
        calls.flat_map(Syntax::arguments).any(|argument| is_holder(&argument.field("value").unwrap_or(argument)))
    }

    /// Whether each iteration feeds the next, as layers and time steps do.
    pub fn is_recurrence(&self) -> bool {
        let is_moved =
            |value: Syntax| value.walk(|_| true).iter().any(|part| matches!(part.called_name(), Some("to" | "cuda")));
        self.body
            .statements()
            .into_iter()
            .flat_map(stores)
            .any(|store| store.how == How::Carries && !is_moved(store.value))
    }
}
