//! Cell runs. Each is an iteration of its cell, and is known to IPython's output history by a number.

use std::sync::Arc;

use vramlens_protocol::census::Repeats;
use vramlens_protocol::probe::{Origin, Site, SourceId};

use crate::Ledger;
use crate::laps::{Lap, Pass};
use crate::stacks::EMPTY;

impl Ledger {
    /// `number` is the run's place in IPython's history, if it has one.
    pub fn begin_cell(&mut self, id: Option<String>, text: &str, number: Option<u64>) -> SourceId {
        let origin = Origin::Cell(id);
        self.book.run += 1;
        self.book.is_rerun = self.book.sources.has_run(&origin, text);
        let versions = self.book.sources.versions(&origin, text).filter_map(|source| self.cell_laps.get(&source));
        let previous = versions.max_by_key(|lap| lap.index).cloned();
        let source = self.add_source(origin, text);
        for (statement, line) in self.book.lines.iter_mut().enumerate() {
            if self.book.sources.statement(statement).site.source == source {
                line.clear(self.book.revision);
            }
        }
        let serial = previous.as_ref().map_or_else(|| self.book.serial(), |lap| lap.pass.serial);
        let pass = Pass {
            serial,
            header: serial as usize,
            site: Site { source, line: 1 },
            repeats: Repeats::Cell,
            inside_model: false,
            callers: EMPTY,
            outer: None,
            latest: 0.into(),
        };
        let index = previous.map_or(0, |lap| lap.index + 1);
        let lap = Arc::new(Lap { pass: Arc::new(pass), index, work_before: self.book.work });
        self.cell_laps.insert(source, lap.clone());
        self.book.cell_lap = Some(lap);
        self.numbered_cells.extend(number.map(|number| (number, source)));
        self.book.stacks.forget_highs();
        (self.cell, self.status.running) = (Some(source), true);
        source
    }

    pub fn is_in_cell(&self) -> bool {
        self.cell.is_some()
    }

    /// The statement whose value became `Out[number]`.
    pub fn displayed_at(&self, number: u64) -> Option<Site> {
        self.book.sources.last_statement(*self.numbered_cells.get(&number)?)
    }

    /// A place as IPython and Python's tracebacks name it.
    pub fn name_of(&self, site: Site) -> String {
        let number = self.numbered_cells.iter().rev().find(|(_, source)| **source == site.source);
        match (self.book.sources.origin(site.source), number) {
            (Origin::File(path), _) => format!("{}:{}", path.rsplit('/').next().unwrap_or_default(), site.line),
            (Origin::Cell(_), Some((number, _))) => format!("In[{number}], line {}", site.line),
            (Origin::Cell(_), None) => format!("an earlier cell, line {}", site.line),
        }
    }
}
