//! Where source uses the tensors that a container holds, as opposed to its length or its other fields.

use rustc_hash::FxHashSet;

use crate::binding::Binding;
use crate::program::Program;
use crate::stores::{Path, Piece, assigned, targets};
use crate::syntax::{Field, NodeKind, Syntax};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Extent {
    /// One entry, or the latest few.
    Some,
    /// One entry at a time, in a loop.
    Each,
    All,
}

#[derive(Clone, Copy)]
pub struct Read<'a> {
    pub statement: Syntax<'a>,
    pub extent: Extent,
}

/// Members of containers and tensors that give no tensor's values.
const BLIND_MEMBERS: &str = "add append appendleft clear device dim dtype element_size empty extend insert keys move_to_end \
    nbytes ndim numel put put_nowait qsize remove reset reverse setdefault shape size sort update";
/// Functions whose result has the same entries.
const PASS_ENTRIES: &str = "enumerate iter list reversed sorted tqdm tuple zip";

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

struct Search<'a, 'p> {
    program: &'p Program<'a>,
    /// The field of each entry that has the tensors.
    field: Option<Piece<'a>>,
    /// Whether the container is one tensor, which all have been joined into.
    is_tensor: bool,
    seen: FxHashSet<Syntax<'a>>,
    pending: Vec<Syntax<'a>>,
    found: Vec<Read<'a>>,
}

impl<'a> Program<'a> {
    /// What is done with the tensors in the containers that these expressions give.
    pub fn entry_reads(&self, containers: Vec<Syntax<'a>>, field: Option<Piece<'a>>, is_tensor: bool) -> Vec<Read<'a>> {
        let (seen, pending, found) = (FxHashSet::default(), containers.into_iter().rev().collect(), Vec::new());
        let mut search = Search { program: self, field, is_tensor, seen, pending, found };
        while let Some(node) = search.pending.pop() {
            let waiting = search.pending.len();
            search.visit(node);
            // They are taken in the order of the code.
            search.pending[waiting..].reverse();
        }
        search.found
    }
}

