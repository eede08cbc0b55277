//! Notices a statement that has more alive as each iteration begins.
//!
//! That shows growth whose blocks are all new each time: `kept = torch.cat([kept, new])`, or a copied state.

use std::sync::Arc;

use vramlens_protocol::heap::Rise;

use crate::iterations::Iteration;

const MIN_RISES: u64 = 5;

/// The bytes alive as an iteration began.
#[derive(Clone)]
pub struct LevelSample {
    pub iteration: Arc<Iteration>,
    pub bytes: u64,
    /// Among the statement's iterations.
    pub number: u64,
}

#[derive(Default)]
pub struct ConcatGrowth {
    iteration: (u64, u64),
    iterations: u64,
    rises: u64,
    /// The first and the highest since the memory last fell back.
    range: Option<(LevelSample, LevelSample)>,
    /// The event that began the latest iteration, and the bytes still alive from before it.
    began: u64,
    older_bytes: u64,
    /// The most that one iteration in the range has left to the next, and how often that was beaten.
    most_left: u64,
    records: u64,
}

impl ConcatGrowth {
    /// `bytes` were alive before the allocation that is `event`.
    #[inline]
    pub fn note(&mut self, iteration: &Arc<Iteration>, event: u64, bytes: u64) {
        if std::mem::replace(&mut self.iteration, iteration.id()) != iteration.id() {
            self.begin(iteration, event, bytes);
        }
    }

    #[inline]
    pub fn note_free(&mut self, event: u64, size: u64) {
        if event < self.began {
            self.older_bytes -= size;
        }
    }

    #[inline(never)]
    fn begin(&mut self, iteration: &Arc<Iteration>, event: u64, bytes: u64) {
        let left = bytes - self.older_bytes;
        (self.began, self.older_bytes) = (event, bytes);
        self.iterations += 1;
        self.records += u64::from(left > self.most_left);
        self.most_left = self.most_left.max(left);
        let sample = || LevelSample { iteration: iteration.clone(), bytes, number: self.iterations };
        match &mut self.range {
            Some((_, highest)) if bytes > highest.bytes => (*highest, self.rises) = (sample(), self.rises + 1),
            Some((_, highest)) if bytes * 2 >= highest.bytes => {}
            _ => {
                self.range = (bytes > 0).then(|| (sample(), sample()));
                (self.rises, self.records, self.most_left) = (0, 0, 0);
            }
        }
    }

    pub fn rise(&self) -> Option<Rise> {
        let (first, _) = self.range.as_ref()?;
        Some(Rise { start: first.number, iterations: self.iterations - first.number })
    }

    /// The first and the highest sample, if the rises between them are too many for chance.
    pub fn steady_range(&self) -> Option<&(LevelSample, LevelSample)> {
        let is_steady =
            |(first, highest): &&(LevelSample, LevelSample)| self.rises.pow(2) >= highest.number - first.number;
        self.range.as_ref().filter(|_| self.rises >= MIN_RISES).filter(is_steady)
    }

    /// The same, if iterations leave ever more. The level also rises while a queue or a thread pool fills, but then
    /// each leaves about the same.
    pub fn concatenating_range(&self) -> Option<&(LevelSample, LevelSample)> {
        self.steady_range().filter(|_| self.records >= MIN_RISES)
    }

    /// Whether the level has risen far more often than keeping this many iterations, and chance, can account for.
    pub fn outgrows(&self, iterations: u64) -> bool {
        self.rises > 3 * iterations + 2 * MIN_RISES
    }
}
