//! Every kind of gap. `docs/ci.md` lists them by their ids.

use vramlens_protocol::gap::Hidden::{self, Findings, Nothing, Peak, Trends};
use vramlens_protocol::gap::MayNeed::{self, Either, Less, More};

use self::Told::{Elsewhere, First, InNotes};

#[derive(Clone, Copy, PartialEq)]
pub struct GapKind {
    pub id: &'static str,
    pub may_need: MayNeed,
    pub hides: Hidden,
    pub told: Told,
}

/// Where a report has a gap's message.
#[derive(Clone, Copy, PartialEq)]
pub enum Told {
    /// At its top, and in `missing`.
    First,
    InNotes,
    /// An ending, a note or the verdict says it already.
    Elsewhere,
}

const fn kind(id: &'static str, may_need: MayNeed, hides: Hidden, told: Told) -> GapKind {
    GapKind { id, may_need, hides, told }
}

pub const PROCESS_FAILED: GapKind = kind("process-failed", More, Peak, Elsewhere);
pub const THREAD_FAILED: GapKind = kind("thread-failed", More, Peak, First);
pub const ERROR_CAUGHT: GapKind = kind("error-caught", More, Peak, First);
pub const NO_TENSORS: GapKind = kind("no-tensors", More, Peak, First);
pub const NO_STEP: GapKind = kind("no-step", More, Peak, First);

pub const NOT_MEASURED: GapKind = kind("not-measured", More, Peak, First);
pub const CUT_OFF: GapKind = kind("cut-off", More, Peak, First);
pub const SAMPLED: GapKind = kind("sampled", More, Findings, First);
pub const LIBRARY_ONLY: GapKind = kind("library-only", More, Findings, First);
pub const HOLDERS_UNKNOWN: GapKind = kind("holders-unknown", More, Findings, First);
pub const GROWTH_MISSED: GapKind = kind("growth-missed", More, Findings, First);
pub const NO_VARIABLES: GapKind = kind("no-variables", More, Findings, Elsewhere);
pub const NO_TRACE: GapKind = kind("no-trace", More, Peak, First);

pub const STOPPED: GapKind = kind("code-not-reached", More, Nothing, InNotes);
pub const ENDLESS_LOOP: GapKind = kind("endless-loop", More, Peak, InNotes);
pub const ONE_STEP: GapKind = kind("too-few-steps", More, Peak, Elsewhere);
pub const FEW_STEPS: GapKind = kind("too-few-steps", More, Trends, Elsewhere);
pub const GROWTH_UNDECIDED: GapKind = kind("growth-undecided", More, Trends, First);
pub const STILL_GROWING: GapKind = kind("still-growing", More, Peak, Elsewhere);
pub const NO_NETWORK: GapKind = kind("no-network", More, Peak, First);
pub const ONE_PROCESS: GapKind = kind("one-process", Either, Peak, First);
pub const NOT_SIMULATED: GapKind = kind("not-simulated", More, Peak, InNotes);
pub const ESTIMATED: GapKind = kind("estimated", Either, Nothing, InNotes);
pub const UNCOUNTED: GapKind = kind("estimated", More, Nothing, InNotes);
pub const OVERCOUNTED: GapKind = kind("estimated", Less, Nothing, InNotes);

pub const VALUE_SETS_SHAPE: GapKind = kind("value-sets-shape", More, Peak, First);
pub const VALUES_MAY_ADD: GapKind = kind("depends-on-values", More, Peak, InNotes);
pub const VALUES_MAY_SAVE: GapKind = kind("depends-on-values", Less, Nothing, InNotes);
pub const VALUES_NOT_TRIED: GapKind = kind("values-not-tried", More, Nothing, InNotes);
