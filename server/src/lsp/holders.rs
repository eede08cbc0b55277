//! The `vramlens/holders` request: the largest holders in the process that ran a document.

use serde::{Deserialize, Serialize};
use tower_lsp_server::ls_types::{Location, TextDocumentIdentifier};
use vramlens_protocol::census::{Holding, Role};

use super::findings::Findings;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    pub text_document: TextDocumentIdentifier,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    names: Vec<String>,
    device: String,
    role: Role,
    bytes: u64,
    shape: Option<Vec<u64>>,
    dtype: Option<String>,
    allocated_at: Vec<Location>,
}

impl Findings<'_> {
    pub fn holders(&self) -> Option<Vec<Holder>> {
        let holder = |holding: &Holding| Holder {
            names: holding.owners.iter().map(ToString::to_string).collect(),
            device: holding.device.to_string(),
            role: holding.role,
            bytes: holding.kept.total(),
            shape: holding.shape.clone(),
            dtype: holding.dtype.clone(),
            allocated_at: holding.allocated_at.iter().filter_map(|&(site, _)| self.location(true, site)).collect(),
        };
        Some(self.session()?.evidence.latest.as_ref()?.holdings.as_ref()?.iter().map(holder).collect())
    }
}
