//! A parsed file or cell.

use std::ops::RangeInclusive;
use std::sync::Arc;

use vramlens_protocol::probe::{Origin, Source, SourceId};

use super::tree::Tree;
use super::{Syntax, magics, unfinished};

pub struct Module {
    pub id: SourceId,
    pub origin: Origin,
    pub text: Arc<str>,
    /// When it was read or last run.
    pub since: u64,
    pub(super) tree: Tree,
}

impl Module {
    pub fn parse(source: Source) -> Module {
        let masked = matches!(source.origin, Origin::Cell(_)).then(|| magics::mask(&source.text));
        let code = masked.as_deref().unwrap_or(&source.text);
        let mut tree = Tree::parse(code);
        if tree.nodes[0].has_error {
            tree = Some(Tree::parse(&unfinished::mask(code)))
                .filter(|mended| !mended.nodes[0].has_error && mended.refusal.is_none())
                .unwrap_or(tree);
            tree.nodes[0].has_error = true;
        }
        let Source { id, origin, text, since } = source;
        Module { id, origin, text, since, tree }
    }

    /// Why it was not analysed, if it is past a limit.
    pub fn refusal(&self) -> Option<&str> {
        self.tree.refusal.as_deref()
    }

    pub fn is_cell(&self) -> bool {
        matches!(self.origin, Origin::Cell(_))
    }

    pub fn root(&self) -> Syntax<'_> {
        Syntax { index: 0, module: self }
    }

    pub fn statement(&self, line: u32) -> Option<Syntax<'_>> {
        let first = self.tree.nodes.partition_point(|node| node.first_line < line) as u32;
        let nodes = (first..self.tree.nodes.len() as u32).map(|index| Syntax { index, module: self });
        nodes.take_while(|node| node.line() == line).find(|node| node.is_statement())
    }

    /// The lines of the statement that starts on `line`; a compound statement's header only.
    pub fn extent(&self, line: u32) -> RangeInclusive<u32> {
        let last = self.statement(line).and_then(|statement| statement.own_parts().map(Syntax::last_line).max());
        line..=last.unwrap_or(line)
    }

    /// The identifiers spelled `name`, in order.
    pub fn mentions<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = Syntax<'a>> + use<'a> {
        self.tree.mentions(name).iter().map(|&index| Syntax { index, module: self })
    }

    /// Each comment with its line.
    pub fn comments(&self) -> impl Iterator<Item = (u32, &str)> {
        self.tree.comments.iter().filter_map(|(line, bytes)| Some((*line, self.text.get(bytes.clone())?.trim_end())))
    }

    /// A line's text without its ending.
    pub fn line(&self, line: u32) -> &str {
        self.text.lines().nth((line as usize).wrapping_sub(1)).unwrap_or_default()
    }
}
