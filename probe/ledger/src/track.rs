//! Follows one thread through the user's code, and tells one execution of a statement from the next.
//!
//! It sees the thread only now and then: at allocator events, and at line events where Python has them.

use std::sync::Arc;

use crate::book::Book;
use crate::laps::{Lap, Pass};
use crate::lines::{PerDevice, Tally};
use crate::scan::Kind;
use crate::sources::StatementId;
use crate::stacks::{EMPTY, StackId};

/// A frame of user code at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    pub address: usize,
    /// Never reused, unlike the code object's address.
    pub code: u64,
    /// Where the function is defined; `None` for a module or cell.
    pub definition: Option<StatementId>,
    pub statement: StatementId,
    /// Of the current instruction.
    pub offset: i32,
    /// Changes when the frame's variables are rebound; constant where line events make it needless.
    pub bindings: u64,
    pub called_by_library: bool,
    pub inside_model: bool,
}

pub struct Execution {
    pub serial: u64,
    /// Blocks numbered from here on are its own.
    pub first_event: u64,
    /// The revision in which it began.
    pub began: u64,
    /// `None` where an outer frame is in the same statement and counts for it.
    pub tallies: Option<PerDevice<Tally>>,
    /// The offset of the line event that began it.
    entry: Option<i32>,
}

/// One call of a function, or one run of a module or cell.
pub struct Activation {
    pub frame: Frame,
    pub execution: Execution,
    pub stack: StackId,
    /// The innermost iteration now running.
    pub lap: Option<Arc<Lap>>,
    callers: StackId,
    /// How many of the loops around `lap` are this frame's own.
    own_loops: usize,
    /// The latest call of each function that a library has called under this execution.
    callbacks: Vec<Arc<Lap>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Stayed,
    Moved,
    Looped,
    /// Another call has taken this one's place.
    Replaced,
}

#[derive(Default)]
pub struct Track {
    pub activations: Vec<Activation>,
}

impl Track {
    /// Catches up with `frames`, outermost first, which stand on top of the first `base` activations.
    pub fn advance(&mut self, book: &mut Book, base: usize, frames: &[Frame], at_line_event: bool) {
        let base = base.min(self.activations.len());
        let mut kept = 0;
        while kept < frames.len() && base + kept < self.activations.len() {
            let depth = base + kept;
            let line_event = at_line_event && kept + 1 == frames.len();
            let step = step(book, &self.activations[depth..], &frames[kept..], line_event);
            if step == Step::Replaced {
                break;
            }
            if step == Step::Stayed {
                self.activations[depth].frame = frames[kept];
            } else {
                self.truncate(book, depth + 1);
                self.activations[depth].move_to(book, frames[kept], step == Step::Looped);
            }
            kept += 1;
        }
        self.truncate(book, base + kept);
        for frame in &frames[kept..] {
            self.call(book, *frame);
        }
        if at_line_event && let Some(top) = self.activations.last_mut() {
            top.execution.entry.get_or_insert(top.frame.offset);
        }
    }

    /// The innermost frame is jumping back to `offset`, in `target`.
    pub fn jump_back(&mut self, book: &mut Book, target: StatementId, offset: i32) {
        let Some(top) = self.activations.last_mut() else { return };
        let frame = Frame { statement: target, offset, ..top.frame };
        if step_back(book, &top.frame, &frame) == Step::Looped {
            top.move_to(book, frame, true);
        } else if target == top.frame.statement {
            top.frame.offset = offset;
        }
    }

    pub fn truncate(&mut self, book: &mut Book, depth: usize) {
        for mut activation in self.activations.drain(depth.min(self.activations.len())..) {
            activation.finish(book);
        }
    }

    fn call(&mut self, book: &mut Book, frame: Frame) {
        let (callers, lap) = match self.activations.last_mut() {
            Some(caller) => (caller.stack, caller.lap_of_call(book, &frame)),
            None => (EMPTY, None),
        };
        let execution = Execution { serial: 0, first_event: 0, began: 0, tallies: None, entry: None };
        let mut activation =
            Activation { frame, execution, stack: callers, lap, callers, own_loops: 0, callbacks: Vec::new() };
        activation.move_to(book, frame, false);
        self.activations.push(activation);
    }
}

