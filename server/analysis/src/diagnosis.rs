//! The findings of one process, and what must be remembered from one diagnosis to the next.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Deref;
use std::sync::Arc;

use vramlens_protocol::place::{Site, SourceId};
use vramlens_protocol::probe::Origin;
use vramlens_protocol::recording::Entry;
use vramlens_semantic::{Module, Program};
use vramlens_session::Session;
use vramlens_session::past_run::PastRun;

use crate::account::Account;
use crate::detect::{self, oom};
use crate::finding::Finding;
use crate::observations::Observations;

#[derive(Clone, Default)]
pub struct Diagnosis {
    pub findings: Vec<Finding>,
    /// That of the session which it was made from.
    pub revision: u64,
    /// When each finding was first made, and in which cell's run.
    first_seen: BTreeMap<(Site, &'static str), (u64, Option<SourceId>)>,
    oom_causes: oom::Causes,
    /// Each of the session's previous runs, with the findings that it had.
    previous_runs: HashMap<Origin, (Arc<PastRun>, Arc<[Finding]>)>,
}

impl Diagnosis {
    /// The diagnosis of a later state of the same process.
    pub fn next(&self, session: &Session) -> Diagnosis {
        let mut oom_causes = self.oom_causes.clone();
        let findings = with_observations(session, session.program().modules, |observed| {
            oom::update(observed, &mut oom_causes);
            detect::findings(observed, &oom_causes)
        });
        let first_seen = findings.iter().map(|found| (found.place, found.rule)).map(|key| {
            let known = self.first_seen.get(&key).filter(|&&(time, cell)| session.is_of_latest_run(time, cell));
            (key, known.copied().unwrap_or(session.latest_event))
        });
        let previous_runs = session.previous_runs.iter().map(|(origin, run)| {
            let known = self.previous_runs.get(origin).filter(|(known, _)| Arc::ptr_eq(known, run));
            (origin.clone(), known.cloned().unwrap_or_else(|| (run.clone(), self.findings_in(run.module.id))))
        });
        let (first_seen, previous_runs) = (first_seen.collect(), previous_runs.collect());
        Diagnosis { findings, revision: session.revision, first_seen, oom_causes, previous_runs }
    }

    fn findings_in(&self, source: SourceId) -> Arc<[Finding]> {
        self.findings.iter().filter(|found| found.place.source == source).cloned().collect()
    }
}

fn with_observations<T>(
    session: &Session,
    modules: Vec<&Module>,
    work: impl for<'a> FnOnce(&Observations<'a>) -> T,
) -> T {
    work(&Observations {
        program: &Program::new(modules),
        evidence: &session.evidence,
        lines: &session.lines,
        totals: &session.totals,
        executed: session.status.sees_lines.then_some(&session.executed),
        was_cut_short: session.status.exception.is_some()
            || session.status.signal.is_some()
            || session.status.is_stopped,
        is_kernel: session.hello.is_kernel,
        has_ended: session.has_ended,
        capacity: &|device| session.room_for_tensors(device),
    })
}

/// A session at one moment, with its latest diagnosis. It is cheap to copy, and holds no lock.
#[derive(Clone, Default)]
pub struct Diagnosed {
    pub session: Arc<Session>,
    pub diagnosis: Arc<Diagnosis>,
}

impl Deref for Diagnosed {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl From<Session> for Diagnosed {
    fn from(session: Session) -> Self {
        Diagnosed { session: Arc::new(session), diagnosis: Arc::default() }
    }
}

/// One run of a cell or file, with its findings.
pub struct Outcome {
    pub run: Arc<PastRun>,
    pub findings: Arc<[Finding]>,
}

impl Diagnosed {
    pub fn findings(&self) -> &[Finding] {
        &self.diagnosis.findings
    }

    pub fn first_seen(&self, finding: &Finding) -> u64 {
        self.diagnosis.first_seen.get(&(finding.place, finding.rule)).map_or(0, |(time, _)| *time)
    }

    /// Copies the session first if a reader still has it.
    pub fn session_mut(&mut self) -> &mut Session {
        Arc::make_mut(&mut self.session)
    }

    pub fn is_up_to_date(&self) -> bool {
        self.diagnosis.revision == self.session.revision
    }

    pub fn diagnose(&mut self) {
        if !self.is_up_to_date() {
            self.diagnosis = Arc::new(self.diagnosis.next(&self.session));
        }
    }

    /// Takes in a recorded entry. Its updates are judged in turn, so that each finding gets the time of its first sign.
    pub fn restore(&mut self, mut entry: Entry) {
        self.session_mut().begin_entry(&entry);
        for update in std::mem::take(&mut entry.updates) {
            for step in self.steps(update) {
                self.session_mut().absorb(step.into());
                self.diagnose();
            }
        }
        self.session_mut().finish_entry(entry);
    }

    /// What would be found if the text of some sources were not known.
    pub fn findings_without(&self, texts: &[SourceId]) -> Vec<Finding> {
        let blank: BTreeMap<_, _> = texts.iter().map(|id| (*id, self.modules[id].with_text("".into()))).collect();
        let modules = self.program().modules.into_iter().map(|module| blank.get(&module.id).unwrap_or(module));
        with_observations(self, modules.collect(), |observed| detect::findings(observed, &self.diagnosis.oom_causes))
    }

    /// Why each holder that grew got the verdict that it did.
    pub fn accounts(&self) -> Vec<Account> {
        with_observations(self, self.program().modules, detect::accounts)
    }

    /// The statements and holders that only more steps could show to be leaks or not.
    pub fn undecided(&self) -> BTreeSet<(Site, Option<String>)> {
        with_observations(self, self.program().modules, detect::undecided)
    }

    pub fn outcome(&self, source: SourceId) -> Option<Outcome> {
        Some(Outcome { run: Arc::new(self.run_of(source)?), findings: self.diagnosis.findings_in(source) })
    }

    /// The run before the latest of a cell or file: in this process, or else in the latest of `all` that has ended.
    pub fn outcome_before(&self, origin: &Origin, all: &[Diagnosed]) -> Option<Outcome> {
        if let Some((run, findings)) = self.diagnosis.previous_runs.get(origin).cloned() {
            return Some(Outcome { run, findings });
        }
        let is_earlier = |other: &&Diagnosed| {
            other.has_ended
                && !other.process.is_of_another_window
                && other.id < self.id
                && other.hello.rank == self.hello.rank
        };
        all.iter().rev().filter(is_earlier).find_map(|other| other.outcome(other.latest(origin)?.id))
    }
}
