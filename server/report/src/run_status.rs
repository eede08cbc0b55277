//! How a run ended and what was seen of it, gathered from all its processes.

use vramlens_analysis::diagnosis::Diagnosed;
use vramlens_analysis::replay::Recording;
use vramlens_protocol::probe::ProcessRole;
use vramlens_protocol::recording::{End, Exit, Launch};
use vramlens_protocol::report::{Ending, Report, Tagged};

use crate::coverage::kinds::{CUT_OFF, PROCESS_FAILED, Told};
use crate::coverage::{Coverage, Unseen, probes, simulated, values, work};
use crate::ending::{self, Failure};
use crate::process::Process;
use crate::simulation;

/// Of the processes without tensors that failed. A test suite may have hundreds.
const MAX_OTHERS: usize = 4;

#[derive(Default)]
pub struct RunStatus {
    /// Empty if all ended well.
    pub endings: Vec<Tagged<Ending>>,
    pub coverage: Coverage,
    /// The command's own.
    pub notes: Vec<String>,
    is_simulated: bool,
}

impl RunStatus {
    /// `processes` are those of `sessions` that the report shows. There is no `end` while the program runs.
    pub fn of(sessions: &[Diagnosed], processes: &[Process], launch: &Launch, end: Option<&End>) -> RunStatus {
        let shown = |session| processes.iter().find(|process| std::ptr::eq(process.session, session));
        let hidden: Vec<_> = sessions.iter().map(|session| Process::new(session, launch)).collect();
        let all: Vec<_> = hidden.iter().map(|it| shown(it.session).unwrap_or(it)).collect();
        let has_failed = end.is_some_and(|end| failed_exit(end, end.pid).is_some());
        let (mut seen, mut failures, mut of_others) = (Coverage::default(), Vec::new(), Vec::new());
        for &process in &all {
            let (session, is_shown) = (process.session, shown(process.session).is_some());
            let is_main = end.is_none_or(|end| end.pid == session.hello.pid);
            let is_alone = is_shown && processes.len() == 1 && session.status.role == ProcessRole::Program;
            let who = process.label().or_else(|| (!is_main && !is_alone).then(|| describe(session)));
            let matters = is_shown || is_main || session.status.torch.is_some();
            if matters {
                seen.extend(probes::of_process(session, who.as_deref(), is_shown, end));
                seen.extend(probes::missed_growth(process));
                seen.extend(work::dead_thread(process, who.as_deref()));
                seen.extend(simulated::undecided_growth(process));
            }
            // After `exec`, one process has several sessions.
            let is_last = sessions.iter().all(|other| other.hello.pid != session.hello.pid || other.id <= session.id);
            let exit = end.and_then(|end| end.exit_of(session.hello.pid)).filter(|_| is_last);
            match ending::of_process(process, who.as_deref(), exit, is_main) {
                Some(failure) if is_shown => failures.push(failure),
                failure => of_others.extend(failure.filter(|_| has_failed || matters)),
            }
        }
        let is_unknown = |pid: u32| sessions.iter().all(|session| session.hello.pid != pid);
        for &(pid, status) in end.iter().flat_map(|end| end.failures.iter().filter(|it| it.0 != end.pid)) {
            let who = || format!("the process with pid {pid}");
            of_others.extend(is_unknown(pid).then(|| ending::of_exit(&who(), Exit::Status(status))));
        }
        let mut run_status = RunStatus::default();
        run_status.add_failures(failures, of_others, end);
        run_status.coverage.extend(seen);
        run_status.coverage.extend(end.into_iter().flat_map(probes::of_job));
        // Where something has failed, that is why the work is not done.
        let is_whole = !run_status.coverage.hides_peak();
        run_status.coverage.extend(end.filter(|_| is_whole).and_then(|end| work::undone(&all, end)));
        if let Some(bytes) = launch.simulated_bytes {
            run_status.add_simulation(bytes, end.unwrap_or(&End::default()));
        }
        run_status
    }

    /// `of_others` are those of processes that the report does not show.
    fn add_failures(&mut self, mut failures: Vec<Failure>, mut of_others: Vec<Failure>, end: Option<&End>) {
        // A launcher only repeats what its workers have said.
        if failures.is_empty() {
            let is_first_hand = |it: &Failure| it.ending.place.is_some() || it.ending.rank.is_some();
            if of_others.iter().any(is_first_hand) {
                of_others.retain(is_first_hand);
            }
            failures = of_others.split_off(of_others.len().saturating_sub(MAX_OTHERS));
        }
        let is_told = |exit| failures.iter().any(|it| it.ending.exception.is_some() || it.ending.exit == Some(exit));
        let exit = end.and_then(|end| failed_exit(end, end.pid)).filter(|&exit| !is_told(exit));
        for Failure { ending, reason } in failures.into_iter().chain(exit.map(|it| ending::of_exit("the program", it)))
        {
            let unseen = Unseen::because(PROCESS_FAILED, reason).worded(&ending.message);
            self.coverage.add(unseen.at(ending.place.clone()));
            self.endings.push(ending);
        }
    }

    fn add_simulation(&mut self, bytes: u64, End { simulated: facts, contrasts, .. }: &End) {
        self.is_simulated = true;
        self.coverage.extend(simulated::of_run(facts));
        match contrasts {
            Some(contrasts) => self.coverage.extend(contrasts.iter().filter_map(|it| values::of_contrast(facts, it))),
            None => self.coverage.extend(values::untried(facts)),
        }
        self.notes.extend(self.endings.iter().find_map(|ending| simulation::unwritable(&ending.message)));
        self.notes.push(simulation::card(bytes));
    }

    pub fn of_recording(recording: &Recording, processes: &[Process]) -> RunStatus {
        let Recording { name, launch, sessions, end, shortfall } = recording;
        let mut run_status = RunStatus::of(sessions, processes, launch, end.as_ref());
        if let Some(shortfall) = shortfall {
            let message = format!("{name} {shortfall}; these are its figures up to there.");
            run_status.coverage.add(Unseen::because(CUT_OFF, format!("{name} {shortfall}")).worded(message));
        }
        run_status
    }

    pub fn extend(&mut self, other: RunStatus) {
        self.endings.extend(other.endings);
        self.is_simulated |= other.is_simulated;
        self.notes.extend(Vec::from_iter(other.notes.into_iter().filter(|it| !self.notes.contains(it))));
        self.coverage.extend(other.coverage);
    }

    /// All but the endings, and what a report begins with.
    pub fn footnotes(&self) -> impl Iterator<Item = String> {
        self.notes.iter().cloned().chain(self.coverage.messages(Told::InNotes))
    }

    pub fn add_to(&self, report: &mut Report) {
        (report.endings, report.missing) = (self.endings.clone(), self.coverage.messages(Told::First).collect());
        (report.simulated, report.gaps) = (self.is_simulated, self.coverage.to_json());
        let new = report.missing.iter().cloned().chain(self.footnotes()).filter(|note| !report.notes.contains(note));
        report.notes.extend(new.collect::<Vec<_>>());
    }
}

fn failed_exit(end: &End, pid: u32) -> Option<Exit> {
    end.exit_of(pid).filter(|&exit| exit != Exit::Status(0))
}

fn describe(session: &Diagnosed) -> String {
    match session.status.role {
        ProcessRole::Program => format!("`{}`", session.process.command),
        ProcessRole::Worker | ProcessRole::Loader => format!("the worker with pid {}", session.hello.pid),
    }
}
