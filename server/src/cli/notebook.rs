//! Reads the code cells of a notebook file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Notebook {
    cells: Vec<StoredCell>,
    #[serde(default)]
    metadata: serde_json::Value,
}

#[derive(Deserialize)]
struct StoredCell {
    cell_type: String,
    source: Option<Text>,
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
    source: String,
}

pub fn code_cells(path: &Path) -> Result<Vec<Cell>> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let notebook: Notebook = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{} is not a notebook in format 4", path.display()))?;
    let language = notebook.metadata.pointer("/kernelspec/language").and_then(|name| name.as_str()).unwrap_or("python");
    ensure!(
        language.to_lowercase().starts_with("python"),
        "{} is a notebook in {language}, not in Python",
        path.display()
    );
    let cells = (0..).zip(notebook.cells).filter(|(_, cell)| cell.cell_type == "code").filter_map(|(index, cell)| {
        let source = match cell.source? {
            Text::Whole(source) => source,
            Text::Lines(lines) => lines.concat(),
        };
        Some(Cell { id: format!("vramlens-run-{index}"), index, source })
    });
    Ok(cells.collect())
}
