//! Where autograd records, and where gradients are taken.

use rustc_hash::FxHashSet;

use crate::imports::imported_as;
use crate::lightning;
use crate::program::Program;
use crate::syntax::{NodeKind, Syntax};

fn names_gradient(dotted: &str) -> bool {
    dotted.ends_with("backward") || dotted.rsplit('.').next() == Some("grad")
}

pub fn takes_gradient(call: Syntax) -> bool {
    let mut imports = call.called().into_iter().flat_map(|callee| call.module.mentions(callee.text()).take(1));
    call.called_name().is_some_and(names_gradient)
        || imports.find_map(imported_as).is_some_and(|it| names_gradient(&it))
}

/// Whether a call may take a gradient, as optimizers and trainers do out of sight.
pub fn may_train(call: Syntax) -> bool {
    takes_gradient(call) || matches!(call.called_name(), Some("step" | "fit" | "attribute" | "requires_grad_"))
}

/// Whether a call that takes a gradient leaves the saved tensors in the graph.
pub fn retains_graph(call: Syntax) -> bool {
    call.keyword("retain_graph").or(call.keyword("create_graph")).is_some_and(|value| value.kind() != NodeKind::False)
}

/// Whether a decorator or the items of a `with` may turn recording off.
fn may_stop_recording(node: Syntax) -> bool {
    let stops = |name: &str| name.contains("grad") && name != "enable_grad" || name.contains("inference");
    node.descendants().any(|part| part.kind() == NodeKind::Identifier && stops(part.text()))
}

impl<'a> Program<'a> {
    /// Whether a call takes a gradient, also through a variable or an import in another cell.
    pub fn takes_gradient(&self, call: Syntax<'a>) -> bool {
        self.memos.takes_gradient.get(call, || takes_gradient(call) || self.calls_alias_of_gradient(call))
    }

    fn calls_alias_of_gradient(&self, call: Syntax<'a>) -> bool {
        let callee = call.called().map(|callee| self.resolved(callee));
        let partial =
            callee.filter(|it| it.called_name() == Some("partial")).and_then(|it| it.argument_values().next());
        let aliased = partial.or(callee).map(|it| self.qualified(it).unwrap_or_else(|| it.name().to_owned()));
        aliased.is_some_and(|name| names_gradient(&name))
    }

    /// Whether autograd records at this node, on at least one way to it.
    pub fn records(&self, node: Syntax<'a>) -> bool {
        let switches =
            self.calls("set_grad_enabled").filter(|call| call.statement().kind() == NodeKind::ExpressionStatement);
        let is_off = |call: Syntax| call.argument_values().any(|value| value.kind() != NodeKind::True);
        !{ switches }.any(is_off) && self.records_within(node, 4)
    }

    fn records_within(&self, node: Syntax<'a>, depth: u8) -> bool {
        let withs = node.ancestors().filter(|around| around.kind() == NodeKind::WithStatement);
        let mut items = withs.flat_map(Syntax::own_parts).flat_map(Syntax::children).filter_map(|it| it.value());
        if items.any(|item| may_stop_recording(item) || may_stop_recording(self.resolved(item))) {
            return false;
        }
        let function = node.scope();
        if !function.is_function() {
            return true;
        }
        if function.decorators().into_iter().any(may_stop_recording) || lightning::is_evaluation_hook(function) {
            return false;
        }
        let runs = self.runs_of(function);
        runs.is_empty() || depth > 0 && runs.into_iter().any(|call| self.records_within(call, depth - 1))
    }

    /// `code`, and the user's functions that it may run.
    pub fn reached_from(&self, code: Syntax<'a>) -> Vec<Syntax<'a>> {
        let (mut reached, mut seen, mut next) = (vec![code], FxHashSet::from_iter([code]), 0);
        while let Some(&code) = reached.get(next) {
            for call in code.calls() {
                let named = call.argument_values().filter(|argument| argument.kind() == NodeKind::Identifier);
                let passed = named.flat_map(|argument| self.definitions(argument.text()));
                let object = call.called().filter(|callee| self.binding(*callee).is_some());
                let forwards = object.into_iter().flat_map(|object| self.forwards_of(object));
                for function in self.callee(call).into_iter().chain(passed).chain(forwards) {
                    if function.is_function() && seen.insert(function) {
                        reached.push(function);
                    }
                }
            }
            next += 1;
        }
        reached
    }

    /// The user's methods that calling an object may run.
    fn forwards_of(&self, object: Syntax<'a>) -> Vec<Syntax<'a>> {
        let Some(made) = self.construction(object) else { return self.definitions("forward").collect() };
        let parts = made.descendants().filter(|part| matches!(part.kind(), NodeKind::Call | NodeKind::Identifier));
        let own: Vec<_> = parts.filter_map(|part| self.callee(self.construction(part)?)).collect();
        if own.iter().any(|definition| definition.is_function()) {
            return self.definitions("forward").collect();
        }
        let classes = own.into_iter().flat_map(|class| self.class_hierarchy(class));
        classes.filter_map(|class| class.method("forward").or(class.method("__call__"))).collect()
    }

    /// The calls that take a gradient while `code` runs.
    pub fn gradients_in(&self, code: Syntax<'a>) -> Vec<Syntax<'a>> {
        self.reached_from(code).into_iter().flat_map(Syntax::calls).filter(|call| takes_gradient(*call)).collect()
    }
}
