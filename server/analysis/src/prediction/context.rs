//! What several rules need to know of source, worked out once.

use vramlens_semantic::stores::{Store, stores};
use vramlens_semantic::{NodeKind, Program};

use super::hit::Hit;
use super::kept_graphs::{self, KeptGraph, may_grow};

pub struct StaticContext<'a, 'p> {
    pub program: &'p Program<'a>,
    /// The cells whose findings are wanted.
    pub part: &'p Program<'a>,
    pub stores: Vec<Store<'a>>,
    pub graphs: Vec<KeptGraph<'a>>,
}

impl<'a, 'p> StaticContext<'a, 'p> {
    pub fn new(program: &'p Program<'a>, part: &'p Program<'a>) -> Self {
        let simple = part.statements().filter(|it| it.kind() == NodeKind::ExpressionStatement && !it.has_error());
        let repeatable: Vec<_> =
            simple.filter(|it| it.scope().is_function() || it.outermost_loop().is_some()).collect();
        let growing = |statement| Vec::from_iter(stores(statement).into_iter().filter(|it| may_grow(program, it)));
        let stores: Vec<_> = repeatable.iter().filter_map(|it| program.bounded(|| growing(*it))).flatten().collect();
        StaticContext { program, part, graphs: kept_graphs::find(program, &repeatable, &stores), stores }
    }

    /// Each candidate is a question of its own, so a hard one costs no other its finding.
    pub fn hits<T>(&self, candidates: impl Iterator<Item = T>, hit: impl Fn(T) -> Option<Hit<'a>>) -> Vec<Hit<'a>> {
        candidates.filter_map(|candidate| self.program.bounded(|| hit(candidate))?).collect()
    }
}
