//! Explains a failed allocation: what was asked for, what had the memory, and what to change.

use vramlens_protocol::census::{Census, Failure, Holding, Role, Room};
use vramlens_protocol::peaks::Phase;
use vramlens_protocol::probe::Site;
use vramlens_protocol::report::{Kind, Related};

use super::Case;
use super::wording::{listed, measured};
use crate::finding::{Finding, Fix};
use crate::fixes::advice::{advice, fragmentation};
use crate::present::size::size;

const MOST_HOLDERS: usize = 3;

struct Account<'a> {
    failure: &'a Failure,
    room: Room,
    /// In PyTorch's cache, and in no tensor.
    cached: u64,
    /// Taken from the driver, but not by PyTorch's allocator in this process.
    foreign: u64,
    /// The part of that which is this process's, where NVML has told.
    outside: Option<u64>,
    /// Whether `set_per_process_memory_fraction` refused what the device had room for.
    is_capped: bool,
    /// How much more the request needed than there was.
    shortfall: u64,
}

struct Cause<'a> {
    rule: &'static str,
    sentence: String,
    fixes: Vec<Fix>,
    finding: Option<&'a Finding>,
}

pub fn findings(case: &Case, earlier: &[Finding]) -> Vec<Finding> {
    let explain = |(&site, (census, count)): (&Site, &(std::sync::Arc<Census>, u64))| {
        Some(finding(case, &Account::of(case, census.failure.as_ref()?), census, site, *count, earlier))
    };
    case.evidence.failures.iter().filter_map(explain).collect()
}

impl<'a> Account<'a> {
    fn of(case: &Case, failure: &'a Failure) -> Self {
        let room = failure.room.unwrap_or_default();
        let is_capped = failure.room.is_some() && room.free >= failure.request;
        let available = room.free.min(room.limit.saturating_sub(room.reserved));
        let foreign = if is_capped { 0 } else { room.limit.saturating_sub(room.free + room.reserved) };
        let (cached, shortfall) =
            (room.reserved.saturating_sub(failure.allocated), failure.request.saturating_sub(available));
        let outside = (case.outside)(failure.device).map(|outside| outside.min(foreign));
        Self { failure, room, cached, foreign, outside, is_capped, shortfall }
    }

    fn others(&self) -> u64 {
        /// About what a CUDA context takes.
        const CONTEXT: u64 = 1 << 30;
        self.foreign.saturating_sub(self.outside.unwrap_or(CONTEXT))
    }

    fn split(&self) -> String {
        let roles = self.failure.roles.iter().map(|(role, bytes)| (role.to_string(), *bytes));
        let tensors = self.failure.roles.is_empty().then(|| ("tensors".to_owned(), self.failure.allocated));
        let foreign = match self.outside {
            Some(outside) => {
                vec![("this process outside PyTorch ≈", outside), ("other processes ≈", self.foreign - outside)]
            }
            None => vec![("CUDA itself and other processes", self.foreign)],
        };
        let rest =
            [("PyTorch's cache", self.cached)].into_iter().chain(foreign).map(|(name, bytes)| (name.to_owned(), bytes));
        let parts = roles.chain(tensors).chain(rest).filter(|(_, bytes)| *bytes > 0);
        listed(
            parts.map(|(name, bytes)| format!("{name}{}{}", if name.ends_with('≈') { "" } else { " " }, size(bytes))),
        )
    }

    fn fragmentation(&self) -> String {
        format!(
            "PyTorch's cache has {} unused, but in {} pieces of at most {}, each wedged beside a live tensor, and a tensor needs one piece.",
            size(self.cached),
            self.room.pieces,
            size(self.room.largest_piece),
        )
    }

