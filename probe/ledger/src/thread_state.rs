//! Follows one thread through the user's code, and tells one execution of a statement from the next.
//!
//! It sees the thread only now and then: at allocator events, and at line events where Python has them.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use vramlens_protocol::heap::LoopKind;
use vramlens_protocol::place::Device;

use crate::activation::Activation;
use crate::frame::Frame;
use crate::ids::{EMPTY, StatementId};
use crate::iterations::Iteration;
use crate::lines::{ExecutionTotals, PerDevice};
use crate::scan::StatementKind;
use crate::tables::Tables;

/// Nothing tells a coroutine that has ended from one that waits, so all are forgotten at this number.
const MAX_SUSPENDED: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Transition {
    Stayed,
    Moved,
    Looped,
    /// A comprehension within the statement has gone round.
    Repeated,
    /// Another call has taken this one's place.
    Replaced,
}

#[derive(Default)]
pub struct ThreadState {
    pub activations: Vec<Activation>,
    /// Counts its model calls and outermost backward passes.
    pub pass: u32,
    /// The frame that has called a model, as it was then, while that call lasts.
    model_caller: Option<(usize, i32, u64)>,
    /// With no user code running: where the call of a model first allocated, and its iteration.
    pub model_call: Option<((usize, i32), Arc<Iteration>)>,
    /// The run of the cell that the thread is running.
    pub cell_iteration: Option<Arc<Iteration>>,
    /// See `Ledger::flip_share`.
    pub still_share: PerDevice<i64>,
    /// Each task's coroutines as last seen, by the address of the outermost one's frame.
    suspended: FxHashMap<usize, Vec<Activation>>,
}

impl ThreadState {
    /// Catches up with `frames`, outermost first, which stand on top of the first `base` activations.
    pub fn advance(&mut self, tables: &mut Tables, base: usize, frames: &[Frame], at_line_event: bool) {
        let base = base.min(self.activations.len());
        let known = &self.activations[base..];
        let is_same = |&index: &usize| frames[index].serial != 0 && frames[index].serial == known[index].frame.serial;
        // A line event is news of the innermost frame, even if that looks the same.
        let comparable = known.len().min(frames.len().saturating_sub(usize::from(at_line_event)));
        let unchanged = (0..comparable).rfind(is_same).map_or(0, |index| index + 1);
        for (index, frame) in frames.iter().enumerate().skip(unchanged) {
            let (depth, line_event) = (base + index, at_line_event && index + 1 == frames.len());
            let mut moved = transition(tables, &self.activations[depth..], &frames[index..], line_event);
            if moved == Transition::Replaced && frame.is_coroutine {
                self.resume(tables, depth, frame);
                moved = transition(tables, &self.activations[depth..], &frames[index..], line_event);
            }
            if moved == Transition::Replaced {
                self.truncate(tables, depth);
                let activation =
                    Activation::begin(tables, self.activations.last_mut(), *frame, self.cell_iteration.as_ref());
                self.push(activation);
            } else {
                self.take(tables, depth, *frame, moved);
            }
        }
        self.truncate(tables, base + frames.len());
        if at_line_event && let Some(top) = self.activations.last_mut() {
            top.execution.entry.get_or_insert(top.frame.offset);
        }
    }

    /// Some may have ended.
    pub fn waiting_tasks(&self) -> usize {
        self.suspended.len()
    }

    fn push(&mut self, mut activation: Activation) {
        activation.counting_caller = self.innermost_counting();
        self.activations.push(activation);
    }

    /// The index of the activation that events are counted in.
    pub fn innermost_counting(&self) -> Option<usize> {
        let top = self.activations.last()?;
        if top.counts() { Some(self.activations.len() - 1) } else { top.counting_caller }
    }

    /// Innermost first, and without the repeats of a recursion.
    pub fn counting(&self) -> impl Iterator<Item = &Activation> {
        let innermost = self.innermost_counting().map(|index| &self.activations[index]);
        std::iter::successors(innermost, |active| self.activations.get(active.counting_caller?))
    }

    /// The same, each with all that has been done under its execution so far.
    pub fn running(&self) -> impl Iterator<Item = (&Activation, PerDevice<ExecutionTotals>)> {
        self.counting().scan(PerDevice::default(), |of_callee, active| {
            let mut totals = active.execution.device_totals.clone();
            totals.add_all(of_callee);
            of_callee.clone_from(&totals);
            Some((active, totals))
        })
    }

    /// A block that this thread allocated is gone. The executions around the one that has it learn that from its end.
    #[inline]
    pub fn lose(&mut self, mut next: Option<usize>, event: u64, device: Device, size: u64) {
        while let Some(active) = next.map(|index| &mut self.activations[index]) {
            if active.execution.first_event <= event {
                active.execution.device_totals.at(device).alive -= size;
                return;
            }
            next = active.counting_caller;
        }
    }

    /// Ends an execution whose callees' have ended.
    fn finish(&mut self, tables: &mut Tables, depth: usize) {
        let (callers, [active, ..]) = self.activations.split_at_mut(depth) else { return };
        if active.counts() {
            let totals = &mut active.execution.device_totals;
            tables.finish(active.frame.statement, totals, active.frame.inside_model);
            if let Some(caller) = active.counting_caller {
                callers[caller].execution.device_totals.add_all(totals);
            }
            totals.0.clear();
        }
    }

