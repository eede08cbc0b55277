//! Sorts a holder's blocks by the loops and iterations that allocated them.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;
use vramlens_protocol::heap::{Growth, KeptBytes, Loop, LoopKind};
use vramlens_protocol::place::Device;

use crate::block::{Block, LARGE_BLOCK};
use crate::concat_growth::{ConcatGrowth, LevelSample};
use crate::ids::EMPTY;
use crate::iterations::Iteration;
use crate::ledger::Ledger;

/// Fewer iterations than this are not worth sending.
const MIN_ITERATIONS: usize = 3;

/// The blocks that a holder leads to, by address: with the bytes that its tensors use, or 0 if only a graph does.
pub type Reached = FxHashMap<usize, u64>;

struct KeptByIteration<'a> {
    iteration: &'a Iteration,
    kept: KeptBytes,
    largest: &'a Block,
}

#[derive(Default)]
struct InLoop<'a> {
    iterations: BTreeMap<(u64, u64), KeptByIteration<'a>>,
    blocks: Vec<&'a Block>,
}

impl Ledger {
    pub fn growth(&self, reached: &Reached) -> Vec<Growth> {
        let mut loops: BTreeMap<(Device, _), InLoop> = BTreeMap::new();
        let blocks = || reached.iter().filter_map(|(address, &used)| Some((self.blocks.get(address)?, used)));
        // cuBLAS keeps a workspace for each thread.
        let is_of_thread = |block: &Block| {
            block.tag.detail.form.is_workspace() && block.iterations().any(|it| it.loop_run.is_concurrent)
        };
        for (block, used) in blocks().filter(|(block, _)| !is_of_thread(block)) {
            for iteration in block.iterations().filter(|iteration| !iteration.loop_run.inside_model) {
                let in_loop = loops.entry((block.device, iteration.loop_run.key())).or_default();
                let share = in_loop.iterations.entry(iteration.id()).or_insert(KeptByIteration {
                    iteration,
                    kept: KeptBytes::default(),
                    largest: block,
                });
                share.kept.add(block.size, used);
                if block.rank() > share.largest.rank() {
                    share.largest = block;
                }
                in_loop.blocks.push(block);
            }
        }
        let mut found: Vec<_> = loops.into_values().filter_map(|in_loop| self.summarise(in_loop)).collect();
        // A view, or what only a graph keeps, is no copy of the growing state.
        let whole = blocks().filter(|(block, used)| used * 4 > block.size).map(|(block, _)| block);
        let Some((concatenated, of_stack)) = self.concat_growth(whole.collect()) else { return found };
        for growth in concatenated {
            // Tensors that are joined to in turn, one for each class say, look like a window on the latest iterations.
            let is_in_turn = |other: &Growth| growth.loop_runs == 1 && of_stack.outgrows(other.iterations);
            found.retain(|other| {
                other.in_loop != growth.in_loop || other.bytes * 2 > growth.bytes && !is_in_turn(other)
            });
            if found.iter().all(|other| other.in_loop != growth.in_loop) {
                found.push(growth);
            }
        }
        found
    }

    fn summarise(&self, in_loop: InLoop) -> Option<Growth> {
        let all: Vec<_> = in_loop.iterations.into_values().collect();
        if all.len() < MIN_ITERATIONS {
            return None;
        }
        let loop_runs = || all.chunk_by(|a, b| a.iteration.loop_run.serial == b.iteration.loop_run.serial);
        // Work between two loop runs is the outer loop's, unless loop runs leave one iteration each.
        let longest =
            loop_runs().max_by_key(|loop_run| loop_run.len()).filter(|loop_run| loop_run.len() > 1).unwrap_or(&all);
        let mut kept: Vec<_> = all.iter().map(|share| share.kept).collect();
        kept.sort_by_key(KeptBytes::total);
        let spanned: u64 = loop_runs()
            .map(|loop_run| loop_run[loop_run.len() - 1].iteration.index - loop_run[0].iteration.index + 1)
            .sum();
        let last = &all[all.len() - 1];
        Some(Growth {
            last_block: last.largest.event,
            iterations: all.len() as u64,
            // A generator expression is left and resumed in each round, which counts as a further one.
            gaps: if last.iteration.loop_run.loop_kind == LoopKind::Expression {
                0
            } else {
                spanned - all.len() as u64
            },
            is_from_start: all[0].iteration.index == 0,
            loop_runs: loop_runs().count() as u64,
            bytes: kept.iter().map(KeptBytes::total).sum(),
            per_iteration: kept[kept.len() / 2],
            allocated_at: self.allocating_lines(in_loop.blocks),
            in_loop: self.describe(last.iteration),
            later_iterations: self.later_iterations(last.iteration),
            later_outer_iterations: later_outer_iterations(last.iteration),
            ..self.between(all[0].largest, longest[0].iteration, longest[longest.len() - 1].iteration)
        })
    }

