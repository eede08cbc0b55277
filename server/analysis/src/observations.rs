//! All that is known of one process, as the rules see it.

use std::collections::BTreeMap;

use vramlens_protocol::figures::LineFigures;
use vramlens_protocol::place::{Device, Site};
use vramlens_protocol::probe::DeviceTotals;
use vramlens_semantic::{Program, Syntax};
use vramlens_session::evidence::Evidence;
use vramlens_session::growth_log::HolderSample;

pub struct Observations<'a> {
    pub program: &'a Program<'a>,
    pub evidence: &'a Evidence,
    pub lines: &'a BTreeMap<(Site, Device), LineFigures>,
    pub totals: &'a [DeviceTotals],
    /// The statements that have run, each with the number that the next block had when it first did. `None` where
    /// Python gives no line events.
    pub executed: Option<&'a BTreeMap<Site, u64>>,
    /// Whether an error, a signal or `--steps` has cut the program short.
    pub was_cut_short: bool,
    pub is_kernel: bool,
    pub has_ended: bool,
    /// How much a device can hold in this process's tensors, where that is known.
    pub capacity: &'a dyn Fn(Device) -> Option<u64>,
}

/// Whether a statement has run.
#[derive(Clone, Copy, PartialEq)]
pub enum Execution {
    /// For the first time, before the block with this number.
    Since(u64),
    Unknown,
    NotYet,
    RuledOut,
}

impl<'a> Observations<'a> {
    /// Beside a GPU, host memory is where results are meant to go.
    pub fn is_tracked(&self, device: Device) -> bool {
        device != Device::Cpu || self.totals.iter().all(|totals| totals.device == Device::Cpu)
    }

    pub fn execution(&self, statement: Syntax<'a>) -> Execution {
        let first = self.executed.map(|executed| executed.get(&statement.site()));
        // A line event does not tell a one-line `if` from its body.
        let shares_line = statement.ancestors().any(|it| it.is_statement() && it.line() == statement.line());
        match first {
            Some(Some(&block)) if !shares_line => Execution::Since(block),
            _ if self.program.is_ruled_out(statement) => Execution::RuledOut,
            Some(Some(&block)) => Execution::Since(block),
            Some(None) => Execution::NotYet,
            None => Execution::Unknown,
        }
    }

    pub fn may_have_run(&self, statement: Syntax<'a>) -> bool {
        matches!(self.execution(statement), Execution::Since(_) | Execution::Unknown)
    }

    pub fn statements_run(&self) -> impl Iterator<Item = Syntax<'a>> {
        self.program.statements().filter(|statement| self.may_have_run(*statement))
    }

    /// Whether the cell or script of a sample has run to its end, so that it has done all that it would.
    pub fn has_completed(&self, sample: &HolderSample) -> bool {
        self.evidence.growths.has_rested_since(sample) && !self.was_cut_short && !self.has_failed_in(sample)
    }

    /// Whether an allocation has failed in the cell or script of a sample.
    pub fn has_failed_in(&self, sample: &HolderSample) -> bool {
        let mut failures = self.evidence.failures.all.iter().map(|failed| &failed.attempt.snapshot);
        failures.any(|it| it.failure.is_some() && it.cell == sample.snapshot.cell && it.time >= sample.snapshot.time)
    }
}
