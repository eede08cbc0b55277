//! Blocks that the same variables hold, and what a rule makes of them.

use vramlens_protocol::heap::{Edge, HeapSnapshot, Holding, RetainerPath};
use vramlens_protocol::place::Site;
use vramlens_semantic::Syntax;

use super::place::assignment;
use crate::observations::Observations;
use crate::thresholds::{MIN_UNUSED_STEPS, MIN_UNUSED_STEPS_IN_LOOP};

pub struct Candidate<'a, 'c> {
    pub observed: &'c Observations<'a>,
    pub holding: &'a Holding,
    /// The most direct.
    pub owner: &'a RetainerPath,
    pub snapshot: &'a HeapSnapshot,
    /// The statements that allocated the largest block, outermost first.
    pub allocating: Vec<Syntax<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keeper {
    Program,
    OutputHistory,
    LastError,
    /// One whose frames wait for the garbage collector.
    EarlierError,
}

impl Keeper {
    /// The variables of the calls that failed all go together.
    pub fn is_error(self) -> bool {
        matches!(self, Keeper::LastError | Keeper::EarlierError)
    }
}

pub struct Match<'a> {
    pub owner: &'a RetainerPath,
    pub keeper: Keeper,
    /// The one to warn on; by default, the one that allocated the memory.
    pub statement: Option<Syntax<'a>>,
    /// Whether a notebook's next cell may still use it, or replace it.
    pub may_be_needed: bool,
    /// More that the same remedy frees.
    pub companions: Vec<&'a Holding>,
}

impl<'a, 'c> Candidate<'a, 'c> {
    pub fn new(observed: &'c Observations<'a>, snapshot: &'a HeapSnapshot, holding: &'a Holding) -> Option<Self> {
        let allocating = holding.stack.iter().filter_map(|&site| observed.program.statement(site)).collect();
        let candidate = Candidate { observed, holding, owner: holding.owners.first()?, snapshot, allocating };
        // A script's last error is the one that has ended it.
        (observed.is_kernel || !candidate.all_pass(&[Edge::History, Edge::LastError])).then_some(candidate)
    }

    /// Whether each owner holds it through one of these.
    pub fn all_pass(&self, edges: &[Edge]) -> bool {
        self.holding.owners.iter().all(|owner| edges.iter().any(|&edge| owner.passes(edge)))
    }

    pub fn owner_through(&self, edge: Edge) -> Option<&'a RetainerPath> {
        self.holding.owners.iter().find(|owner| owner.passes(edge))
    }

    pub fn is_from_loop(&self) -> bool {
        self.allocating.iter().any(|statement| statement.outermost_loop().is_some())
    }

    pub fn has_lasted(&self) -> bool {
        let steps = if self.is_from_loop() { MIN_UNUSED_STEPS_IN_LOOP } else { MIN_UNUSED_STEPS };
        self.snapshot.is_between_runs && self.observed.is_kernel || self.holding.steps_since >= steps
    }

    /// Whether it has lasted, and no running call of a library works with it.
    pub fn is_idle(&self) -> bool {
        self.has_lasted() && self.owner_through(Edge::LibraryCall).is_none()
    }

    /// A match on the statement that gave `owner` its value.
    pub fn kept_by(&self, owner: &'a RetainerPath) -> Match<'a> {
        let assigned = self.observed.program.bounded(|| assignment(self.observed, owner, self.holding));
        self.kept_at(owner, assigned.flatten().or_else(|| self.statement(owner.site)))
    }

    pub fn kept_at(&self, owner: &'a RetainerPath, statement: Option<Syntax<'a>>) -> Match<'a> {
        Match { owner, keeper: Keeper::Program, statement, may_be_needed: true, companions: Vec::new() }
    }

    pub fn statement(&self, site: Option<Site>) -> Option<Syntax<'a>> {
        self.observed.program.statement(site?)
    }
}
