//! Tells the user's code from libraries, and finds the statement that a frame is in.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;
use vramlens_ledger::phases::{FrameRole, is_framework};
use vramlens_ledger::{Ledger, LineId, LineTable, StatementId};
use vramlens_protocol::encoding::python_text;
use vramlens_protocol::peaks::{LibraryFrame, is_installed};
use vramlens_protocol::place::{Site, SourceId};
use vramlens_protocol::probe::Origin;

use crate::cpython::frames::{CodeFacts, RawFrame};
use crate::os::copy;

pub struct Code {
    pub part: FrameRole,
    /// `None` for a library's.
    pub user: Option<Box<UserCode>>,
    /// Whether it is a library's, other than PyTorch and Python's own.
    pub is_third_party: bool,
    /// Both by offset.
    library_frames: FxHashMap<i32, Arc<LibraryFrame>>,
    lines: FxHashMap<i32, LineId>,
}

impl Code {
    pub fn library_frame(&mut self, frame: &RawFrame, facts: impl FnOnce() -> CodeFacts) -> Arc<LibraryFrame> {
        let describe = || {
            let CodeFacts { filename: file, name: function, .. } = facts();
            Arc::new(LibraryFrame { file, function, line: frame.line_at(frame.offset).max(0) as u32 })
        };
        self.library_frames.entry(frame.offset).or_insert_with(describe).clone()
    }

    pub fn library_line(&mut self, ledger: &mut Ledger, frame: &RawFrame, facts: impl FnOnce() -> CodeFacts) -> LineId {
        if let Some(&line) = self.lines.get(&frame.offset) {
            return line;
        }
        let line = ledger.library_line(&self.library_frame(frame, facts));
        *self.lines.entry(frame.offset).or_insert(line)
    }
}

pub struct UserCode {
    pub id: u64,
    pub definition: Option<StatementId>,
    table: LineTable,
    statements: FxHashMap<i32, Option<StatementId>>,
}

impl UserCode {
    pub fn statement(&mut self, frame: &RawFrame, offset: i32) -> Option<StatementId> {
        *self.statements.entry(offset).or_insert_with(|| self.table.statement(frame.line_at(offset)))
    }
}

struct File {
    modified: SystemTime,
    table: LineTable,
}

pub struct CellCode {
    pub source: SourceId,
    pub skipped: usize,
    pub compiled: String,
    table: LineTable,
}

/// What `python -c` runs. Whatever `exec` runs has the same file name.
struct Command {
    text: String,
    table: LineTable,
    has_begun: bool,
}

const COMMAND_FILE: &str = "<string>";

#[derive(Default)]
pub struct Codes {
    /// By the code object's address, until it dies.
    known: FxHashMap<usize, Code>,
    /// By the file name that IPython compiles a cell under.
    pub cells: FxHashMap<String, CellCode>,
    command: Option<Command>,
    files: FxHashMap<String, File>,
    /// Whether each is the user's.
    module_files: FxHashMap<String, bool>,
    /// Folders and files.
    libraries: Vec<PathBuf>,
    /// Installed packages and modules that count as the user's, each as a relative path with no `.py`.
    included: Vec<String>,
    next_id: u64,
    /// The addresses of libraries' code that the event queue has not been told of.
    pub new_libraries: Vec<usize>,
    /// In a copy of the process, the files that may be the user's and have never been read.
    pub unread: Vec<String>,
}

impl Codes {
    pub fn new(libraries: Vec<PathBuf>, included: Vec<String>) -> Self {
        Self { libraries, included, ..Self::default() }
    }

    pub fn name_cell(&mut self, ledger: &mut Ledger, file: String, source: SourceId, skipped: usize, compiled: &str) {
        let table = ledger.line_table(source, skipped, compiled);
        self.cells.insert(file, CellCode { source, skipped, compiled: compiled.to_owned(), table });
    }

    pub fn name_command(&mut self, ledger: &mut Ledger, text: &str) {
        let source = ledger.add_source(Origin::File(COMMAND_FILE.to_owned()), text);
        let table = ledger.line_table(source, 0, text);
        self.command = Some(Command { text: text.to_owned(), table, has_begun: false });
    }

    /// The user's statement at a line of a traceback.
    pub fn site(&mut self, ledger: &mut Ledger, filename: &str, line: i32) -> Option<Site> {
        let command = self.command.as_ref().filter(|_| filename == COMMAND_FILE).map(|it| it.table.clone());
        let facts = CodeFacts { filename: filename.to_owned(), name: String::new(), first_line: 1, is_function: false };
        let known = command.or_else(|| self.files.get(filename).map(|file| file.table.clone()));
        let statement = known.or_else(|| self.table(ledger, &facts))?.statement(line)?;
        Some(ledger.site(statement))
    }

