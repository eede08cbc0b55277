//! What runs a statement again and again.

use rustc_hash::FxHashSet;

use crate::lightning;
use crate::program::Program;
use crate::syntax::Syntax;

#[derive(Clone, Copy)]
pub struct Repetition<'a> {
    /// A loop, or a step that Lightning calls for each batch.
    pub body: Syntax<'a>,
    /// The node in it that leads to the repeated one: that itself, or a call.
    pub through: Syntax<'a>,
}

impl<'a> Program<'a> {
    /// The loops around a node and around the calls of its function, innermost first.
    pub fn repetitions(&self, node: Syntax<'a>) -> Vec<Repetition<'a>> {
        let (mut found, mut ways, mut next) = (Vec::new(), vec![node], 0);
        let mut seen = FxHashSet::from_iter([node]);
        while let Some(&through) = ways.get(next) {
            let around = through.ancestors().take_while(|around| !around.is_function());
            let loops = around.filter(|it| it.is_loop() && it.body().is_some_and(|body| body.contains(through)));
            let function = through.scope();
            let step = Some(function).filter(|function| lightning::epoch_end_of(*function).is_some());
            found.extend(loops.chain(step).map(|body| Repetition { body, through }));
            if function.is_function() {
                ways.extend(self.runs_of(function).into_iter().filter(|call| seen.insert(*call)));
            }
            next += 1;
        }
        found
    }

    /// Whether a loop goes through a `DataLoader`.
    pub fn is_over_batches(&self, body: Syntax<'a>) -> bool {
        body.right().is_some_and(|items| self.is_loader(items, 5))
    }

    fn is_loader(&self, items: Syntax<'a>, depth: u8) -> bool {
        let is_inner = |inner| depth > 0 && self.is_loader(inner, depth - 1);
        self.origins(items).into_iter().any(|made| match made.called_name() {
            Some("enumerate" | "tqdm" | "zip" | "iter" | "islice" | "cycle") => made.argument_values().any(is_inner),
            Some("DataLoader") => true,
            _ => self.returned_by(made).is_some_and(is_inner),
        })
    }

    /// Whether `statement` may run in an iteration of `body`.
    pub fn runs_in(&self, statement: Syntax<'a>, body: Syntax<'a>) -> bool {
        body.contains(statement)
            || statement.scope().is_function()
                && match statement.scope().class().filter(|_| statement.scope().name() == "__init__") {
                    Some(class) => self.callers(class).any(|made| self.is_repeated_by(made, body)),
                    None => self.is_repeated_by(statement, body),
                }
    }

    fn is_repeated_by(&self, node: Syntax<'a>, body: Syntax<'a>) -> bool {
        self.repetitions(node).iter().any(|repetition| repetition.body == body)
    }
}
