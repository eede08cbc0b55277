//! Shows that an edit cannot change what a program does.

mod calls;
mod holders;
mod makers;
mod prover;
mod writes;

pub use self::prover::Change;
use self::prover::Prover;
pub use self::writes::Writes;
use super::engine::Analysis;
use super::value::{Slot, Value};
use crate::program::Program;
use crate::syntax::{NodeKind, Syntax};
use crate::types::Form;

impl<'a> Program<'a> {
    /// Whether every use of the tensor that an expression gives, or of each in it, is known and blind to a change.
    pub fn is_blind_to(&self, value: Syntax<'a>, form: Form, change: Change) -> bool {
        let mut prover = Prover::new(self, change);
        prover.go(value, if form == Form::Tensors { Value::default().inside(Slot::Any) } else { Value::default() });
        // A clone closes the gaps of a view such as `rows[:, 0]`.
        let is_repacked = || {
            let view = self.undetached(value);
            change == Change::Clone && view.kind() == NodeKind::Subscript && view.children().len() > 2
        };
        let proof = || self.is_in_plain_view(value) && prover.run().is_some() && !(prover.is_reduced && is_repacked());
        self.bounded(proof) == Some(true)
    }

    /// Whether the storage of the tensors that an expression gives is changed in place after it has run. A copy is safe
    /// only if it never is. `was_written` is whether a run found them ever to have been changed so.
    pub fn writes_after(&self, stored: Syntax<'a>, was_written: Option<bool>) -> Writes {
        let unseen = || if self.is_in_plain_view(stored) { Writes::Never } else { Writes::Possible };
        self.bounded(|| self.find_writes(stored, was_written).max(unseen())).unwrap_or(Writes::Possible)
    }

    /// Whether a variable is still there after these statements, and nothing else can name it.
    pub fn is_confined_to(&self, variable: Syntax<'a>, statements: &[Syntax<'a>]) -> bool {
        let is_inside = |other: &Syntax<'a>| {
            let is_deleted = other.statement().kind() == NodeKind::DeleteStatement;
            other.scope() == variable.scope()
                && !other.is_deferred()
                && !is_deleted
                && statements.iter().any(|statement| statement.contains(*other))
        };
        self.is_in_plain_view(variable)
            && self.is_private_variable(variable)
            && self.same(variable).iter().all(is_inside)
    }

    /// Whether the file or notebook around a node parsed whole, and names its variables only in plain code.
    fn is_in_plain_view(&self, node: Syntax<'a>) -> bool {
        const REFLECTION: [&str; 8] =
            ["globals", "locals", "vars", "eval", "exec", "_getframe", "currentframe", "__main__"];
        let reflects = |name: Syntax<'a>| match name.text() {
            "_getframe" | "currentframe" | "__main__" => true,
            "vars" if name.as_callee().is_some_and(|call| !call.arguments().is_empty()) => false,
            _ => name.is_variable() && self.full_name(name).is_some(),
        };
        self.sharing_globals(node.module).all(|module| {
            // A magic has become a call of `_`, and can read the variables of the function that it is in.
            let has_magic = module.mentions("_").any(|name| name.text() != "_" && name.scope().is_function());
            let looks_up_modules =
                module.mentions("modules").any(|name| name.parent().is_some_and(|it| it.text() == "sys.modules"));
            module.is_whole()
                && !has_magic
                && !looks_up_modules
                && !REFLECTION.iter().flat_map(|name| module.mentions(name)).any(reflects)
        })
    }
}
