//! What the probes could not measure.

use vramlens_analysis::diagnosis::Diagnosed;
use vramlens_protocol::probe::MissedGrowth;
use vramlens_protocol::recording::{End, Unmeasured, Use};
use vramlens_protocol::size::size;

use super::kinds::{
    CUT_OFF, GROWTH_MISSED, HOLDERS_UNKNOWN, LIBRARY_ONLY, NO_TRACE, NO_VARIABLES, NOT_MEASURED, SAMPLED,
};
use super::{Coverage, Unseen};
use crate::json::place;
use crate::name::place_label;
use crate::process::Process;
use crate::relevance::ran_only_libraries;

/// `who` names the process, if there are others. One that is not shown has no findings to miss.
pub fn of_process(session: &Diagnosed, who: Option<&str>, is_shown: bool, end: Option<&End>) -> Coverage {
    let own =
        |kind, reason: &str| Unseen::because(kind, who.map_or(reason.into(), |who| format!("in {who}, {reason}")));
    let (mut coverage, status) = (Coverage::default(), &session.status);
    let has_outlived = end.is_some_and(|end| end.unmeasured.iter().any(|it| it.pid == session.hello.pid));
    if let Some(reason) = session.incomplete_because().filter(|_| !has_outlived) {
        coverage.add(own(if status.failure.is_some() { NOT_MEASURED } else { CUT_OFF }, reason));
    }
    if let Some((reason, note)) = session.sampled_because().zip(session.sampled_note()) {
        coverage.add(Unseen::because(SAMPLED, reason).worded(note));
    } else if is_shown && session.lacks_final_holdings {
        coverage.add(own(HOLDERS_UNKNOWN, "the last search for the holders of memory was not finished"));
    }
    if status.is_torch_snapshot {
        coverage.add(own(NO_VARIABLES, "a PyTorch snapshot has no variables, so leaks are not looked for"));
    } else if is_shown && ran_only_libraries(session) {
        let reason = "only library code made tensors, where leaks are not looked for; name its package with --include";
        coverage.add(own(LIBRARY_ONLY, reason));
    }
    if status.predates_trace {
        let reason = "the snapshot has no trace of how some of its memory was taken, so an earlier peak may have been \
            higher; call `_record_memory_history()` before the first GPU tensor, with enough `max_entries`";
        coverage.add(own(NO_TRACE, reason));
    }
    coverage
}

pub fn missed_growth(process: &Process) -> Option<Unseen> {
    let MissedGrowth { site, bytes, because } = process.session.status.missed_growth.as_ref()?;
    let place = place(&|source| process.name(source), *site);
    let at = place.as_ref().map_or(String::new(), |place| format!(" at {}", place_label(place)));
    let reason = format!("memory grew by {}{at}, and its holder was not looked for, as {because}", size(*bytes));
    Some(Unseen::because(GROWTH_MISSED, reason).at(place))
}

/// The processes that have no figures at all.
pub fn of_job(end: &End) -> impl Iterator<Item = Unseen> {
    let lost = |pid| format!("the worker with pid {pid} began to use tensors, and ended before its figures arrived");
    let lost = end.lost.iter().map(move |pid| Unseen::because(CUT_OFF, lost(pid)));
    end.unmeasured.iter().map(|part| Unseen::because(NOT_MEASURED, unmeasured(part))).chain(lost)
}

fn unmeasured(Unmeasured { pid, command, uses }: &Unmeasured) -> String {
    let causes = "a probe needs Python 3.10 or later, started without -I, -E or -S, and with the job's environment";
    match uses {
        Use::Pytorch => format!("`{command}` (pid {pid}) used PyTorch and had no probe; {causes}"),
        Use::Gpu => format!("`{command}` (pid {pid}) used the GPU and was not measured"),
        Use::Earlier => format!("`{command}` (pid {pid}) has PyTorch and ran, but is older than the test"),
        Use::Later => format!("`{command}` (pid {pid}) was still running when the command ended"),
    }
}
