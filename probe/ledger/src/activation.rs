//! One call of a function, or one run of a module or cell: its current execution, and the iteration that it is in.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use vramlens_protocol::heap::LoopKind;
use vramlens_protocol::peaks::Temporaries;

use crate::frame::Frame;
use crate::ids::{EMPTY, StackId, StatementId};
use crate::iterations::{Iteration, LoopRun, Work};
use crate::lines::{ExecutionTotals, PerDevice};
use crate::scan::StatementKind;
use crate::tables::Tables;

#[derive(Default)]
pub struct Execution {
    pub serial: u64,
    /// Blocks numbered from here on are its own.
    pub first_event: u64,
    /// The revision in which it began.
    pub began: u64,
    pub device_totals: PerDevice<ExecutionTotals>,
    /// The offset of the line event that began it.
    pub entry: Option<i32>,
    /// The allocation that made a peak, and the temporaries known to have been alive then.
    pub temporaries: (u64, Vec<Temporaries>),
    /// The iteration of a comprehension in the statement, or of a loop in the library that it has called.
    round: Option<Arc<Iteration>>,
    /// The latest call of each function that a library has called under it.
    callbacks: Vec<Arc<Iteration>>,
    /// What its own thread has done under it, and how much of that has been counted in rounds.
    pub work: Work,
    noted_work: Work,
}

pub struct Activation {
    pub frame: Frame,
    pub execution: Execution,
    pub stack: StackId,
    pub callers: StackId,
    /// The index of the nearest caller whose statement is not in a still earlier one too, as it is in a recursion.
    pub counting_caller: Option<usize>,
    /// The innermost iteration that the statement is in.
    iteration: Option<Arc<Iteration>>,
    /// How many of the loops around `iteration` are this frame's own.
    own_loops: usize,
}

impl Activation {
    /// `cell_iteration` is the run of the cell that its thread is running.
    pub fn begin(
        tables: &mut Tables,
        caller: Option<&mut Activation>,
        frame: Frame,
        cell_iteration: Option<&Arc<Iteration>>,
    ) -> Self {
        let (callers, iteration) = match (caller, frame.definition) {
            (Some(caller), _) => (caller.stack, caller.iteration_of_call(tables, &frame)),
            (None, Some(header)) => (EMPTY, Some(tables.begin_call(header, frame.in_thread || frame.is_coroutine))),
            (None, None) => (EMPTY, cell_iteration.or(tables.cell_iteration.as_ref()).cloned()),
        };
        let execution = Execution::default();
        let mut activation =
            Activation { frame, execution, stack: callers, iteration, callers, counting_caller: None, own_loops: 0 };
        activation.move_to(tables, frame, false);
        activation
    }

    /// False where an outer frame is in the same statement and counts for it.
    #[inline]
    pub fn counts(&self) -> bool {
        self.stack != self.callers
    }

    /// The innermost iteration now running.
    #[inline]
    pub fn iteration(&self) -> Option<&Arc<Iteration>> {
        self.execution.round.as_ref().or(self.iteration.as_ref())
    }

    /// Goes on counting for a coroutine, whose execution was finished when it was suspended.
    pub fn resume(&mut self, tables: &Tables) {
        (self.execution.first_event, self.execution.began) = (tables.events, tables.revision);
    }

    /// Its execution must have been finished.
    pub fn move_to(&mut self, tables: &mut Tables, frame: Frame, looped: bool) {
        let statement = tables.sources.statement(frame.statement);
        // Python returns to a `with` header to leave the block, which is no new execution.
        let leaves_with = !looped && frame.statement < self.frame.statement && statement.kind == StatementKind::With;
        let has_rounds = statement.has_comprehension && !frame.is_expression();
        let left = std::mem::replace(&mut self.frame, frame).statement;
        self.stack = tables.stacks.push(self.callers, frame.statement);
        self.follow_loops(tables, left, looped);
        if self.counts() && !leaves_with {
            tables.begin(frame.statement);
        }
        self.execution = Execution {
            serial: tables.serial(),
            first_event: tables.events,
            began: tables.revision,
            device_totals: std::mem::take(&mut self.execution.device_totals),
            ..Execution::default()
        };
        if has_rounds {
            self.repeat(tables, LoopKind::Expression);
        }
    }

    /// Begins a round within the execution.
    pub fn repeat(&mut self, tables: &mut Tables, loop_kind: LoopKind) {
        self.execution.round = Some(match &self.execution.round {
            Some(round) => round.next(tables.work),
            None => Iteration::first(self.loop_run(tables, self.frame.statement, loop_kind), tables.work),
        });
    }

    /// A library's loop cannot be seen, but each further call of a model, or else backward pass, is an iteration.
    #[inline]
    pub fn note_work(&mut self, tables: &mut Tables) {
        let Execution { work, noted_work: noted, .. } = self.execution;
        let count = |of: Work| if work.model_calls > 0 { of.model_calls } else { of.backwards };
        if count(work) == count(noted) || self.is_in_expression() || self.frame.is_expression() {
            return;
        }
        self.execution.noted_work = work;
        if count(noted) > 0 {
            self.repeat(tables, LoopKind::Library);
        }
    }

