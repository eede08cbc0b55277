//! Words the finding for a failure.

use std::cmp::Reverse;

use vramlens_protocol::heap::{Holding, Role};
use vramlens_protocol::size::size;
use vramlens_protocol::split::Split;

use super::cause::OomCause;
use super::memory::MemoryAtFailure;
use crate::finding::{Explanation, Related};
use crate::peak::modules::Tree;
use crate::thresholds::{MIN_LISTED_SHARE, is_share};
use crate::wording::listed;

const MAX_HOLDERS: usize = 3;

/// With the holder to name, and the related places.
pub fn explain(memory: &MemoryAtFailure, cause: &OomCause, count: u64) -> (Explanation, Option<String>, Vec<Related>) {
    let failure = memory.failure;
    let mut message = format!("{} {}", request(memory), cause.sentence);
    message.extend(cause.remark.iter().map(|remark| format!(" {remark}")));
    if !cause.explains_cache && memory.cached >= failure.request {
        message += &format!(" {}", unusable_cache(memory));
    }
    let holdings = largest_holdings(memory);
    let largest = listed(holdings.iter().map(|(holding, bytes)| {
        let owner = holding.owners.first().map_or("the autograd graph".to_owned(), |owner| format!("`{owner}`"));
        format!("{owner} ({} of {})", size(*bytes), holding.role)
    }));
    let named: Vec<_> = holdings.iter().filter_map(|(holding, _)| Some((holding.owners.first()?, holding))).collect();
    let modules = failure.split.as_deref().map(largest_modules).unwrap_or_default();
    let times = if count > 1 { format!("{count} times") } else { String::new() };
    for (label, text) in
        [("In use", in_use(memory)), ("Largest holders", largest), ("Largest modules", modules), ("It failed", times)]
    {
        message.extend((!text.is_empty()).then(|| format!("\n{label}: {text}.")));
    }
    let allocations = named.iter().filter_map(|(owner, holding)| {
        let &(place, bytes) = holding.allocated_at.first()?;
        Some(Related { place, message: format!("{} of what `{owner}` holds was allocated here", size(bytes)) })
    });
    let callers =
        failure.stack.iter().rev().skip(1).map(|&place| Related { place, message: "Called from here".to_owned() });
    let responsible_statements = cause.place.map(|place| Related { place, message: "The cause is here".to_owned() });
    let holder = cause.holder.clone().or(named.first().map(|(owner, _)| owner.to_string()));
    let related = responsible_statements.into_iter().chain(allocations).chain(callers).collect();
    (Explanation { message, fixes: cause.fixes.clone() }, holder, related)
}

/// A holder's blocks are in several holdings if it shares some of them. The largest stands for all, with their bytes.
fn largest_holdings<'a>(memory: &MemoryAtFailure<'a>) -> Vec<(&'a Holding, u64)> {
    let name = |holding: &Holding| (holding.owners.first().map(ToString::to_string), holding.role);
    let mut all = Vec::<(&Holding, u64)>::new();
    for holding in memory.holdings().filter(|it| !it.owners.is_empty() || it.role == Role::Activations) {
        match all.iter_mut().find(|(known, _)| name(known) == name(holding)) {
            Some((_, bytes)) => *bytes = bytes.saturating_add(holding.kept.total()),
            None => all.push((holding, holding.kept.total())),
        }
    }
    all.retain(|(_, bytes)| is_share(*bytes, MIN_LISTED_SHARE, memory.failure.allocated));
    all.sort_by_key(|(_, bytes)| Reverse(*bytes));
    all.truncate(MAX_HOLDERS);
    all
}

fn request(memory: &MemoryAtFailure) -> String {
    let (failure, room) = (memory.failure, &memory.room);
    let asker = failure
        .library_frame
        .as_ref()
        .map_or("This line".to_owned(), |library_frame| format!("In {library_frame}, this line"));
    let (free, total) = (size(room.free), size(room.total.unwrap_or(room.limit)));
    let form = failure.split.as_ref().and_then(|split| split.request.as_ref()?.form.label());
    let tensor = form.map(|form| format!(" for a tensor of {form}")).unwrap_or_default();
    let left = match failure.room {
        None => String::new(),
        Some(_) if memory.is_capped => {
            format!(", and the process has used {} of the {} it is allowed", size(room.reserved), size(room.limit))
        }
        Some(_) if room.free >= failure.request => format!(", which the driver refused with {free} of {total} left"),
        Some(_) => format!(", and {free} of {total} was free"),
    };
    format!("Out of memory on {}. {asker} asked for {}{tensor}{left}.", failure.device, size(failure.request))
}

fn largest_modules(split: &Split) -> String {
    let tree = Tree::of(split);
    let mut nodes: Vec<_> =
        tree.nodes().filter(|node| is_share(node.own.total(), MIN_LISTED_SHARE, split.bytes)).collect();
    nodes.sort_by_key(|node| Reverse(node.own.total()));
    listed(nodes.iter().take(MAX_HOLDERS).map(|it| format!("`{}` ({}, {})", it.path, it.class, size(it.own.total()))))
}

fn in_use(memory: &MemoryAtFailure) -> String {
    let failure = memory.failure;
    let roles = failure.roles.iter().map(|(role, bytes)| (format!("{role} "), *bytes));
    let unlisted = if memory.outside.is_some() { "what the driver does not list ≈" } else { "outside PyTorch ≈" };
    let rest = [
        ("tensors ", if failure.roles.is_empty() { failure.allocated } else { 0 }),
        ("PyTorch's cache ", memory.cached),
        ("unused in private pools ", memory.room.private),
        ("this process outside PyTorch ≈", memory.outside.unwrap_or(0)),
        ("other processes ≈", memory.others),
        (unlisted, memory.unlisted()),
    ];
    let parts = roles.chain(rest.map(|(name, bytes)| (name.to_owned(), bytes))).filter(|(_, bytes)| *bytes > 0);
    listed(parts.map(|(name, bytes)| name + &size(bytes)))
}

/// Why the cache did not serve the request.
pub fn unusable_cache(memory: &MemoryAtFailure) -> String {
    let (room, cached) = (&memory.room, size(memory.cached));
    let why = match room.pieces {
        _ if room.largest_piece >= memory.failure.request => {
            "not for this allocation, which is for another stream or for a private pool".to_owned()
        }
        1 => "in a piece that is too small, and wedged beside a live tensor".to_owned(),
        pieces => format!(
            "in {pieces} pieces of at most {}, each wedged beside a live tensor, and a tensor needs one piece",
            size(room.largest_piece)
        ),
    };
    format!("PyTorch's cache has {cached} unused, but {why}.")
}
