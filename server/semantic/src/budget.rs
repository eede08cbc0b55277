//! Bounds the work, the memory and the stack of every question about source.
//!
//! Each move through the syntax is a step, so an analysis is counted without knowing of it. One that runs out is
//! abandoned by unwinding: it gives no part of an answer, and leaves none in a memo. Steps do not depend on the clock.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// For one question. That is about a fifth of a second.
const MOST_STEPS: u64 = 50_000_000;
/// Each time that a program's questions have taken this many in all, the next ones get half as many.
const HALVING_STEPS: u64 = 200_000_000;
/// Enough for a simple question, however many hard ones came before it.
const FEWEST_STEPS: u64 = 100_000;
/// Half of what a new thread has.
const MOST_STACK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Allowance {
    steps: u64,
    /// The lowest address that the stack may reach.
    stack_end: usize,
}

const UNLIMITED: Allowance = Allowance { steps: u64::MAX, stack_end: 0 };

thread_local! {
    /// Of the innermost question that this thread works on.
    static LEFT: Cell<Allowance> = const { Cell::new(UNLIMITED) };
}

struct RanOut;

#[inline(always)]
fn stack_address() -> usize {
    let local = 0u8;
    (&raw const local).addr()
}

/// Does not return if the question cannot afford the steps.
#[inline]
pub(crate) fn spend(steps: usize) {
    LEFT.with(|cell| {
        let left = cell.get();
        if left.steps < steps as u64 || stack_address() < left.stack_end {
            // Unlike a panic, this prints nothing.
            resume_unwind(Box::new(RanOut));
        }
        cell.set(Allowance { steps: left.steps - steps as u64, ..left });
    });
}

/// What the questions about one program have taken.
#[derive(Default)]
pub(crate) struct Budget {
    spent: Cell<u64>,
    has_run_out: Cell<bool>,
}

impl Budget {
    pub fn has_run_out(&self) -> bool {
        self.has_run_out.get()
    }

    /// A question within another gets half of what that has left, so the outer one can still go on without the answer.
    pub fn ask<T>(&self, question: impl FnOnce() -> T) -> Option<T> {
        let outer = LEFT.get();
        let is_outermost = outer.stack_end == 0;
        let given = match is_outermost {
            true => Allowance {
                steps: (MOST_STEPS >> (self.spent.get() / HALVING_STEPS).min(63)).max(FEWEST_STEPS),
                stack_end: stack_address().saturating_sub(MOST_STACK_BYTES).max(1),
            },
            false => Allowance { steps: outer.steps / 2, ..outer },
        };
        LEFT.set(given);
        let answer = catch_unwind(AssertUnwindSafe(question));
        let used = given.steps - LEFT.get().steps;
        LEFT.set(Allowance { steps: outer.steps - used, ..outer });
        if is_outermost {
            self.spent.set(self.spent.get() + used);
        }
        match answer {
            Ok(answer) => Some(answer),
            Err(reason) if reason.is::<RanOut>() => {
                self.has_run_out.set(true);
                None
            }
            Err(panic) => resume_unwind(panic),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endless() {
        loop {
            spend(10_000);
        }
    }

    #[test]
    fn the_outer_question_outlasts_an_inner_one() {
        let budget = Budget::default();
        assert_eq!(budget.ask(|| (budget.ask(endless), spend(MOST_STEPS as usize / 2))), Some((None, ())));
        assert!(budget.has_run_out());
    }

    #[test]
    fn many_hard_questions_take_little_more_than_a_few() {
        let budget = Budget::default();
        assert!((0..2_000).all(|_| budget.ask(endless).is_none()));
        assert!(budget.spent.get() < 50 * MOST_STEPS);
        assert_eq!(budget.ask(|| spend(1_000)), Some(()));
    }

    #[test]
    fn recursion_ends_before_the_stack_does() {
        fn deeper(levels: u64) -> u64 {
            spend(0);
            if levels == 0 { 0 } else { std::hint::black_box(deeper(levels - 1)) + 1 }
        }
        assert_eq!(Budget::default().ask(|| deeper(u64::MAX)), None);
    }
}
