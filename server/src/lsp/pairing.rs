//! Works out which open document each measured text is, and where its lines have gone since it ran.

use std::collections::HashMap;
use std::fs;
use std::ops::RangeInclusive;

use similar::{Algorithm, DiffOp, capture_diff_slices};
use tower_lsp_server::ls_types::{NotebookCell, Uri};
use vramlens_protocol::probe::{Origin, SourceId};

use super::documents::Documents;
use crate::measure::Session;
use crate::syntax::Module;

/// A measured text in the editor.
pub struct Paired<'a> {
    pub uri: Uri,
    pub module: &'a Module,
    /// The document's lines now.
    pub lines: Vec<&'a str>,
    /// For each line that ran, where it is now, unless it was edited. Both from 0.
    moved_to: Vec<Option<u32>>,
}

impl<'a> Paired<'a> {
    pub fn new(uri: Uri, module: &'a Module, text: &'a str) -> Self {
        let lines: Vec<_> = text.lines().collect();
        if *module.text == *text {
            return Paired { uri, module, moved_to: (0..lines.len() as u32).map(Some).collect(), lines };
        }
        let trimmed =
            |text: &'a str| text.trim_start_matches('\u{feff}').lines().map(str::trim_end).collect::<Vec<_>>();
        let (ran, now) = (trimmed(&module.text), trimmed(text));
        let mut moved_to = vec![None; ran.len()];
        for op in capture_diff_slices(Algorithm::Myers, &ran, &now) {
            if let DiffOp::Equal { old_index, new_index, len } = op {
                (0..len).for_each(|line| moved_to[old_index + line] = Some((new_index + line) as u32));
            }
        }
        Paired { uri, module, lines, moved_to }
    }

    /// The first and last line now, from 0, of the statement that ran on `line`; `None` if any of it was edited.
    pub fn statement(&self, line: u32) -> Option<(u32, u32)> {
        self.unedited(self.module.extent(line))
    }

    /// Where lines that ran are now, from 0, if they are all as they were and still together.
    pub fn unedited(&self, lines: RangeInclusive<u32>) -> Option<(u32, u32)> {
        let now = |line: u32| *self.moved_to.get(line.checked_sub(1)? as usize)?;
        let first = now(*lines.start())?;
        let last = first + lines.end() - lines.start();
        lines.zip(first..).all(|(ran, expected)| now(ran) == Some(expected)).then_some((first, last))
    }

    /// The reverse of `unedited`, with both from 1.
    pub fn ran_as(&self, lines: RangeInclusive<u32>) -> Option<RangeInclusive<u32>> {
        let first = self.moved_to.iter().position(|now| *now == Some(lines.start() - 1))? as u32 + 1;
        let ran = first..=first + lines.end() - lines.start();
        self.unedited(ran.clone()).map(|_| ran)
    }

    /// Whether the top-level statement that ran on `line` is as it was, and has gained no lines at its end.
    pub fn is_intact_around(&self, line: u32) -> bool {
        let outermost =
            self.module.root().children().into_iter().find(|it| (it.line()..=it.last_line()).contains(&line));
        let Some((_, last)) = outermost.and_then(|it| self.unedited(it.line()..=it.last_line())) else { return false };
        let is_code = |text: &&&str| !text.trim().is_empty() && !text.trim_start().starts_with('#');
        self.lines.iter().skip(last as usize + 1).find(is_code).is_none_or(|next| !next.starts_with([' ', '\t']))
    }
}

/// Remembers cells that were recognised by their text, so that they stay paired once edited.
#[derive(Default)]
pub struct Pairing {
    by_text: HashMap<(u64, SourceId), Uri>,
}

impl Pairing {
    /// For each document, the text that last ran as it.
    pub fn pair<'a>(
        &mut self,
        documents: &Documents,
        sessions: &'a [Session],
    ) -> HashMap<Uri, (&'a Session, &'a Module)> {
        self.by_text.retain(|(id, _), _| sessions.iter().any(|session| session.id == *id));
        if sessions.is_empty() {
            return HashMap::new();
        }
        let mut names: HashMap<Origin, &Uri> = HashMap::new();
        for uri in documents.texts.keys() {
            let path = uri
                .to_file_path()
                .filter(|_| uri.scheme().as_str() == "file")
                .and_then(|path| fs::canonicalize(path).ok());
            names.insert(
                path.map_or(Origin::Cell(Some(uri.as_str().to_owned())), |path| {
                    Origin::File(path.display().to_string())
                }),
                uri,
            );
        }
        for cell in documents.notebooks.values().flatten() {
            names.extend(stored_id(cell).map(|id| (Origin::Cell(Some(id.to_owned())), &cell.document)));
        }
        let mut pairs = HashMap::<Uri, (&Session, &Module)>::new();
        for session in sessions.iter().filter(|session| !(session.has_ended && session.hello.is_kernel)) {
            for module in session.program().0 {
                let uri = if module.origin == Origin::Cell(None) {
                    self.by_its_text(documents, &names, session, module)
                } else {
                    names.get(&module.origin).copied().cloned()
                };
                if let Some(uri) = uri.filter(|uri| pairs.get(uri).is_none_or(|&it| supersedes((session, module), it)))
                {
                    pairs.insert(uri, (session, module));
                }
            }
        }
        pairs
    }

    /// The one cell with this text, in the kernel's own notebook if its requests name cells.
    fn by_its_text(
        &mut self,
        documents: &Documents,
        names: &HashMap<Origin, &Uri>,
        session: &Session,
        module: &Module,
    ) -> Option<Uri> {
        if let Some(known) = self.by_text.get(&(session.id, module.id)) {
            return Some(known.clone());
        }
        let named: Vec<_> = session
            .modules
            .values()
            .filter(|other| matches!(other.origin, Origin::Cell(Some(_))))
            .map(|other| names.get(&other.origin))
            .collect();
        let is_own = |cells: &&Vec<NotebookCell>| {
            named.is_empty() || cells.iter().any(|cell| named.contains(&Some(&&cell.document)))
        };
        let has_text = |uri: &&Uri| {
            documents.texts.get(*uri).is_some_and(|text| text.trim_end().lines().eq(module.text.trim_end().lines()))
        };
        let mut same =
            documents.notebooks.values().filter(is_own).flatten().map(|cell| &cell.document).filter(has_text);
        let uri = same.next().filter(|_| same.next().is_none())?.clone();
        self.by_text.insert((session.id, module.id), uri.clone());
        Some(uri)
    }
}

/// The later run, or among the ranks of one job the one with the most findings.
fn supersedes((session, module): (&Session, &Module), (other, its_module): (&Session, &Module)) -> bool {
    let overlaps = |a: &Session, since: u64| !a.has_ended || since <= a.history.end();
    match (session.hello.rank, other.hello.rank) {
        (Some(rank), Some(its_rank))
            if rank != its_rank && overlaps(other, module.since) && overlaps(session, its_module.since) =>
        {
            (session.findings.len(), its_rank) > (other.findings.len(), rank)
        }
        _ => module.since > its_module.since,
    }
}

/// The nbformat id, which is what JupyterLab sends as `cellId`.
fn stored_id(cell: &NotebookCell) -> Option<&str> {
    cell.metadata.as_ref()?.get("id")?.as_str()
}