    pub fn get(&mut self, ledger: &mut Ledger, frame: &RawFrame, facts: impl FnOnce() -> CodeFacts) -> &mut Code {
        if !self.known.contains_key(&frame.code) {
            let facts = facts();
            let code = Code {
                part: FrameRole::of(&facts.filename, &facts.name),
                is_third_party: is_installed(&facts.filename) && !is_framework(&facts.filename),
                lines: Default::default(),
                user: self.user_code(ledger, &facts),
                library_frames: Default::default(),
            };
            self.new_libraries.extend(code.user.is_none().then_some(frame.code));
            self.known.insert(frame.code, code);
        }
        self.known.get_mut(&frame.code).expect("it has just been added")
    }

    /// Returns whether it was known.
    pub fn forget(&mut self, address: usize) -> bool {
        self.new_libraries.retain(|&library| library != address);
        self.known.remove(&address).is_some()
    }

    pub fn with_id(&self, id: u64) -> Option<RawFrame> {
        let has_id = |code: &Code| code.user.as_ref().is_some_and(|user| user.id == id);
        let (&code, _) = self.known.iter().find(|(_, code)| has_id(code))?;
        Some(RawFrame { address: 0, code, offset: 0, bindings: 0 })
    }

    /// All of the user's code that is alive.
    pub fn users(&self) -> Vec<RawFrame> {
        let users = self.known.iter().filter(|(_, code)| code.user.is_some());
        users.map(|(&code, _)| RawFrame { address: 0, code, offset: 0, bindings: 0 }).collect()
    }

    /// Whether a module's file is the user's. If so it is read, even if its code has not been seen running.
    pub fn is_users(&mut self, ledger: &mut Ledger, filename: &str) -> bool {
        if let Some(&known) = self.module_files.get(filename) {
            return known;
        }
        let facts = CodeFacts { filename: filename.to_owned(), name: String::new(), first_line: 1, is_function: false };
        let is_users =
            self.files.contains_key(filename) || filename.ends_with(".py") && self.file(ledger, &facts).is_some();
        *self.module_files.entry(facts.filename).or_insert(is_users)
    }

    fn user_code(&mut self, ledger: &mut Ledger, facts: &CodeFacts) -> Option<Box<UserCode>> {
        let table = self.table(ledger, facts)?;
        self.next_id += 1;
        Some(Box::new(UserCode {
            id: self.next_id,
            definition: table.statement(facts.first_line).filter(|_| facts.is_function),
            table,
            statements: FxHashMap::default(),
        }))
    }

    fn table(&mut self, ledger: &mut Ledger, facts: &CodeFacts) -> Option<LineTable> {
        if let Some(command) = self.command.as_mut().filter(|_| facts.filename == COMMAND_FILE) {
            let is_its_own = match facts.name.as_str() {
                "<module>" => !std::mem::replace(&mut command.has_begun, true),
                _ => facts.is_function && is_defined_in(facts, &command.text),
            };
            return is_its_own.then(|| command.table.clone());
        }
        self.cells.get(&facts.filename).map(|cell| cell.table.clone()).or_else(|| self.file(ledger, facts))
    }

    fn is_included(&self, path: &Path) -> bool {
        let module = path.to_str().and_then(|path| path.rsplit_once("-packages/")).map(|(_, module)| module);
        let is_in = |package: &String| module.and_then(|module| module.strip_prefix(package.as_str()));
        self.included.iter().filter_map(is_in).any(|rest| rest == ".py" || rest.starts_with('/'))
    }

    fn is_library(&self, path: &Path) -> bool {
        self.libraries.iter().any(|library| path.starts_with(library)) || is_installed(&path.to_string_lossy())
    }

    fn file(&mut self, ledger: &mut Ledger, facts: &CodeFacts) -> Option<LineTable> {
        let path = Path::new(&facts.filename);
        if facts.filename.starts_with('<') || self.is_library(path) && !self.is_included(path) {
            return None;
        }
        let known = self.files.get(&facts.filename);
        let old_table = known.map(|known| known.table.clone());
        if copy::is_inside() {
            let is_new = known.is_none() && !self.module_files.contains_key(&facts.filename);
            self.unread.extend(is_new.then(|| facts.filename.clone()));
            return old_table;
        }
        // A script can be a pipe, which must not be read twice.
        let Some(Ok(modified)) = fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| file.modified())
        else {
            return old_table;
        };
        if known.is_some_and(|known| known.modified == modified) {
            return old_table;
        }
        let bytes = fs::read(path).ok()?;
        // Python has run it, so its lines are worth having even if its codec is one that we lack.
        let text = &python_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
        if old_table.is_some() && !is_defined_in(facts, text) {
            return old_table;
        }
        let source = ledger.add_source(Origin::File(fs::canonicalize(path).ok()?.to_string_lossy().into_owned()), text);
        let table = ledger.line_table(source, 0, text);
        self.files.insert(facts.filename.clone(), File { modified, table: table.clone() });
        Some(table)
    }
}

/// Whether code could have been compiled from `text`: a file may be edited without being reloaded.
fn is_defined_in(facts: &CodeFacts, text: &str) -> bool {
    let line = text.lines().nth((facts.first_line as usize).saturating_sub(1)).unwrap_or_default().trim_start();
    // Python gives other names in their normal form.
    let name = if facts.name.is_ascii() { &facts.name } else { "" };
    !facts.is_function || line.starts_with('@') || line.contains(&format!("def {name}"))
}