impl<'a> Search<'a, '_> {
    fn add(&mut self, node: Syntax<'a>, extent: Extent) {
        self.found.push(Read { statement: node.statement(), extent });
    }

    fn follow(&mut self, node: Syntax<'a>) {
        self.pending.extend(Some(node).filter(|node| !self.seen.contains(node)));
    }

    fn visit(&mut self, node: Syntax<'a>) {
        let is_written = assigned(node.statement()).any(|(left, _)| left.contains(node)) || Binding::of(node).is_some();
        let is_deleted = node.statement().kind() == NodeKind::DeleteStatement;
        let Some(parent) = node.parent().filter(|_| !is_written && !is_deleted && !self.seen.contains(&node)) else {
            return;
        };
        self.seen.insert(node);
        if let Some(call) = node.passed_to() {
            return self.follow_argument(node, call);
        }
        match parent.kind() {
            NodeKind::Attribute => match (parent.name(), parent.as_callee()) {
                (name, _) if is_among(BLIND_MEMBERS, name) => {}
                ("values" | "items" | "copy", Some(call)) => self.follow(call),
                ("pop" | "popleft" | "popitem" | "get" | "get_nowait", Some(call)) => self.take_one(call),
                (_, None) if !self.is_tensor => self.add(node, Extent::Some),
                _ => self.add(node, Extent::All),
            },
            NodeKind::Subscript if node.field_in_parent() == Field::Value => match parent.index() {
                Some(index) if index.kind() == NodeKind::Slice && !index.text().starts_with('-') => self.follow(parent),
                Some(index) if index.descendants().any(|it| it.kind() == NodeKind::Identifier) => self.take_one(parent),
                _ => self.add(node, Extent::Some),
            },
            NodeKind::Call => self.add(node, Extent::Some),
            NodeKind::ForStatement | NodeKind::ForInClause => self.iterate(parent),
            NodeKind::ParenthesizedExpression | NodeKind::Await | NodeKind::ExpressionList => self.follow(parent),
            NodeKind::Tuple | NodeKind::List | NodeKind::Dictionary | NodeKind::Pair | NodeKind::ListSplat => {
                self.follow(parent)
            }
            NodeKind::Assignment => {
                let names = parent.left().into_iter().flat_map(targets);
                let reads: Vec<_> = names.flat_map(|name| self.program.reads(name, parent)).collect();
                reads.into_iter().for_each(|read| self.follow(read));
            }
            NodeKind::ReturnStatement => match self.program.callers(parent.scope()).collect::<Vec<_>>() {
                calls if calls.is_empty() => self.add(node, Extent::All),
                calls => calls.into_iter().for_each(|call| self.follow(call)),
            },
            NodeKind::ComparisonOperator | NodeKind::NotOperator | NodeKind::BooleanOperator => {}
            // A condition, a declaration, or a result that is dropped.
            _ if parent.is_statement() => {}
            _ => self.add(node, Extent::All),
        }
    }

    fn follow_argument(&mut self, argument: Syntax<'a>, call: Syntax<'a>) {
        if let Some(function) = self.program.callee(call).filter(|it| it.is_function()) {
            let parameter = self.program.passed(call, function).into_iter().find(|(_, given)| *given == argument);
            if let Some((parameter, _)) = parameter {
                let uses: Vec<_> = self.program.occurrences(parameter).collect();
                return uses.into_iter().for_each(|it| self.follow(it));
            }
        }
        let full_name = call.called().and_then(|function| self.program.full_name(function));
        match full_name.as_deref().and_then(|name| name.rsplit('.').next()).unwrap_or_default() {
            "len" | "bool" | "isinstance" | "id" | "type" => {}
            name if is_among(PASS_ENTRIES, name) => self.follow(call),
            "max" | "min" if self.field.is_some() || call.keyword("key").is_some() => self.add(call, Extent::Some),
            "choice" | "choices" | "sample" | "next" | "heappush" | "heappop" => self.add(call, Extent::Some),
            _ => self.add(call, Extent::All),
        }
    }

    fn take_one(&mut self, entry: Syntax<'a>) {
        let mut around = entry.ancestors().take_while(|it| !it.is_function());
        let is_repeated = around.any(|it| it.is_loop() || it.is_comprehension());
        if self.reaches_tensors(entry) {
            self.add(entry, if is_repeated { Extent::Each } else { Extent::Some });
        }
    }

    fn iterate(&mut self, by: Syntax<'a>) {
        let (names, within) =
            (by.left().map(targets).unwrap_or_default(), by.parent().filter(|_| !by.is_loop()).unwrap_or(by));
        // Of an index or key and its entry, the entry comes last.
        let has_key = by.right().is_some_and(|items| matches!(items.called_name(), Some("enumerate" | "items")));
        let names = &names[usize::from(has_key && names.len() > 1)..];
        let uses = names.iter().flat_map(|name| by.module.mentions(name.text())).filter(|it| within.contains(*it));
        if { uses }.any(|it| it.is_variable() && Binding::of(it).is_none() && self.reaches_tensors(it)) {
            self.add(by, Extent::All);
        }
    }

    fn reaches_tensors(&self, entry: Syntax<'a>) -> bool {
        let member = entry.parent().filter(|it| it.object().or(it.value()) == Some(entry));
        match (member.and_then(Path::of).and_then(|path| path.0.last().copied()), self.field) {
            (Some(Piece::Attribute(name)), _) if is_among(BLIND_MEMBERS, name) => false,
            (Some(Piece::Attribute(_)), _) if member.and_then(Syntax::as_callee).is_some() => true,
            (Some(piece @ (Piece::Attribute(_) | Piece::Item(Some(_)))), Some(field)) => piece == field,
            _ => entry.passed_to().and_then(Syntax::called_name) != Some("len"),
        }
    }
}
