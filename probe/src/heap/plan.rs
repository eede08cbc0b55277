//! What one snapshot is to do.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use vramlens_protocol::heap::Failure;

use super::search_cache::SearchCache;

#[derive(Clone)]
pub struct Plan<'a, 'py> {
    /// That of a cell or script that has ended.
    pub namespace: Option<&'a Bound<'py, PyDict>>,
    /// The engine's threads free saved tensors as they go.
    pub is_in_backward: bool,
    /// Whether no work is waiting: the user has asked, an allocation has failed, or the script has ended.
    pub may_take_long: bool,
    pub failure: Option<&'a Failure>,
    pub cache: SearchCache,
}
