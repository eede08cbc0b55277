//! Uses the statements that were running as the holder was seen to change.

use vramlens_semantic::stores::{Store, StoreKind, stores};
use vramlens_semantic::values::is_no_tensor;
use vramlens_semantic::{NodeKind, Syntax};

use super::{Blame, Certainty, Search};

impl<'a> Search<'a, '_> {
    /// Innermost first.
    pub fn seen_storing(&self) -> Vec<Syntax<'a>> {
        let lines = self.holder.stored_at.iter().rev().filter_map(|&site| self.program.statement(site));
        // After a callback's last line its library goes on, and has no line events.
        let only_returns = |it: &Syntax| it.kind() == NodeKind::ReturnStatement && it.calls().next().is_none();
        lines.flat_map(Syntax::sharing_its_line).filter(|it| !only_returns(it)).collect()
    }

    /// For a statement that has another name for the holder, or leaves the storing to a library.
    pub fn by_observation(&self) -> Option<Blame<'a>> {
        let (seen, is_container) = (self.seen_storing(), self.holder.entries.is_some());
        let fits = |store: &Store| {
            let adds = matches!(store.kind, StoreKind::Adds | StoreKind::AddsMany);
            !is_no_tensor(store.value) && if is_container { adds } else { store.kind != StoreKind::Carries }
        };
        let store = seen.iter().flat_map(|statement| stores(*statement)).find(fits);
        let is_call = |it: &&Syntax| it.kind() == NodeKind::ExpressionStatement && it.calls().next().is_some();
        let statement =
            store.as_ref().map(|store| store.statement).or(seen.iter().find(is_call).or(seen.last()).copied())?;
        let mut blame = self.at(statement, Certainty::Call)?;
        // It adds at least one entry in each iteration of its own loop.
        let mut loops = self.loops.iter().filter(|(growth, _)| self.is_main_loop(growth));
        if let Some(&(growth, body)) =
            loops.find(|(it, _)| self.holder.entries.is_none_or(|entries| it.iterations <= entries))
        {
            (blame.growth, blame.body) = (growth, body);
        }
        Some(match store {
            Some(store) => Blame { store, certainty: Certainty::OnlyStore, ..blame },
            None => blame,
        })
    }
}
