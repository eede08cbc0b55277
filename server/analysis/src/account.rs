//! Says why a holder that grew got its verdict, whether or not that is a finding.

use vramlens_protocol::place::Site;
use vramlens_protocol::report::Kind;
use vramlens_protocol::size::size;
use vramlens_semantic::dataflow::Gradient;

use crate::growth::reason::{Basis, Reason};
use crate::growth::trend::{Lifetime, Trend};
use crate::growth::usage::Usage;
use crate::growth::verdict::{KeptKind, Verdict};

pub struct Account {
    pub place: Site,
    pub holder: Option<String>,
    /// That of the finding, if there is one.
    pub kind: Option<Kind>,
    /// How much it grew.
    pub growth: String,
    pub reason: &'static str,
    /// Each with `observed` or `inferred`.
    pub facts: Vec<(&'static str, String)>,
}

impl Account {
    pub(crate) fn of(verdict: &Verdict) -> Account {
        let label = |basis| if basis == Basis::Observed { "observed" } else { "inferred" };
        let facts =
            [contents(verdict), trend(verdict), lifetime(verdict), gradient(verdict), limit(verdict), usage(verdict)];
        Account {
            place: verdict.blame.store.statement.site(),
            holder: verdict.blame.full_name(),
            kind: verdict.reason.kind(),
            growth: format!("{}, {} more with each", verdict.so_far(), size(verdict.rate)),
            reason: reason(verdict.reason),
            facts: facts.into_iter().flatten().map(|(basis, text)| (label(basis), text)).collect(),
        }
    }
}

type Fact = Option<(Basis, String)>;

fn contents(verdict: &Verdict) -> Fact {
    let kept = match verdict.cause {
        KeptKind::Graph => "It keeps autograd graphs",
        KeptKind::Views => "It keeps small views of large tensors",
        KeptKind::Tensors => "It keeps whole tensors",
    };
    let work = match (verdict.blame.growth.runs_backward, verdict.blame.growth.runs_model) {
        (true, _) => "runs backward passes",
        (false, true) => "runs a model",
        (false, false) => "runs no model",
    };
    Some((Basis::Observed, format!("{kept}, and its loop {work}.")))
}

fn trend(verdict: &Verdict) -> Fact {
    let text = match verdict.trend {
        Trend::Rising => "It has let go of nothing while its loop ran.".to_owned(),
        Trend::DrainedTooSlowly => "It lets go of old entries, but gets longer all the same.".to_owned(),
        Trend::LevelledOff => format!("The last {} iterations added nothing.", verdict.blame.growth.later_iterations),
        Trend::Emptied => "It let go of its oldest entry while its loop went on.".to_owned(),
    };
    Some((Basis::Observed, text))
}

fn lifetime(verdict: &Verdict) -> Fact {
    let (basis, text) = match verdict.lifetime {
        Lifetime::Outlives(Basis::Inferred) => (Basis::Inferred, "The loops around its own do not empty it."),
        Lifetime::Renewed => (Basis::Observed, "It was let go of while a loop around its own went on."),
        Lifetime::Outlives(Basis::Observed) | Lifetime::Unknown => return None,
    };
    Some((basis, text.to_owned()))
}

fn gradient(verdict: &Verdict) -> Fact {
    let text = match (verdict.gradient, verdict.gradient_basis) {
        _ if !verdict.blame.holder.has_graph => return None,
        (Gradient::Needed, Basis::Observed) => "A backward pass went through its graphs.",
        (Gradient::Needed, Basis::Inferred) => "The code takes a gradient through its graphs later.",
        (Gradient::Unknown, _) => "Its graphs go to a library, which may take a gradient.",
        (Gradient::Unused, Basis::Observed) => "No backward pass went through its graphs.",
        (Gradient::Unused, Basis::Inferred) => "The code takes no gradient through its graphs.",
    };
    Some((verdict.gradient_basis, text.to_owned()))
}

fn limit(verdict: &Verdict) -> Fact {
    let limit = verdict.limit.as_ref()?;
    let most = limit.most.map_or("a limit".to_owned(), |most| format!("a limit of {most}"));
    Some(match limit.statement {
        Some(statement) => (Basis::Inferred, format!("Line {} keeps it to {most}.", statement.line())),
        None => (Basis::Observed, format!("It has {most}.")),
    })
}

fn usage(verdict: &Verdict) -> Fact {
    let text = match verdict.usage {
        _ if verdict.cause != KeptKind::Tensors => return None,
        Usage::Unread => "No statement that ran reads its tensors.".to_owned(),
        Usage::Partial => "It is read only in part, or while it still grows.".to_owned(),
        Usage::Unknown => "The code is too complex to tell what reads it.".to_owned(),
        Usage::WorkingState => "Its loop reads all of it.".to_owned(),
        Usage::After(statement) => format!("Line {} used it after the loop.", statement.line()),
        Usage::Pending(statement) => format!("Line {}, which has not run yet, uses it.", statement.line()),
        Usage::LoggedMetric => "It is a metric that is passed to `self.log`.".to_owned(),
    };
    Some((Basis::Inferred, text))
}

fn reason(reason: Reason) -> &'static str {
    match reason {
        Reason::Garbage => "it is garbage that waits for the collector",
        Reason::NoVariable => "no variable leads to it",
        Reason::Unexplained => "memory rises with each step, and no one holder has it",
        Reason::Incidental => "hooks, functions, exceptions, an iterator or a cache keep the tensors",
        Reason::Reruns => "each run of the cell adds to it",
        Reason::UnusedGraphs => "nothing needs the graphs",
        Reason::RetainedGraphs => "the graphs outlast their backward passes",
        Reason::DeferredGradient => "one gradient is taken through many independent batches",
        Reason::Views => "the views keep much more than they use",
        Reason::NeverUsed => "its tensors are never used",
        Reason::KeepsGrowing => "it grows with each step, and is not collected for a later use",
        Reason::TooLarge => "it takes much of the device",
        Reason::FillsHost => "it takes much of the host's memory",
        Reason::Limited => "it has a limit",
        Reason::LevelledOff => "it has stopped growing",
        Reason::Collected => "it is collected for a later use",
        Reason::TooSmall => "it is too small or too short to matter",
        Reason::BuiltOnce => "it was built once, as a model or a data set is",
        Reason::Emptied => "it is emptied or trimmed as it goes",
        Reason::Renewed => "it starts afresh in each round of an outer loop",
        Reason::MayBeRenewed => "it grew within one round of an outer loop only",
        Reason::NeededForGradient => "a gradient needs its graphs",
        Reason::WorkingState => "it is the working state of its loop",
        Reason::GrowsWithInput => "each value replaces the last, and is only larger",
        Reason::OnHost => "it is on the host, and takes little of that",
        Reason::FirstGradients => "these are a model's gradients, which are made only once",
        Reason::ResetByLightning => "Lightning resets it after each epoch",
        Reason::NoModelWork => "its loop runs no model, as when a data set is loaded",
    }
}
