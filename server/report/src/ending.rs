//! How a run ended, and what is missing from its report.

use signal_hook::consts::SIGTERM;
use signal_hook::low_level::signal_name;
use vramlens_analysis::diagnosis::Diagnosed;
use vramlens_analysis::replay::Recording;
use vramlens_analysis::thresholds::MIN_ITERATIONS;
use vramlens_protocol::probe::ProcessRole;
use vramlens_protocol::recording::{End, Exit, Launch, Unmeasured, Use};
use vramlens_protocol::report::{Ending, Report, Tagged};
use vramlens_protocol::simulation::{Facts, Stop};

use crate::json::place;
use crate::name::place_label;
use crate::process::{Process, label};
use crate::relevance::ran_only_libraries;
use crate::simulation;

/// Why a gate cannot vouch for the run.
#[derive(Clone, PartialEq)]
pub struct Unchecked {
    /// It follows "because".
    pub reason: String,
    pub hides: Hidden,
}

/// What may be missing. Each takes in those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Hidden {
    /// Findings that take several steps to show.
    Trends,
    Findings,
    Peak,
}

#[derive(Default)]
pub struct RunStatus {
    /// Empty if all ended well.
    pub endings: Vec<Tagged<Ending>>,
    /// Sentences.
    pub missing: Vec<String>,
    pub unchecked: Vec<Unchecked>,
    /// The command's own.
    pub notes: Vec<String>,
    /// Such as "exited with status 3", if the command failed.
    failure: Option<String>,
    is_simulated: bool,
}

impl RunStatus {
    /// `processes` are those of `sessions` that the report shows.
    pub fn of(sessions: &[Diagnosed], processes: &[Process], launch: &Launch, end: Option<&End>) -> RunStatus {
        let mut run_status = RunStatus::default();
        let exit = end.and_then(|end| end.exit_of(end.pid)).filter(|&exit| exit != Exit::Status(0));
        run_status.failure = exit.map(phrase);
        let mut of_others = Vec::new();
        for session in sessions {
            let shown = processes.iter().find(|process| std::ptr::eq(process.session, session));
            let is_main = end.is_none_or(|end| end.pid == session.hello.pid);
            let hidden = Process::new(session, launch);
            let process = shown.unwrap_or(&hidden);
            let is_alone = shown.is_some() && (processes.len() == 1 && session.status.role == ProcessRole::Program);
            let who = process.label().or_else(|| (!is_main && !is_alone).then(|| describe(session)));
            let has_outlived = end.is_some_and(|end| end.unmeasured.iter().any(|it| it.pid == session.hello.pid));
            if shown.is_some() || is_main || session.status.torch.is_some() {
                run_status.add_gaps(session, who.as_deref(), has_outlived, shown.is_some());
            }
            // After `exec`, one process has several sessions.
            let is_last = sessions.iter().all(|other| other.hello.pid != session.hello.pid || other.id <= session.id);
            let exit = end.and_then(|end| end.exit_of(session.hello.pid)).filter(|_| is_last);
            match ending(process, who.as_deref(), exit, is_main) {
                Some(ending) if shown.is_some() => run_status.add_ending(ending),
                ending => of_others.extend(ending.filter(|_| run_status.failure.is_some())),
            }
        }
        // A launcher only repeats what its workers have said.
        if run_status.endings.is_empty() {
            let is_first_hand = |ending: &Tagged<Ending>| ending.place.is_some() || ending.rank.is_some();
            if of_others.iter().any(is_first_hand) {
                of_others.retain(is_first_hand);
            }
            run_status.endings = of_others.split_off(of_others.len().saturating_sub(MAX_OTHERS));
        }
        if let Some(exit) =
            exit.filter(|_| !run_status.endings.iter().any(|it| it.exception.is_some() || it.exit == exit))
        {
            run_status.endings.push(of_exit("The program", exit).into());
        }
        end.into_iter()
            .flat_map(|end| &end.unmeasured)
            .for_each(|part| run_status.add_gap(unmeasured(part), Hidden::Peak));
        if let Some(bytes) = launch.simulated_bytes {
            run_status.add_simulation(bytes, end.map_or(&[], |end| &end.simulated));
        }
        run_status
    }