    /// The growth of blocks that make up much of what a statement that concatenates has alive.
    fn concat_growth(&self, mut blocks: Vec<&Block>) -> Option<(Vec<Growth>, &ConcatGrowth)> {
        let range = |block: &Block| self.tables.stacks.all[block.stack].concat_growth.concatenating_range();
        let largest = *blocks.iter().filter(|block| range(block).is_some()).max_by_key(|block| block.rank())?;
        blocks.retain(|block| block.stack == largest.stack);
        let ((first, last), bytes) = (range(largest)?, blocks.iter().map(|block| block.size).sum::<u64>());
        let grown = (last.bytes - first.bytes) as f64 * (bytes as f64 / last.bytes as f64).min(1.0);
        let in_loop = |iteration: &Iteration| {
            let start = first.iteration.outwards().find(|start| start.loop_run.key() == iteration.loop_run.key())?;
            let loop_runs = if start.loop_run.serial == iteration.loop_run.serial {
                1
            } else {
                loop_runs_between(first, last, iteration)
            };
            // Calls in threads reach the statement in another order than they began in.
            let is_in_order = !iteration.loop_run.is_concurrent || iteration.id() != last.iteration.id();
            let steps = match loop_runs {
                1 if is_in_order => iteration.index.checked_sub(start.index)?,
                _ => last.number - first.number,
            };
            (steps + 1 >= MIN_ITERATIONS as u64 && !iteration.loop_run.inside_model).then(|| {
                let rate = (grown / steps as f64) as u64;
                Growth {
                    // The first sample is of one iteration's result, and the last comes before another's.
                    iterations: (steps + 2).min(bytes.div_ceil(rate.max(1))),
                    loop_runs,
                    bytes,
                    per_iteration: KeptBytes { tensors: rate, ..KeptBytes::default() },
                    is_concatenated: true,
                    allocated_at: self.allocating_lines(blocks.iter().copied()),
                    ..self.between(largest, start, iteration)
                }
            })
        };
        (bytes * 3 >= last.bytes && grown >= LARGE_BLOCK as f64).then(|| {
            (
                last.iteration.outwards().filter_map(in_loop).collect(),
                &self.tables.stacks.all[largest.stack].concat_growth,
            )
        })
    }

    /// The growth of one block, with what the program did from one iteration to another.
    fn between(&self, block: &Block, first: &Iteration, last: &Iteration) -> Growth {
        Growth {
            device: block.device,
            in_loop: self.describe(last),
            first_block: block.event,
            last_block: block.event,
            iterations: 1,
            gaps: 0,
            is_from_start: false,
            later_iterations: self.later_iterations(last),
            later_outer_iterations: later_outer_iterations(last),
            rise: self.tables.stacks.all[block.stack].concat_growth.rise(),
            loop_runs: 1,
            bytes: block.size,
            per_iteration: KeptBytes::default(),
            is_concatenated: false,
            runs_backward: last.work_before.backwards > first.work_before.backwards,
            retains_graph: last.work_before.retaining_backwards > first.work_before.retaining_backwards,
            runs_model: last.work_before.model_calls > first.work_before.model_calls,
            phase: block.phase,
            stack: self.tables.sites(block.stack).collect(),
            allocated_at: self.allocating_lines([block]),
        }
    }

    /// A call that is under way may still add something.
    fn later_iterations(&self, last: &Iteration) -> u64 {
        last.later_iterations().saturating_sub(self.overlap(&last.loop_run))
    }

    fn describe(&self, iteration: &Iteration) -> Loop {
        // A decorator calls its function as a library does a callback, but only once. Calls that
        // overlap, or that no user code has led to, need not be rounds of anything: `WithinCalls` finds that out.
        let is_loop = |outer: &&Iteration| match outer.loop_run.loop_kind {
            LoopKind::Cell => false,
            LoopKind::Callback if outer.loop_run.is_concurrent || outer.loop_run.callers == EMPTY => false,
            LoopKind::Callback => outer.index > 0,
            _ => outer.index > 0 || outer.loop_run.serial > self.first_own_serial,
        };
        Loop {
            site: iteration.loop_run.site,
            loop_kind: iteration.loop_run.loop_kind,
            callers: self.tables.sites(iteration.loop_run.callers).collect(),
            depth: iteration.outwards().skip(1).filter(is_loop).count() as u32,
            inside_model: iteration.loop_run.inside_model,
            is_concurrent: iteration.outwards().any(|iteration| iteration.loop_run.is_concurrent),
        }
    }
}

/// About how many loop runs of `iteration`'s loop two samples span: one for each iteration of a loop around it.
fn loop_runs_between(first: &LevelSample, last: &LevelSample, iteration: &Iteration) -> u64 {
    let start_of =
        |outer: &Iteration| first.iteration.outwards().find(|start| start.loop_run.serial == outer.loop_run.serial);
    let spanned = iteration.outwards().find_map(|outer| Some(outer.index.saturating_sub(start_of(outer)?.index) + 1));
    spanned.unwrap_or(2).clamp(2, last.number - first.number + 1)
}

fn later_outer_iterations(iteration: &Iteration) -> u64 {
    let begun = |outer: &Iteration| {
        outer.later_iterations().saturating_sub(outer.loop_run.is_at_header.load(Ordering::Relaxed).into())
    };
    iteration.outwards().skip(1).map(begun).max().unwrap_or(0)
}
