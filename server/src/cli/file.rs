//! A script or notebook on disk.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::notebook::{self, Cell, code_cells, is_notebook};

/// Most of a large notebook is its outputs.
const LARGEST_FILE: u64 = 2 << 30;

pub fn read(path: &Path) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let length = fs::metadata(path).with_context(unreadable)?.len();
    ensure!(length <= LARGEST_FILE, "{}: it is over {} GiB", unreadable(), LARGEST_FILE >> 30);
    fs::read_to_string(path).with_context(unreadable)
}

pub struct CodeFile<'a> {
    path: &'a Path,
    saved: String,
    /// `None` for a script.
    cells: Option<Vec<Cell>>,
}

impl<'a> CodeFile<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let saved = read(path)?;
        let has_lines = saved.contains('\n') || !saved.trim_end().contains('\r');
        ensure!(
            has_lines || is_notebook(path),
            "cannot read {}: its lines end in CR alone; save it with LF or CRLF",
            path.display()
        );
        let cells = is_notebook(path).then(|| code_cells(path, &saved)).transpose()?;
        Ok(CodeFile { path, saved, cells })
    }

    /// The script's code, or each code cell's with its index.
    pub fn sources(&self) -> Vec<(Option<u32>, &str)> {
        match &self.cells {
            Some(cells) => cells.iter().map(|cell| (Some(cell.index), cell.source.as_str())).collect(),
            None => vec![(None, self.saved.trim_start_matches('\u{feff}'))],
        }
    }

    /// The line of a notebook's file that holds a cell's line. Both are from 1.
    pub fn stored_line(&self, cell: u32, line: u32) -> Option<u32> {
        let bytes = &self.cells.as_ref()?.iter().find(|it| it.index == cell)?.bytes;
        let breaks = |text: &str| text.matches('\n').count() as u32;
        Some(1 + breaks(&self.saved[..bytes.start]) + line.min(breaks(&self.saved[bytes.clone()])))
    }

    /// Gives the script or some cells new code, all at once, unless the file has changed since it was opened.
    pub fn replace(&self, sources: &[(Option<u32>, String)]) -> Result<()> {
        let mut text = self.saved.clone();
        let new = |index| sources.iter().find(|(cell, _)| *cell == index).map(|(_, source)| source);
        if let Some(script) = new(None) {
            text.replace_range(text.len() - self.sources()[0].1.len().., script);
        }
        for (cell, source) in self.cells.iter().flatten().rev().filter_map(|cell| Some((cell, new(Some(cell.index))?)))
        {
            notebook::replace_source(&mut text, cell, source);
        }
        // Through a link, to the file itself.
        let path = fs::canonicalize(self.path)?;
        let old = fs::metadata(&path)?;
        ensure!(!old.permissions().readonly(), "it is read-only");
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(text.as_bytes())?;
        // Only root may give a file away, and only root needs to.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(old.permissions())?;
        file.as_file().sync_all()?;
        ensure!(read(&path)? == self.saved, "it has changed since it was analysed");
        file.persist(path)?;
        Ok(())
    }
}