    fn add_simulation(&mut self, bytes: u64, facts: &[Facts]) {
        self.is_simulated = true;
        self.missing.extend(facts.iter().any(|it| it.lacks_download).then(|| simulation::LACKS_DOWNLOAD.to_owned()));
        simulation::empty_selections(facts).into_iter().for_each(|reason| self.add_gap(reason, Hidden::Peak));
        for facts in facts {
            match facts.stopped {
                Some(Stop::Endless) => self.add_unchecked("the run was stopped in a loop".to_owned(), Hidden::Peak),
                Some(Stop::Steps) if facts.steps < 2 => {
                    let reason = "an optimizer's state adds to the peak only from its second step";
                    self.add_unchecked(reason.to_owned(), Hidden::Peak)
                }
                Some(_) if facts.steps.max(facts.calls) < MIN_ITERATIONS => {
                    self.add_unchecked(format!("a leak needs {MIN_ITERATIONS} steps to show"), Hidden::Trends)
                }
                _ => {}
            }
        }
        self.notes.extend(self.endings.iter().find_map(|ending| simulation::unwritable(&ending.message)));
        let sentences = [Some(simulation::card(bytes)), simulation::stop(facts), simulation::reads(facts)];
        self.notes.extend(sentences.into_iter().flatten().chain(simulation::gaps(facts)));
    }

    fn add_gaps(&mut self, session: &Diagnosed, who: Option<&str>, has_outlived: bool, is_shown: bool) {
        let own = |reason: &str| who.map_or(reason.to_owned(), |who| format!("in {who}, {reason}"));
        if let Some(reason) = session.incomplete_because().filter(|_| !has_outlived) {
            self.add_gap(own(reason), Hidden::Peak);
        }
        if let Some(reason) = session.sampled_because() {
            let sentence = session.sampled_note().filter(|note| !self.missing.contains(note));
            self.missing.extend(sentence);
            self.add_unchecked(reason.to_owned(), Hidden::Findings);
        }
        if session.status.is_torch_snapshot {
            self.add_unchecked(
                "a PyTorch snapshot has no variables, so leaks are not looked for".to_owned(),
                Hidden::Findings,
            );
        } else if is_shown && ran_only_libraries(session) {
            let reason =
                "only library code made tensors, where leaks are not looked for; name its package with --include";
            self.add_gap(own(reason), Hidden::Findings);
        }
    }

    fn add_gap(&mut self, reason: String, hides: Hidden) {
        let sentence = format!("Figures are incomplete: {reason}.");
        self.missing.extend(Some(sentence).filter(|sentence| !self.missing.contains(sentence)));
        self.add_unchecked(reason, hides);
    }

    fn add_unchecked(&mut self, reason: String, hides: Hidden) {
        self.unchecked.extend(Some(Unchecked { reason, hides }).filter(|part| !self.unchecked.contains(part)));
    }

    /// What a program never got to was not measured.
    fn add_ending(&mut self, ending: Tagged<Ending>) {
        if let Some(exception) = &ending.exception {
            let who = label(&ending).unwrap_or_else(|| "the program".to_owned());
            self.add_unchecked(format!("{who} stopped at {exception}"), Hidden::Peak);
        }
        self.endings.push(ending);
    }

    /// For a recording. `run` passes a failed command's status on, but `report` has only its gates.
    pub fn of_recording(mut self, name: &str, shortfall: Option<&str>) -> RunStatus {
        if let Some(failure) =
            self.failure.take().filter(|_| self.unchecked.iter().all(|part| part.hides < Hidden::Peak))
        {
            self.add_unchecked(format!("the program {failure}"), Hidden::Peak);
        }
        if let Some(shortfall) = shortfall {
            self.missing.push(format!("{name} {shortfall}; these are its figures up to there."));
            self.add_unchecked(format!("{name} {shortfall}"), Hidden::Peak);
        }
        self
    }

