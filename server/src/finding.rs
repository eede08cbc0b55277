//! A finding in the server's own terms: places and edits name a source, not a file.

use vramlens_protocol::probe::{Site, SourceId};
use vramlens_protocol::report;

pub type Finding = report::Finding<Site, Edit>;
pub type Fix = report::Fix<Edit>;

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub source: SourceId,
    /// Line from 1, and column in characters from 0.
    pub start: (u32, u32),
    pub end: (u32, u32),
    pub text: String,
}
