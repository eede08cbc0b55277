//! What the code is likely to do with a tensor, and so what may be changed about it.

mod calls;
mod follower;
mod targets;

use self::follower::Follower;
pub use self::follower::{Gradient, Uses};
use super::engine::Analysis;
use super::value::{Slot, Value};
use crate::binding::Binding;
use crate::program::Program;
use crate::pytorch::gradients::may_train;
use crate::stores::{Piece, Store, stores};
use crate::syntax::{NodeKind, Syntax};

impl<'a> Program<'a> {
    /// What becomes of the tensors that these expressions give.
    pub fn uses(&self, tensors: impl IntoIterator<Item = Syntax<'a>>) -> Uses<'a> {
        self.follow(tensors.into_iter().map(|tensor| (tensor, Value::default())).collect())
    }

    /// What becomes of the tensors in the list or tuple that this expression gives.
    pub fn uses_of_items(&self, container: Syntax<'a>) -> Uses<'a> {
        self.follow(vec![(container, Value::default().inside(Slot::Any))])
    }

    /// Whether the graph of what these expressions give may become a part of `result`'s.
    pub fn may_pass_graph(&self, from: impl IntoIterator<Item = Syntax<'a>>, result: Syntax<'a>) -> bool {
        let follower = self.followed(from.into_iter().map(|node| (node, Value::default())).collect());
        follower.uses.escapes
            || follower.worklist.seen.get(&result).is_some_and(|values| values.iter().any(|value| !value.is_detached))
    }

    /// What becomes of the tensors that a store adds. Where a library does the storing, that is all its holder has.
    pub fn uses_of_stored(&self, store: &Store<'a>) -> Uses<'a> {
        let is_read = |node: &Syntax<'a>| Binding::of(*node).is_none();
        match store.target.tail().0 {
            _ if !store.value.is_statement() => self.uses([store.value]),
            Piece::Variable(name) => {
                // Only a statement that assigns the variable tells which of that name it is.
                let assigns = |it: &Syntax<'a>| it.text() == name && Binding::of(*it).is_some();
                match store.statement.own_nodes().find(assigns) {
                    Some(target) => self.uses(self.occurrences(target).filter(is_read)),
                    None => self.uses(self.mentions(name).filter(|it| it.is_variable()).filter(is_read)),
                }
            }
            Piece::Attribute(name) => self.uses(self.attributes(name).filter(is_read)),
            Piece::Item(_) => Uses::default(),
        }
    }

    /// Whether no gradient is taken, in `code` or after it, through what it computes.
    pub fn needs_no_graph(&self, code: Syntax<'a>) -> bool {
        self.bounded(|| self.finds_no_gradient(code)) == Some(true)
    }

    fn finds_no_gradient(&self, code: Syntax<'a>) -> bool {
        let reached = self.reached_from(code);
        if reached.iter().any(|code| code.calls().any(|call| may_train(call) || self.takes_gradient(call))) {
            return false;
        }
        let assigned = |node: Syntax<'a>| node.right().filter(|_| node.is_assignment());
        let is_attribute = |value: &Syntax| {
            value.parent().and_then(|it| it.left()).is_some_and(|it| it.kind() != NodeKind::Identifier)
        };
        let own = code.descendants().filter_map(assigned);
        let left_behind =
            reached[1..].iter().flat_map(|function| function.descendants().filter_map(assigned)).filter(is_attribute);
        let stored = reached.iter().flat_map(|code| code.statements()).flat_map(stores).map(|store| store.value);
        let exits = code
            .descendants()
            .filter(|node| matches!(node.kind(), NodeKind::ReturnStatement | NodeKind::Yield))
            .flat_map(Syntax::children);
        let results = own.chain(left_behind).chain(stored).chain(exits).filter(|value| !self.is_number(*value));
        self.uses(results).gradients.is_empty()
    }

    fn followed(&self, pending: Vec<(Syntax<'a>, Value<'a>)>) -> Follower<'a, '_> {
        let (uses, worklist, operands, passages) = Default::default();
        let mut follower = Follower { program: self, uses, worklist, operands, passages };
        pending.into_iter().for_each(|(node, value)| follower.go(node, value));
        follower.run();
        follower
    }

    fn follow(&self, pending: Vec<(Syntax<'a>, Value<'a>)>) -> Uses<'a> {
        let mut follower = self.followed(pending);
        let is_on_host = |operand: &Syntax<'a>| {
            let moved = self.resolved(*operand).called_name() == Some("cpu");
            follower.worklist.seen.contains_key(operand) || moved || self.is_number(*operand)
        };
        follower.uses.needs_device |= !follower.operands.iter().all(is_on_host);
        follower.uses
    }
}
