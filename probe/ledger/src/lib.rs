//! The exact account of tensor memory: every live block, with the statements and the iteration that allocated it.
//!
//! It knows nothing of Python or PyTorch. Its size follows live blocks and distinct stacks, not the length of the run.

#![forbid(unsafe_code)]

mod activation;
mod actor;
mod allocations;
#[cfg(test)]
mod batch_tests;
mod block;
mod calls;
mod cells;
mod concat_growth;
mod earlier_rounds;
mod event_throttle;
mod failures;
mod floor;
mod following;
mod form;
mod frame;
mod growth;
mod ids;
mod iteration_peaks;
mod iterations;
mod labelling;
mod latest_error;
mod ledger;
mod levels;
mod library_frames;
mod lines;
mod loop_peaks;
mod names;
mod passes;
mod peak;
pub mod phases;
mod positions;
mod progress;
mod recent;
mod retractions;
mod scan;
mod snapshots;
mod sources;
mod stacks;
mod steps;
mod tables;
mod tag;
mod temporaries;
#[cfg(test)]
mod tests;
mod thread_state;
mod tops;
mod totals;
mod turns;
mod updates;
mod usual;
mod windows;
mod within_calls;

pub use crate::block::LARGE_BLOCK;
pub use crate::form::Form;
pub use crate::frame::{CapturedStack, Frame};
pub use crate::growth::Reached;
pub use crate::ids::{LineId, StatementId, ThreadId};
pub use crate::ledger::Ledger;
pub use crate::library_frames::TRACED_BLOCK;
pub use crate::peak::labels::{FoundModule, FoundTensor, Labels};
pub use crate::progress::ErrorEvent;
pub use crate::sources::LineTable;
pub use crate::tag::Detail;