    fn cause<'f>(&self, case: &Case, census: &Census, earlier: &'f [Finding]) -> Cause<'f> {
        let (failure, limit) = (self.failure, self.room.limit);
        let plain =
            |rule, sentence: String, remedy: &str| Cause { rule, sentence, fixes: vec![advice(remedy)], finding: None };
        let is_running = |header: Site| {
            let mut running = failure.stack.iter().filter_map(|&site| case.program.statement(site));
            case.program.statement(header).is_some_and(|around| running.any(|statement| around.contains(statement)))
        };
        let is_alive = |allocated_at: Site| {
            let has_it = |holding: &Holding| holding.allocated_at.iter().any(|(site, _)| *site == allocated_at);
            census.holdings.as_ref().is_none_or(|holdings| holdings.iter().any(has_it))
        };
        let suffices = |finding: &&Finding| {
            let is_now = match finding.kind {
                Kind::VariableBatch => finding.related.iter().any(|header| is_running(header.place)),
                Kind::Spike => failure.stack.contains(&finding.place),
                _ => finding.related.is_empty() || finding.related.iter().any(|it| is_alive(it.place)),
            };
            let bytes = finding.bytes.unwrap_or(0);
            is_now && finding.device == Some(failure.device.to_string()) && bytes >= self.shortfall.max(limit / 10)
        };
        let known = earlier.iter().filter(suffices).max_by_key(|finding| finding.bytes);
        let others_suffice = self.others() >= self.shortfall.max(limit / 10);
        let is_fragmented = self.cached >= self.shortfall.max(limit / 10);
        if failure.room.is_none() || failure.request > limit {
            let sentence = "This one tensor is larger than all the memory there is.".to_owned();
            plain("oom-too-big", sentence, "Check the shapes in this operation, and work on a part at a time")
        } else if let Some(finding) = known.filter(|finding| finding.bytes >= Some(self.others().max(self.cached))) {
            caused_by(finding)
        } else if others_suffice && self.others() >= self.cached {
            let sentence = format!("The cause is other processes, which have ≈{} of this device.", size(self.others()));
            plain(
                "oom-other-process",
                sentence,
                "Find them with nvidia-smi, and stop them (an idle notebook kernel, often) or choose another GPU",
            )
        } else if is_fragmented {
            let sentence = format!("The cause is fragmentation. {}", self.fragmentation());
            Cause { rule: "oom-fragmentation", sentence, fixes: fragmentation(), finding: None }
        } else if failure.phase == Phase::Hook {
            let sentence = "The cause is a hook, which needs temporary tensors on top of the ordinary work.".to_owned();
            plain("oom-spike", sentence, "Remove the hook, or have it work on a part of each tensor at a time")
        } else {
            plain(
                "oom-too-big",
                "Nothing was seen to leak: the work needs more than there is.".to_owned(),
                self.remedy(),
            )
        }
    }

    /// For work that is simply too big, by what takes the most.
    fn remedy(&self) -> &'static str {
        let most = self
            .failure
            .roles
            .iter()
            .filter(|(_, bytes)| *bytes >= self.failure.request)
            .max_by_key(|(_, bytes)| *bytes);
        match (most.map(|(role, _)| *role), self.failure.phase) {
            (Some(Role::OptimizerState), _) | (_, Phase::Optimizer) => {
                "Use an optimizer with less state (SGD, Adafactor, an 8-bit one), or train fewer parameters"
            }
            (Some(Role::Parameters | Role::Gradients), _) => {
                "Use a smaller model or a narrower dtype, or freeze some of its layers"
            }
            (Some(Role::Activations), _) | (None, Phase::Forward | Phase::Backward) => {
                "Use a smaller batch, mixed precision or activation checkpointing; or torch.no_grad() if this is not training"
            }
            _ => "Delete the tensors that are no longer needed, or work on a part of the data at a time",
        }
    }
}

fn caused_by(finding: &Finding) -> Cause<'_> {
    let (holder, bytes) =
        (finding.holder.as_ref().map(|name| format!(" in `{name}`")), size(finding.bytes.unwrap_or(0)));
    let holder = holder.unwrap_or_default();
    let (rule, sentence) = match finding.kind {
        Kind::Leak => ("oom-leak", format!("The cause is a leak{holder}, of {bytes}.")),
        Kind::Pinned => ("oom-pinned", format!("The cause is {bytes} that is kept needlessly{holder}.")),
        Kind::Bounded => {
            ("oom-bounded", format!("The cause is growth{holder} whose limit is too high: {bytes} so far."))
        }
        Kind::VariableBatch => {
            ("oom-variable-batch", "The cause is an unusually large batch; nothing leaks.".to_owned())
        }
        Kind::Spike | Kind::Oom => ("oom-spike", format!("The cause is {bytes} of temporary tensors; nothing leaks.")),
    };
    let remedy = finding.fixes.iter().take(1).map(|fix| advice(&fix.title)).collect();
    Cause { rule, sentence, fixes: remedy, finding: Some(finding) }
}

fn finding(case: &Case, account: &Account, census: &Census, site: Site, count: u64, earlier: &[Finding]) -> Finding {
    let (failure, room, cause) = (account.failure, account.room, account.cause(case, census, earlier));
    let asker = failure.maker.as_ref().map_or("This line".to_owned(), |maker| format!("In {maker}, this line"));
    let mut message = format!("Out of memory on {}. {asker} asked for {}", failure.device, size(failure.request));
    message += &match failure.room {
        None => ".".to_owned(),
        Some(_) if account.is_capped => {
            format!(", and the process has used {} of the {} it is allowed.", size(room.reserved), size(room.limit))
        }
        Some(_) => format!(", and {} of {} was free.", size(room.free), size(room.limit)),
    };
    message += &format!(" {}", cause.sentence);
    if cause.rule != "oom-fragmentation" && account.cached >= failure.request {
        message += &format!(" {}", account.fragmentation());
    }
    let holdings = census.holdings.iter().flatten().filter(|holding| holding.device == failure.device);
    let named: Vec<_> =
        holdings.filter_map(|holding| Some((holding.owners.first()?, holding))).take(MOST_HOLDERS).collect();
    let largest = listed(
        named.iter().map(|(owner, holding)| format!("`{owner}` ({} of {})", size(holding.kept.total()), holding.role)),
    );
    let times = if count > 1 { format!("{count} times") } else { String::new() };
    for (label, text) in [("In use", account.split()), ("Largest holders", largest), ("It failed", times)] {
        message.extend((!text.is_empty()).then(|| format!("\n{label}: {text}.")));
    }
    let allocations = named.iter().filter_map(|(owner, holding)| {
        let &(place, bytes) = holding.allocated_at.first()?;
        Some(Related { place, message: format!("{} of what `{owner}` holds was allocated here", size(bytes)) })
    });
    let callers =
        failure.stack.iter().rev().skip(1).map(|&place| Related { place, message: "Called from here".to_owned() });
    let culprit =
        cause.finding.map(|finding| Related { place: finding.place, message: "The cause is here".to_owned() });
    Finding {
        holder: cause
            .finding
            .and_then(|finding| finding.holder.clone())
            .or(named.first().map(|(owner, _)| owner.to_string())),
        bytes: Some(failure.request),
        related: culprit.into_iter().chain(allocations).chain(callers).collect(),
        fixes: cause.fixes,
        ..measured(Kind::Oom, cause.rule, site, failure.device, message)
    }
}