/// What happened to the first of `before` for it to be the first of `now`.
fn step(book: &Book, before: &[Activation], now: &[Frame], line_event: bool) -> Step {
    let (old, new) = (&before[0].frame, &now[0]);
    if (old.address, old.code) != (new.address, new.code) {
        return Step::Replaced;
    }
    if line_event && old.statement == new.statement && before[0].execution.entry.is_some_and(|at| new.offset <= at) {
        return repeated(book, old, new);
    }
    if new.offset < old.offset {
        return step_back(book, old, new);
    }
    if new.offset == old.offset && new.bindings != old.bindings {
        // Nothing can rebind a function's variables during one instruction, but a callee can rebind globals.
        let callee_went_on = before.get(1).zip(now.get(1)).is_some_and(|(before, now)| {
            (before.frame.address, before.frame.code) == (now.address, now.code) && now.offset > before.frame.offset
        });
        return match (new.definition, repeated(book, old, new)) {
            (Some(_), step) => step,
            (None, Step::Looped) if !callee_went_on => Step::Looped,
            (None, _) => Step::Stayed,
        };
    }
    if old.statement == new.statement { Step::Stayed } else { Step::Moved }
}

fn step_back(book: &Book, old: &Frame, new: &Frame) -> Step {
    let from = book.sources.statement(old.statement);
    if old.statement == new.statement && from.has_comprehension {
        Step::Stayed
    } else if new.statement > old.statement && from.kind != Kind::Loop {
        // Exception handlers are compiled to the end of the code, and jump back to carry on.
        Step::Moved
    } else {
        repeated(book, old, new)
    }
}

/// Code that has run is running again: by a loop if one holds both places, else in a new call.
fn repeated(book: &Book, old: &Frame, new: &Frame) -> Step {
    let shared = loops(book, old).any(|header| loops(book, new).any(|other| other == header));
    if shared { Step::Looped } else { Step::Replaced }
}

/// The frame's own loops, innermost first: a lambda's statement may be in loops that are its maker's.
fn loops<'a>(book: &'a Book, frame: &Frame) -> impl Iterator<Item = StatementId> + use<'a> {
    let definition = frame.definition;
    book.sources.loops_around(frame.statement).take_while(move |&header| Some(header) > definition)
}

impl Activation {
    fn finish(&mut self, book: &mut Book) {
        if let Some(tallies) = self.execution.tallies.take() {
            book.line(self.frame.statement).finish(&tallies);
        }
    }

    fn move_to(&mut self, book: &mut Book, frame: Frame, looped: bool) {
        self.finish(book);
        // Python returns to a `with` header to leave the block, which is no new execution.
        let leaves_with = !looped
            && frame.statement < self.frame.statement
            && book.sources.statement(frame.statement).kind == Kind::With;
        self.frame = frame;
        self.stack = book.stacks.push(self.callers, frame.statement);
        self.callbacks.clear();
        self.follow_loops(book, looped);
        let counts = self.stack != self.callers;
        if counts && !leaves_with {
            book.begin(frame.statement);
        }
        self.execution = Execution {
            serial: book.serial(),
            first_event: book.events,
            began: book.revision,
            tallies: counts.then(PerDevice::default),
            entry: None,
        };
    }

    fn follow_loops(&mut self, book: &mut Book, looped: bool) {
        while self.own_loops > 0
            && let Some(lap) = &self.lap
            && !loops(book, &self.frame).any(|header| header == lap.pass.header)
        {
            self.lap = lap.pass.outer.clone();
            self.own_loops -= 1;
        }
        if looped && self.own_loops > 0 {
            self.lap = self.lap.as_ref().map(|lap| lap.next(book.work));
        }
        let entered = loops(book, &self.frame).count() - self.own_loops;
        let headers: Vec<_> = loops(book, &self.frame).take(entered).collect();
        for header in headers.into_iter().rev() {
            let pass = Pass {
                serial: book.serial(),
                header,
                is_callback: false,
                inside_model: self.frame.inside_model,
                callers: self.callers,
                outer: self.lap.take(),
            };
            self.lap = Some(Lap::first(pass, book.work));
            self.own_loops += 1;
        }
    }

    /// A library's loop cannot be seen, but each call that it makes to the user's function is an iteration.
    fn lap_of_call(&mut self, book: &mut Book, callee: &Frame) -> Option<Arc<Lap>> {
        let Some(header) = callee.definition.filter(|_| callee.called_by_library && !callee.inside_model) else {
            return self.lap.clone();
        };
        if let Some(lap) = self.callbacks.iter_mut().find(|lap| lap.pass.header == header) {
            *lap = lap.next(book.work);
            return Some(lap.clone());
        }
        let (serial, outer) = (book.serial(), self.lap.clone());
        let pass = Pass { serial, header, is_callback: true, inside_model: false, callers: self.stack, outer };
        self.callbacks.push(Lap::first(pass, book.work));
        self.callbacks.last().cloned()
    }
}
