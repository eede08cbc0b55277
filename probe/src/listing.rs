//! The table that `%vramlens holders` prints.

use pyo3::prelude::*;
use vramlens_protocol::census::Holding;

use crate::census::{self, Reason};
use crate::state;

const MOST_ROWS: usize = 15;

/// A row for each of the largest holdings, under a heading; `None` if the census could not finish.
#[pyfunction]
pub fn holders(py: Python<'_>) -> Option<Vec<[String; 6]>> {
    let census = census::take(py, Some(Reason::Question), None)?;
    let heading = ["Size", "Device", "Holder", "What", "Largest tensor", "Allocated at"].map(str::to_owned);
    Some([heading].into_iter().chain(census.holdings.as_ref()?.iter().take(MOST_ROWS).map(row)).collect())
}

#[pyfunction]
pub fn size(amount: u64) -> String {
    vramlens_protocol::size::size(amount)
}

fn row(holding: &Holding) -> [String; 6] {
    let holder = match &holding.owners[..] {
        [] => "(no variable)".to_owned(),
        owners @ ([_] | [_, _] | [_, _, _]) => owners.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        [first, second, rest @ ..] => format!("{first}, {second} and {} more", rest.len()),
    };
    let form = holding.shape.as_ref().zip(holding.dtype.as_ref()).map(|(shape, dtype)| format!("{shape:?} {dtype}"));
    let place = holding.allocated_at.first().and_then(|&(site, _)| state::with(|probe| probe.ledger.name_of(site)));
    let (total, device) = (size(holding.kept.total()), holding.device.to_string());
    [total, device, holder, holding.role.to_string(), form.unwrap_or_default(), place.unwrap_or_default()]
}
