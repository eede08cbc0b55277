//! Words for how a process ended, and what a report begins with.

use signal_hook::consts::SIGTERM;
use signal_hook::low_level::signal_name;
use vramlens_protocol::recording::Exit;
use vramlens_protocol::report::{Ending, Report, Tagged};

use crate::coverage::work::place_of;
use crate::name::place_label;
use crate::process::Process;
use crate::text::capitalised;

pub(crate) struct Failure {
    pub ending: Tagged<Ending>,
    /// It follows "because".
    pub reason: String,
}

/// What a report begins with.
pub fn headlines(report: &Report) -> Vec<&str> {
    let endings = report.endings.iter().map(|ending| ending.message.as_str());
    endings.chain(report.missing.iter().map(String::as_str)).collect()
}

/// The notes that are not among the headlines.
pub fn footnotes(report: &Report) -> impl Iterator<Item = &String> {
    report.notes.iter().filter(|note| !report.missing.contains(note))
}

/// `None` if it ended well.
pub(crate) fn of_process(process: &Process, who: Option<&str>, exit: Option<Exit>, is_main: bool) -> Option<Failure> {
    let (session, who) = (process.session, who.unwrap_or("the program"));
    if let Some(raised) = &session.status.exception {
        let place = place_of(process, raised);
        let at = place.as_ref().map(|place| format!(" at {}", place_label(place))).unwrap_or_default();
        let detail = if raised.message.is_empty() { ".".to_owned() } else { format!(": {}", raised.message) };
        let message = format!("{} raised {}{at}{detail}", capitalised(who), raised.class);
        let ending = process.tag(Ending { message, exception: Some(raised.class.clone()), place, exit });
        return Some(Failure { ending, reason: format!("{who} stopped at {}", raised.class) });
    }
    let exit = session.status.signal.map(Exit::Signal).or(exit).filter(|&exit| exit != Exit::Status(0))?;
    // That is how pools and servers are shut down.
    let is_usual = exit == Exit::Signal(SIGTERM) && !is_main && session.hello.rank.is_none();
    let Failure { ending, reason } = Some(of_exit(who, exit)).filter(|_| !is_usual)?;
    Some(Failure { ending: process.tag(ending.item), reason })
}

pub(crate) fn of_exit(who: &str, exit: Exit) -> Failure {
    let reason = match exit {
        Exit::Status(status) => format!("{who} exited with status {status}"),
        Exit::Signal(number) => match signal_name(number) {
            Some(name) => format!("{who} was killed by {name}"),
            None => format!("{who} was killed by signal {number}"),
        },
    };
    let ending = Ending { message: capitalised(&reason) + ".", exception: None, place: None, exit: Some(exit) };
    Failure { ending: ending.into(), reason }
}