    /// Of the loops that have made steps: the headers of those that an error leaves on its way to `handler` or out of
    /// the frame, and whether any is still around that handler.
    pub fn stepping_loops_left(&self, tables: &Tables, handler: Option<StatementId>) -> (Vec<StatementId>, bool) {
        let has_stepped = |it: &&Iteration| it.loop_run.steps_before < tables.work.steps();
        let is_around = |header| handler.is_some_and(|it| tables.sources.loops_around(it).any(|own| own == header));
        let (mut left, mut goes_on) = (Vec::new(), false);
        let loops = self.iteration.iter().flat_map(|iteration| iteration.outwards()).enumerate();
        for (depth, iteration) in loops.filter(|(_, it)| has_stepped(it) && it.loop_run.loop_kind != LoopKind::Cell) {
            match depth < self.own_loops {
                true if is_around(iteration.loop_run.header) => goes_on = true,
                true => left.push(iteration.loop_run.header),
                false => goes_on |= handler.is_some() && iteration.loop_run.loop_kind == LoopKind::Body,
            }
        }
        // A library's loop, a comprehension or a library's calls back end with their statement.
        let Execution { round, callbacks, .. } = &self.execution;
        let repeats = round.iter().chain(callbacks).any(|it| it.index > 0 && has_stepped(&&**it));
        left.extend(repeats.then_some(self.frame.statement));
        (left, goes_on)
    }

    fn is_in_expression(&self) -> bool {
        self.execution.round.as_ref().is_some_and(|round| round.loop_run.loop_kind == LoopKind::Expression)
    }

    fn loop_run(&self, tables: &mut Tables, header: StatementId, loop_kind: LoopKind) -> LoopRun {
        let (site, inside_model) = (tables.sources.statement(header).site, self.frame.inside_model);
        let alone = LoopRun::new(tables.serial(), header, site, loop_kind);
        LoopRun {
            inside_model,
            callers: self.callers,
            outer: self.iteration.clone(),
            steps_before: tables.work.steps(),
            ..alone
        }
    }

    fn follow_loops(&mut self, tables: &mut Tables, left: StatementId, looped: bool) {
        while self.own_loops > 0
            && let Some(iteration) = &self.iteration
            && !self.frame.loops(&tables.sources).any(|header| header == iteration.loop_run.header)
        {
            // A loop comes back to its header once more, only to find that it is over.
            if left == iteration.loop_run.header {
                iteration.loop_run.latest.store(iteration.index.saturating_sub(1), Ordering::Relaxed);
                iteration.loop_run.is_at_header.store(false, Ordering::Relaxed);
            }
            tables.has_watched_loop_ended |= iteration.loop_run.is_watched.load(Ordering::Relaxed);
            self.iteration = iteration.loop_run.outer.clone();
            self.own_loops -= 1;
        }
        if looped && self.own_loops > 0 {
            self.iteration = self.iteration.as_ref().map(|iteration| iteration.next(tables.work));
        }
        if let Some(iteration) = self.iteration.as_ref().filter(|_| self.own_loops > 0) {
            let is_at_header = iteration.index > 0 && self.frame.statement == iteration.loop_run.header;
            iteration.loop_run.is_at_header.store(is_at_header, Ordering::Relaxed);
        }
        let entered = self.frame.loops(&tables.sources).count() - self.own_loops;
        if entered == 0 {
            return;
        }
        let headers: Vec<_> = self.frame.loops(&tables.sources).take(entered).collect();
        for header in headers.into_iter().rev() {
            self.iteration = Some(Iteration::first(self.loop_run(tables, header, LoopKind::Body), tables.work));
            self.own_loops += 1;
        }
    }

    /// Each call that a library makes to the user's function is an iteration.
    fn iteration_of_call(&mut self, tables: &mut Tables, callee: &Frame) -> Option<Arc<Iteration>> {
        if callee.definition == Some(self.frame.statement) && !self.frame.is_expression() {
            self.repeat(tables, LoopKind::Expression);
        }
        let is_callback = callee.called_by_library && !callee.inside_model && !callee.in_hook;
        let Some(header) = callee.definition.filter(|_| is_callback && !self.is_in_expression()) else {
            return self.iteration().cloned();
        };
        if let Some(iteration) =
            self.execution.callbacks.iter_mut().find(|iteration| iteration.loop_run.header == header)
        {
            *iteration = iteration.next(tables.work);
            return Some(iteration.clone());
        }
        let (callers, is_concurrent) = (self.stack, callee.is_coroutine);
        let iteration = Iteration::first(
            LoopRun { callers, is_concurrent, ..self.loop_run(tables, header, LoopKind::Callback) },
            tables.work,
        );
        self.execution.callbacks.push(iteration.clone());
        Some(iteration)
    }
}