    fn take(&mut self, tables: &mut Tables, depth: usize, frame: Frame, transition: Transition) {
        if transition != Transition::Stayed {
            self.truncate(tables, depth + 1);
        }
        match transition {
            Transition::Moved | Transition::Looped => {
                self.finish(tables, depth);
                return self.activations[depth].move_to(tables, frame, transition == Transition::Looped);
            }
            Transition::Repeated => self.activations[depth].repeat(tables, LoopKind::Expression),
            Transition::Stayed | Transition::Replaced => {}
        }
        self.activations[depth].frame = frame;
    }

    /// Counts a call of a model that has begun since the last captured stack. Returns whether one has.
    pub fn note_model_call(&mut self, tables: &mut Tables, frames: &[Frame], inside_model: bool) -> bool {
        if !inside_model {
            (self.model_caller, self.model_call) = (None, None);
            return false;
        }
        let outside = &frames[..frames.partition_point(|frame| !frame.inside_model)];
        let caller = Some(outside.last().map_or((0, 0, 0), |frame| (frame.address, frame.offset, frame.bindings)));
        if std::mem::replace(&mut self.model_caller, caller) == caller {
            return false;
        }
        self.advance(tables, 0, outside, false);
        tables.work.model_calls += 1;
        self.pass = self.pass.wrapping_add(1);
        self.activations.iter_mut().for_each(|active| active.execution.work.model_calls += 1);
        self.activations.last_mut().into_iter().for_each(|caller| caller.note_work(tables));
        true
    }

    /// The innermost frame is jumping back to `offset`, in `target`.
    pub fn jump_back(&mut self, tables: &mut Tables, target: StatementId, offset: i32) {
        let Some(old) = self.activations.last().map(|top| top.frame) else { return };
        let (depth, frame) = (self.activations.len() - 1, Frame { serial: 0, statement: target, offset, ..old });
        match transition_back(tables, &old, &frame) {
            transition @ (Transition::Looped | Transition::Repeated) => self.take(tables, depth, frame, transition),
            Transition::Replaced if old.is_expression() => {
                self.truncate(tables, depth);
                self.advance(tables, depth, &[frame], false);
            }
            _ if target == old.statement => self.take(tables, depth, frame, Transition::Stayed),
            _ => {}
        }
    }

    #[inline]
    pub fn truncate(&mut self, tables: &mut Tables, depth: usize) {
        if depth < self.activations.len() {
            self.end_calls(tables, depth);
        }
    }

    fn end_calls(&mut self, tables: &mut Tables, depth: usize) {
        (depth..self.activations.len()).rev().for_each(|depth| self.finish(tables, depth));
        let ended = &self.activations[depth..];
        if let Some(task) = ended.iter().position(|it| it.frame.is_coroutine && it.frame.called_by_library) {
            if self.suspended.len() == MAX_SUSPENDED {
                self.suspended.clear();
            }
            let address = ended[task].frame.address;
            let awaiting = self.activations.drain(depth + task..).take_while(|it| it.frame.is_coroutine);
            self.suspended.insert(address, awaiting.collect());
        }
        self.activations.truncate(depth);
    }

    /// Puts back what was last seen of the task at `frame`, so that an `await` ends neither its call nor its loops.
    fn resume(&mut self, tables: &mut Tables, depth: usize, frame: &Frame) {
        self.truncate(tables, depth);
        let callers = self.activations.last().map_or(EMPTY, |caller| caller.stack);
        let task = self.suspended.remove(&frame.address).filter(|task| task[0].callers == callers);
        for mut activation in task.into_iter().flatten() {
            activation.resume(tables);
            self.push(activation);
        }
    }
}

/// What happened to the first of `before` for it to be the first of `now`.
fn transition(tables: &Tables, before: &[Activation], now: &[Frame], line_event: bool) -> Transition {
    let new = &now[0];
    let Some(old) = before.first().map(|it| &it.frame).filter(|old| (old.address, old.code) == (new.address, new.code))
    else {
        return Transition::Replaced;
    };
    if line_event && old.statement == new.statement && before[0].execution.entry.is_some_and(|at| new.offset <= at) {
        return repeated(tables, old, new);
    }
    if new.offset < old.offset {
        return transition_back(tables, old, new);
    }
    if new.offset == old.offset && new.bindings != old.bindings {
        // Nothing can rebind a function's variables during one instruction, but a callee can rebind globals.
        let callee_went_on = before.get(1).zip(now.get(1)).is_some_and(|(before, now)| {
            (before.frame.address, before.frame.code) == (now.address, now.code) && now.offset > before.frame.offset
        });
        return match (new.definition, repeated(tables, old, new)) {
            (Some(_), transition) => transition,
            (None, Transition::Looped) if !callee_went_on => Transition::Looped,
            (None, _) => Transition::Stayed,
        };
    }
    if old.statement == new.statement { Transition::Stayed } else { Transition::Moved }
}

fn transition_back(tables: &Tables, old: &Frame, new: &Frame) -> Transition {
    let from = tables.sources.statement(old.statement);
    if old.statement == new.statement && from.has_comprehension {
        // In a frame of its own, each round is like a new call, which the statement's frame counts.
        if old.is_expression() { Transition::Replaced } else { Transition::Repeated }
    } else if new.statement > old.statement && from.kind != StatementKind::Loop {
        // Exception handlers are compiled to the end of the code, and jump back to carry on.
        Transition::Moved
    } else {
        repeated(tables, old, new)
    }
}

/// Code that has run is running again: by a loop if one holds both places, else in a new call.
fn repeated(tables: &Tables, old: &Frame, new: &Frame) -> Transition {
    let shared = old.loops(&tables.sources).any(|header| new.loops(&tables.sources).any(|other| other == header));
    if shared { Transition::Looped } else { Transition::Replaced }
}
