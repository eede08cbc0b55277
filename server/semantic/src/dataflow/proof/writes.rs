//! Looks for changes in place to a stored tensor's storage, which a copy of it would miss.
//!
//! The storage is followed from where it was made, so that its base, its views and its other names are all met.

use super::makers::Makers;
use super::prover::{Change, Prover};
use crate::binding::Binding;
use crate::dataflow::engine::{Analysis, Usage, Worklist};
use crate::dataflow::value::Value;
use crate::program::Program;
use crate::pytorch::operations;
use crate::syntax::{Field, NodeKind, Syntax};
use crate::types::Type;

/// What may change a tensor in place once it is stored, the mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writes {
    Never,
    /// Something is not known to leave it alone.
    Possible,
    /// The code around the store does change it.
    Seen,
}

/// Names that lead to writes which a tensor's version counter misses.
const UNCOUNTED: [&str; 4] = ["data", "numpy", "from_numpy", "untyped_storage"];

impl<'a> Program<'a> {
    /// `was_written` is what the version counters of the stored tensors said in a run. They do not say when.
    pub(super) fn find_writes(&self, stored: Syntax<'a>, was_written: Option<bool>) -> Writes {
        let makers = Makers::of(self, stored);
        let prover = Prover::new(self, Change::Clone);
        let mut search = Search { prover, stored, makers: &makers, found: Writes::Never, has_earlier_write: false };
        makers.expressions.iter().for_each(|maker| search.prover.worklist().push(*maker, Value::default()));
        makers.sums.iter().for_each(|target| search.bind(*target, Value::default()));
        search.run();
        let is_seen_untouched =
            was_written == Some(false) && UNCOUNTED.iter().all(|name| self.attributes(name).next().is_none());
        let is_doubtful = makers.is_shared
            || makers.is_out_of_view && !is_seen_untouched
            || was_written == Some(true) && !search.has_earlier_write;
        search.found.max(if is_doubtful { Writes::Possible } else { Writes::Never })
    }
}

struct Search<'a, 'p> {
    /// A use that cannot tell a clone from the original does not change it either.
    prover: Prover<'a, 'p>,
    stored: Syntax<'a>,
    makers: &'p Makers<'a>,
    found: Writes,
    has_earlier_write: bool,
}

