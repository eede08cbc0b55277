//! Reads the code cells of a notebook file, and replaces their sources.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<StoredCell<'a>>,
    #[serde(default)]
    metadata: serde_json::Value,
}

#[derive(Deserialize)]
struct StoredCell<'a> {
    cell_type: String,
    #[serde(borrow)]
    source: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a cell's source must be a string or a list of strings")]
enum Text {
    Whole(String),
    Lines(Vec<String>),
}

#[derive(Serialize)]
pub struct Cell {
    /// Made up for the run: files may have no ids, or the same one twice.
    pub id: String,
    /// Among all cells.
    pub index: u32,
    pub source: String,
    /// Where the source is in the file.
    #[serde(skip)]
    pub bytes: Range<usize>,
}

pub fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

/// A notebook in another language, which a walk through a folder passes over.
#[derive(Debug)]
pub struct NotPython(String);

impl std::fmt::Display for NotPython {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

pub fn code_cells(path: &Path, text: &str) -> Result<Vec<Cell>> {
    let is_no_notebook = || format!("{} is not a notebook in format 4", path.display());
    let notebook: Notebook = serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(is_no_notebook)?;
    let language = notebook.metadata.pointer("/kernelspec/language").and_then(|name| name.as_str()).unwrap_or("python");
    ensure!(
        language.to_lowercase().starts_with("python"),
        NotPython(format!("{} is a notebook in {language}, not in Python", path.display()))
    );
    let code = (0..).zip(notebook.cells).filter(|(_, cell)| cell.cell_type == "code");
    let cells = code.filter_map(|(index, cell)| Some((index, cell.source?.get()))).map(|(index, stored)| {
        let source = match serde_json::from_str(stored).with_context(is_no_notebook)? {
            Text::Whole(source) => source,
            Text::Lines(lines) => lines.concat(),
        };
        let start = stored.as_ptr().addr() - text.as_ptr().addr();
        Ok(Cell { id: format!("vramlens-run-{index}"), index, source, bytes: start..start + stored.len() })
    });
    cells.collect()
}

/// Gives a cell another source, laid out as its old one is. Later cells go first, as it shifts what follows.
pub fn replace_source(text: &mut String, cell: &Cell, source: &str) {
    let old = &text[cell.bytes.clone()];
    let new = match serde_json::from_str::<Vec<&RawValue>>(old) {
        Ok(lines) => {
            let opening = &old[..old.find('"').unwrap_or(1)];
            let closing = &old[old.rfind('"').unwrap_or(0) + 1..];
            // Unchanged lines keep their own escapes.
            let kept = |line: &str| {
                lines
                    .iter()
                    .map(|raw| raw.get())
                    .find(|raw| serde_json::from_str::<String>(raw).is_ok_and(|old| old == line))
            };
            let written = source
                .split_inclusive('\n')
                .map(|line| kept(line).map_or_else(|| json!(line).to_string(), str::to_owned));
            format!("{opening}{}{closing}", written.collect::<Vec<_>>().join(&opening.replace('[', ",")))
        }
        Err(_) => json!(source).to_string(),
    };
    text.replace_range(cell.bytes.clone(), &new);
}
