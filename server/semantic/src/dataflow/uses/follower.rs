//! Notes what each use of the followed tensor needs of it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::binding::Binding;
use crate::dataflow::engine::{Analysis, Usage, Worklist};
use crate::dataflow::value::{Slot, Value, slot};
use crate::program::Program;
use crate::pytorch::graphs::drops_graph;
use crate::syntax::{Field, NodeKind, Syntax};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gradient {
    Unused,
    /// The value goes where it cannot be followed.
    Unknown,
    Needed,
}

#[derive(Default)]
pub struct Uses<'a> {
    /// The calls that take a gradient through it, and the returns that hand it to Lightning for that.
    pub gradients: Vec<Syntax<'a>>,
    /// It goes, with its graph, where it cannot be followed.
    pub escapes: bool,
    /// It is returned, with its graph, to code that is not in view.
    pub is_returned_to_library: bool,
    /// A Python number in its place would raise.
    pub needs_tensor: bool,
    /// It meets tensors that stay on the device.
    pub needs_device: bool,
    /// It is changed in place.
    pub is_mutated: bool,
    /// Its `repr` is shown, with its `grad_fn` and device.
    pub is_shown: bool,
    /// It, or a number that comes of it, is printed.
    pub is_printed: bool,
}

impl Uses<'_> {
    pub fn gradient(&self) -> Gradient {
        match self {
            _ if !self.gradients.is_empty() => Gradient::Needed,
            _ if self.escapes => Gradient::Unknown,
            _ => Gradient::Unused,
        }
    }

    /// The same if unknown functions are taken to leave it alone.
    pub fn visible_gradient(&self) -> Gradient {
        match self.gradient() {
            Gradient::Unknown if !self.is_returned_to_library => Gradient::Unused,
            gradient => gradient,
        }
    }
}

/// The ways of an argument into one function and out again.
#[derive(Default)]
pub struct Passage<'a> {
    /// Each with whether the value was an argument there too.
    pub calls: Vec<(Syntax<'a>, bool)>,
    pub results: Vec<Value<'a>>,
}

pub struct Follower<'a, 'p> {
    pub program: &'p Program<'a>,
    pub uses: Uses<'a>,
    pub worklist: Worklist<'a>,
    /// What it is combined with while its device is as stored.
    pub operands: FxHashSet<Syntax<'a>>,
    pub passages: FxHashMap<Syntax<'a>, Passage<'a>>,
}

impl<'a> Follower<'a, '_> {
    pub fn go(&mut self, node: Syntax<'a>, value: impl Into<Option<Value<'a>>>) {
        self.worklist.push(node, value);
    }

    pub fn lose(&mut self, value: &Value) {
        self.uses.escapes |= !value.is_detached;
        self.uses.needs_tensor |= !value.is_number;
        self.uses.needs_device |= !value.is_moved;
    }

    pub fn show(&mut self, value: &Value) {
        self.uses.is_shown |= !value.is_number;
    }

    pub fn meet(&mut self, value: &Value, operands: impl IntoIterator<Item = Syntax<'a>>) {
        if !value.is_moved {
            self.operands.extend(operands);
        }
    }

    pub fn format(&mut self, string: Syntax<'a>, shows_repr: bool, value: Value<'a>) {
        if shows_repr {
            self.show(&value);
        }
        self.go(string, value.number());
    }

    fn item(&mut self, subscript: Syntax<'a>, value: Value<'a>) {
        let Some(key) = subscript.index() else { return };
        let is_written = subscript.field_in_parent() == Field::Left
            && subscript.parent().is_some_and(|it| it.kind() == NodeKind::Assignment);
        if value.slots.is_empty() {
            self.uses.needs_tensor |= !value.is_number;
            self.uses.is_mutated |= subscript.field_in_parent() == Field::Left && Binding::of(subscript).is_some();
            self.meet(&value, subscript.children());
            self.go(subscript, value);
        } else if !is_written {
            self.go(subscript, if key.kind() == NodeKind::Slice { Some(value) } else { value.item(slot(key)) });
        }
    }
}

impl<'a> Analysis<'a> for Follower<'a, '_> {
    fn worklist(&mut self) -> &mut Worklist<'a> {
        &mut self.worklist
    }

    fn step(&mut self, node: Syntax<'a>, usage: Usage<'a>, value: Value<'a>) -> Option<()> {
        match usage {
            Usage::Argument { call } => self.argument(call, node, value),
            Usage::Unpacked { splat } => {
                // It becomes an operand beside the container's other items.
                self.uses.needs_device |= !value.is_moved && splat.passed_to().is_some();
                self.go(splat, value.item(Slot::Any));
            }
            Usage::Member { attribute } => self.member(attribute, value),
            Usage::Indexed { subscript } => self.item(subscript, value),
            Usage::Key => self.uses.needs_tensor |= !value.is_number,
            Usage::PercentFormatted { operation, template } => {
                self.format(operation, template.contains("%s") || template.contains("%r"), value);
            }
            Usage::Interpolated { string, shows_repr } => self.format(string, shows_repr, value),
            Usage::Operand { operation } | Usage::Compared { comparison: operation } => {
                self.meet(&value, operation.children());
                self.uses.needs_tensor |= operation.operator() == "@";
                self.go(operation, Value { is_detached: value.is_detached || drops_graph(operation), ..value });
            }
            Usage::Forwarded { outer } => self.go(outer, value),
            Usage::Element { container, slot } => self.go(container, value.inside(slot)),
            Usage::Iterated { target } => {
                value.item(Slot::Any).into_iter().for_each(|item| self.bind(target, node, item))
            }
            Usage::Assigned { assignment, target } => self.assign(assignment, target, value),
            Usage::Updated { assignment } => {
                self.meet(&value, assignment.right());
                self.bind(node, assignment, value);
            }
            Usage::Returned { statement } => self.hand_back(statement, value),
            Usage::Yielded { expression } => self.hand_back(expression, value.inside(Slot::Any)),
            Usage::Statement { statement } => {
                let is_last = || statement.parent() == Some(node.module.root()) && statement.following().is_empty();
                if node.module.is_cell() && is_last() {
                    self.show(&value);
                    self.uses.is_printed = true;
                }
            }
            Usage::Discarded => {}
            Usage::Unknown => self.lose(&value),
        }
        Some(())
    }
}
