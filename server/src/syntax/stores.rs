//! Statements that put a value into a variable, attribute or container, and those that take values out again.

use super::Syntax;

/// One piece of the way to a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Piece<'a> {
    Variable(&'a str),
    Attribute(&'a str),
    /// With its key, if that is a string literal.
    Item(Option<&'a str>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Path<'a>(pub Vec<Piece<'a>>);

fn string_key(text: &str) -> Option<&str> {
    text.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])
}

impl<'a> Path<'a> {
    /// From the census's pieces: `self`, `.history`, `['loss']`.
    pub fn from_typed(pieces: &'a [String]) -> Self {
        let piece = |typed: &'a String| match (typed.strip_prefix('.'), typed.strip_prefix('[')) {
            (Some(name), _) => Piece::Attribute(name),
            (_, Some(key)) => Piece::Item(key.strip_suffix(']').and_then(string_key)),
            _ => Piece::Variable(typed),
        };
        Path(pieces.iter().map(piece).collect())
    }

    pub fn of(mut node: Syntax<'a>) -> Option<Self> {
        let mut pieces = Vec::new();
        while node.kind() != "identifier" {
            let (piece, inner) = match (node.kind(), node.called_name()) {
                ("attribute", _) => (Piece::Attribute(node.field("attribute")?.text()), node.field("object")),
                ("subscript", _) => (Piece::Item(string_key(node.field("subscript")?.text())), node.field("value")),
                (_, Some("setdefault" | "get")) => {
                    (Piece::Item(string_key(node.arguments().first()?.text())), node.receiver())
                }
                _ => return None,
            };
            pieces.push(piece);
            node = inner?;
        }
        pieces.push(Piece::Variable(node.text()));
        pieces.reverse();
        Some(Path(pieces))
    }

    /// The last variable or attribute, and the items taken from it. Objects go by different names in different
    /// places, so this is what identifies one: `meter.values` is `self.values`.
    pub fn tail(&self) -> (Piece<'a>, &[Piece<'a>]) {
        let last_name = self.0.iter().rposition(|piece| !matches!(piece, Piece::Item(_)));
        last_name.map_or((Piece::Item(None), &[]), |at| (self.0[at], &self.0[at + 1..]))
    }

    /// Whether one of the two may be the other, or an item of it.
    pub fn overlaps(&self, other: &Path) -> bool {
        let ((name, items), (other_name, other_items)) = (self.tail(), other.tail());
        let may_be_same = |(a, b): (&Piece, &Piece)| a == b || *a == Piece::Item(None) || *b == Piece::Item(None);
        name == other_name && items.iter().zip(other_items).all(may_be_same)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum How {
    /// `target.append(value)`, `target[step] = value`
    Adds,
    /// `target.extend(values)`, `target += [value]`
    AddsMany,
    /// `target += value`, `target = target + value`
    Accumulates,
    /// `target = step(target)`
    Carries,
}

#[derive(Clone)]
pub struct Store<'a> {
    pub statement: Syntax<'a>,
    pub target: Path<'a>,
    pub value: Syntax<'a>,
    /// The key of `target[key] = value`.
    pub key: Option<Syntax<'a>>,
    pub how: How,
}

/// The names and other targets that an assignment binds.
pub fn targets(left: Syntax<'_>) -> Vec<Syntax<'_>> {
    let is_group =
        |node: Syntax| node.kind().contains("pattern") || matches!(node.kind(), "tuple" | "list" | "expression_list");
    if is_group(left) { left.children().into_iter().flat_map(targets).collect() } else { vec![left] }
}

fn reads(value: Syntax, target: &Path) -> bool {
    value.walk(|_| true).into_iter().any(|node| Path::of(node).as_ref() == Some(target))
}

pub fn stores(statement: Syntax<'_>) -> Vec<Store<'_>> {
    let mut found = Vec::new();
    for node in statement.own_nodes() {
        found.extend(method_store(statement, node));
        found.extend(assigned_stores(statement, node).into_iter().flatten());
    }
    found
}

fn method_store<'a>(statement: Syntax<'a>, call: Syntax<'a>) -> Option<Store<'a>> {
    let how = match call.called_name()? {
        "append" | "appendleft" | "add" | "insert" => How::Adds,
        "extend" => How::AddsMany,
        _ => return None,
    };
    Some(Store { statement, target: Path::of(call.receiver()?)?, value: *call.arguments().last()?, key: None, how })
}

fn assigned_stores<'a>(statement: Syntax<'a>, assignment: Syntax<'a>) -> Option<Vec<Store<'a>>> {
    if !assignment.kind().ends_with("assignment") {
        return None;
    }
    let right = assignment.field("right")?;
    let store = |left: Syntax<'a>| {
        let target = Path::of(left)?;
        let operands = [right.field("left"), right.field("right")];
        let is_sum = right.kind() == "binary_operator" && right.field("operator")?.text() == "+";
        let (how, value) = match operands.map(|operand| operand.filter(|operand| !reads(*operand, &target))) {
            _ if assignment.kind() == "augmented_assignment" => (How::Accumulates, right),
            [None, Some(added)] | [Some(added), None] if is_sum => (How::Accumulates, added),
            _ if reads(right, &target) => (How::Carries, right),
            _ => {
                let (target, key) = (Path::of(left.field("value")?)?, left.field("subscript"));
                return Some(Store { statement, target, value: right, key, how: How::Adds });
            }
        };
        let how = if how == How::Accumulates && value.kind().starts_with("list") { How::AddsMany } else { how };
        Some(Store { statement, target, value, key: None, how })
    };
    Some(targets(assignment.field("left")?).into_iter().filter_map(store).collect())
}

/// Whether the statement empties or shortens `holder`, or decides by its length what to do.
pub fn limits(statement: Syntax, holder: &Path) -> bool {
    let is_holder = |node: Syntax| Path::of(node).is_some_and(|path| path.overlaps(holder));
    let replaces = |left: Syntax| {
        let whole = |path: Path| path.overlaps(holder) && path.tail().1.len() <= holder.tail().1.len();
        Path::of(left).is_some_and(whole) && !stores(statement).iter().any(|store| store.how != How::Carries)
    };
    let is_condition = matches!(statement.kind(), "if_statement" | "elif_clause" | "while_statement");
    statement.own_nodes().any(|node| match (node.kind(), node.called_name()) {
        (_, Some("pop" | "popleft" | "popitem" | "clear" | "remove")) => node.receiver().is_some_and(is_holder),
        (_, Some("len")) => {
            let is_compared = node.ancestors().next().is_some_and(|parent| parent.kind() == "comparison_operator");
            is_condition && is_compared && node.arguments().into_iter().any(is_holder)
        }
        ("assignment", _) => node.field("left").is_some_and(|left| targets(left).into_iter().any(replaces)),
        _ => statement.kind() == "delete_statement" && is_holder(node),
    })
}