    pub fn extend(&mut self, other: RunStatus) {
        self.endings.extend(other.endings);
        self.is_simulated |= other.is_simulated;
        self.notes.extend(Vec::from_iter(other.notes.into_iter().filter(|it| !self.notes.contains(it))));
        self.missing.extend(Vec::from_iter(other.missing.into_iter().filter(|it| !self.missing.contains(it))));
        other.unchecked.into_iter().for_each(|part| self.add_unchecked(part.reason, part.hides));
    }

    pub fn add_to(&self, report: &mut Report) {
        (report.endings, report.missing) = (self.endings.clone(), self.missing.clone());
        report.simulated = self.is_simulated;
        let new = self.missing.iter().chain(&self.notes).filter(|note| !report.notes.contains(note));
        report.notes.extend(new.cloned().collect::<Vec<_>>());
    }
}

/// Of the processes without tensors that failed. A test suite may have hundreds.
const MAX_OTHERS: usize = 4;

/// What a report begins with.
pub fn headlines(report: &Report) -> Vec<&str> {
    let endings = report.endings.iter().map(|ending| ending.message.as_str());
    endings.chain(report.missing.iter().map(String::as_str)).collect()
}

/// The notes that are not among the headlines.
pub fn footnotes(report: &Report) -> impl Iterator<Item = &String> {
    report.notes.iter().filter(|note| !report.missing.contains(note))
}

fn describe(session: &Diagnosed) -> String {
    match session.status.role {
        ProcessRole::Program => format!("`{}`", session.process.command),
        ProcessRole::Worker | ProcessRole::Loader => format!("the worker with pid {}", session.hello.pid),
    }
}

fn ending(process: &Process, who: Option<&str>, exit: Option<Exit>, is_main: bool) -> Option<Tagged<Ending>> {
    let (session, who) = (process.session, who.map_or("The program".to_owned(), capitalised));
    if let Some(raised) = &session.status.exception {
        let place = raised.site.and_then(|site| place(&|source| process.name(source), site));
        let at = place.as_ref().map(|place| format!(" at {}", place_label(place))).unwrap_or_default();
        let detail = if raised.message.is_empty() { ".".to_owned() } else { format!(": {}", raised.message) };
        let message = format!("{who} raised {}{at}{detail}", raised.class);
        return Some(process.tag(Ending { message, exception: Some(raised.class.clone()), place, exit }));
    }
    let exit = session.status.signal.map(Exit::Signal).or(exit).filter(|&exit| exit != Exit::Status(0))?;
    // That is how pools and servers are shut down.
    let is_usual = exit == Exit::Signal(SIGTERM) && !is_main && session.hello.rank.is_none();
    (!is_usual).then(|| process.tag(of_exit(&who, exit)))
}

fn of_exit(who: &str, exit: Exit) -> Ending {
    Ending { message: format!("{who} {}.", phrase(exit)), exception: None, place: None, exit: Some(exit) }
}

fn phrase(exit: Exit) -> String {
    match exit {
        Exit::Status(status) => format!("exited with status {status}"),
        Exit::Signal(number) => {
            signal_name(number).map_or(format!("was killed by signal {number}"), |name| format!("was killed by {name}"))
        }
    }
}

fn unmeasured(Unmeasured { pid, command, uses }: &Unmeasured) -> String {
    let causes = "a probe needs Python 3.10 or later, started without -I, -E or -S, and with the job's environment";
    match uses {
        Use::Pytorch => format!("`{command}` (pid {pid}) used PyTorch and had no probe; {causes}"),
        Use::Gpu => format!("`{command}` (pid {pid}) used the GPU and was not measured"),
        Use::Later => format!("`{command}` (pid {pid}) was still running when the command ended"),
    }
}

fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

pub fn status_of(recording: &Recording, processes: &[Process]) -> RunStatus {
    let Recording { name, launch, sessions, end, shortfall } = recording;
    RunStatus::of(sessions, processes, launch, end.as_ref()).of_recording(name, shortfall.as_deref())
}