impl<'a> Search<'a, '_> {
    fn doubt_unless(&mut self, is_harmless: Option<()>) {
        self.found = self.found.max(is_harmless.map_or(Writes::Possible, |()| Writes::Never));
    }

    /// Unlike the prover's, this leaves out the reads that only get a later value of the variable.
    fn bind(&mut self, target: Syntax<'a>, value: Value<'a>) {
        let program = self.prover.program;
        self.doubt_unless(program.is_private_variable(target).then_some(()));
        for read in program.readers(target).into_iter().filter(|read| program.reaching(*read).contains(&target)) {
            self.prover.go(read, value.clone());
        }
    }

    /// If a use changes the tensor that `node` gives: the expression, if any, that gives it on.
    fn write(&self, node: Syntax<'a>, usage: Usage<'a>) -> Option<Option<Syntax<'a>>> {
        match usage {
            Usage::Updated { .. } => Some(None),
            Usage::Indexed { subscript } => Binding::of(subscript).map(|_| None),
            Usage::Member { attribute } if attribute.name() == "data" => Binding::of(attribute).map(|_| None),
            Usage::Member { attribute } => {
                attribute.as_callee().filter(|_| operations::is_in_place(attribute.name())).map(Some)
            }
            Usage::Argument { call } => self.prover.writes_into(call, node).then_some(Some(call)),
            _ => None,
        }
    }

    fn judge_write(&mut self, written: Syntax<'a>) {
        let (program, stored, variable) = (self.prover.program, self.stored, written.base());
        let is_beside = written.scope() == stored.scope() && !written.is_deferred() && !stored.is_deferred();
        let round = written.ancestors().find(|around| around.is_loop() && around.contains(stored));
        let is_in_round = |node: Syntax| round.is_none_or(|round| round.contains(node));
        let is_named = variable.kind() == NodeKind::Identifier;
        let targets = if is_named { program.reaching(variable) } else { Vec::new() };
        let mut assigned =
            targets.iter().filter(|it| it.parent().is_none_or(|by| by.kind() != NodeKind::AugmentedAssignment));
        let is_renewed = !is_named || assigned.clone().any(|it| is_in_round(*it));
        let is_later = stored.precedes(written) || round.is_some() && !is_renewed;
        // What is only written by index may be a dictionary, and what comes out of the holder may be changed freely.
        let is_original = round.is_some() || targets.iter().any(|it| self.makers.variables.contains(it));
        let is_tensor = written.field_in_parent() != Field::Value || self.prover.type_of(written).is_tensor();
        let found = match () {
            _ if !is_beside => Writes::Possible,
            _ if is_later && is_original && is_tensor => Writes::Seen,
            // The store has not had this tensor yet if each way to the write makes a new one.
            _ if written.statement().precedes(stored)
                && is_named
                && program.last_assignment(variable).is_some_and(is_in_round)
                && assigned.all(|it| it.scope() == stored.scope() && self.is_made_anew(*it)) =>
            {
                self.has_earlier_write = true;
                Writes::Never
            }
            _ => Writes::Possible,
        };
        self.found = self.found.max(found);
    }

    /// Whether an assignment gives its target a storage that was not there before it ran.
    fn is_made_anew(&self, target: Syntax<'a>) -> bool {
        let program = self.prover.program;
        Binding::of(target).and_then(Binding::assigned).is_some_and(|(value, _)| {
            let makers = Makers::of(program, value);
            let is_of_call =
                |it: &Syntax<'a>| makers.returns.iter().any(|(called, _)| program.owner(*it) == Some(*called));
            !makers.is_out_of_view && !makers.is_shared && makers.variables.iter().all(is_of_call)
        })
    }

    /// For the uses that would tell a clone from the original, but change neither.
    fn only_reads(&self, node: Syntax<'a>, usage: Usage<'a>) -> bool {
        match usage {
            Usage::Member { attribute } if attribute.field_in_parent() != Field::Left => {
                matches!(attribute.name(), "backward" | "requires_grad" | "grad_fn" | "retain_grad")
            }
            Usage::Argument { call } if call.arguments().first() == Some(&node) => {
                let name = call.called().and_then(|callee| self.prover.program.full_name(callee));
                matches!(name.as_deref(), Some("torch.autograd.grad" | "torch.autograd.backward"))
            }
            _ => false,
        }
    }

    /// For the uses that the prover does not follow, or follows too widely. `None` leaves a use to it.
    fn pass_on(&mut self, node: Syntax<'a>, usage: Usage<'a>, value: &Value<'a>) -> Option<()> {
        let program = self.prover.program;
        match usage {
            Usage::Assigned { assignment, target }
                if target.kind() == NodeKind::Identifier && assignment.parent()?.is_statement() =>
            {
                (assignment.kind() == NodeKind::Assignment).then(|| self.bind(target, value.clone()))
            }
            Usage::Returned { statement } if self.makers.is_made_in_calls() => {
                let calls = self.makers.returns.iter().filter(|(called, _)| *called == statement.scope());
                calls.map(|(_, call)| self.prover.go(*call, value.clone())).last()?
            }
            Usage::Member { attribute } if attribute.as_callee().is_none() && Binding::of(attribute).is_none() => {
                let is_record = matches!(self.prover.type_of(node), Type::ModelOutput | Type::Unknown);
                is_record.then(|| self.prover.go(attribute, value.clone()))?
            }
            Usage::Argument { call } if program.scales_loss(call) => self.prover.go(call, value.clone()),
            _ => None,
        }
    }
}

impl<'a> Analysis<'a> for Search<'a, '_> {
    fn worklist(&mut self) -> &mut Worklist<'a> {
        self.prover.worklist()
    }

    /// It goes on past a doubt, as a write that is seen says more.
    fn step(&mut self, node: Syntax<'a>, usage: Usage<'a>, value: Value<'a>) -> Option<()> {
        let is_bare = value.slots.is_empty();
        if let Some(result) = self.write(node, usage).filter(|_| is_bare) {
            self.judge_write(node);
            result.into_iter().for_each(|result| self.worklist().push(result, value.clone()));
        } else if !(is_bare && self.only_reads(node, usage)) && self.pass_on(node, usage, &value).is_none() {
            let is_harmless = self.prover.step(node, usage, value);
            self.doubt_unless(is_harmless);
        }
        Some(())
    }
}
