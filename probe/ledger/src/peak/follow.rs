//! The part of each allocation, free and step that serves the peak.

use vramlens_protocol::host::now;
use vramlens_protocol::peaks::Phase;
use vramlens_protocol::place::Device;
use vramlens_protocol::split::MemoryKind;

use crate::actor::Actor;
use crate::block::Block;
use crate::frame::CapturedStack;
use crate::ids::{StackId, ThreadId};
use crate::ledger::Ledger;
use crate::phases::FrameRole;
use crate::tag::{Detail, Fate, Tag};
use crate::tops::Moment;

/// Smaller peaks are not worth the look for labels.
pub const NOTABLE_PEAK: u64 = 64 << 10;
const MAX_JOINED_STEPS: usize = 4096;

impl Actor {
    /// A compiled backward pass has functions called `forward` too. Only a checkpoint really repeats one.
    #[inline]
    fn phase_of(&self, captured: &CapturedStack) -> Phase {
        match (captured.phase, self.is_in_backward) {
            (Phase::Optimizer, _) => Phase::Optimizer,
            (Phase::Forward | Phase::Hook, true) if captured.in_checkpoint && captured.inside_model => Phase::Forward,
            (_, true) => Phase::Backward,
            (Phase::Forward, false) => Phase::Forward,
            (Phase::Hook, false) if captured.inside_model => Phase::Forward,
            _ => Phase::Other,
        }
    }

    /// Of a block that it frees.
    #[inline(always)]
    pub fn fate_of(&self, block: &Block, captured: &CapturedStack) -> Fate {
        let is_same_statement = || block.stack == self.stack && block.event >= self.since;
        let is_within = block.tag.pass == self.pass
            && block.thread == self.thread
            && match block.tag.phase {
                Phase::Backward => self.is_in_backward,
                Phase::Forward => self.phase_of(captured) == Phase::Forward,
                Phase::Optimizer => captured.phase == Phase::Optimizer || is_same_statement(),
                Phase::Hook | Phase::Other => is_same_statement(),
            };
        match (is_within, self.is_in_backward) {
            (true, _) => Fate::Within,
            (false, true) => Fate::InBackward,
            (false, false) => Fate::Later,
        }
    }
}

impl Ledger {
    #[inline]
    pub(crate) fn is_waiting_in_backward(&self, thread: ThreadId) -> bool {
        self.in_backward.iter().any(|(waiting, _)| *waiting == thread)
    }

    /// For a block that is about to be allocated.
    #[inline(always)]
    pub(crate) fn tag(&mut self, captured: &CapturedStack, detail: &Detail) -> Tag {
        let (phase, actor, is_in_backward) = (self.actor.phase_of(captured), self.actor, self.actor.is_in_backward);
        let start = (detail.modules[0], actor.stack, captured.place);
        if phase == Phase::Forward && !is_in_backward && self.steps.begins_step((actor.thread, actor.pass), start) {
            self.end_step(true);
            self.steps.begin(start);
        }
        self.status.progress.has_model |= captured.role == FrameRole::Weights;
        self.tops.current.checkpoints |= captured.in_checkpoint;
        let module = self.names.running(detail.modules);
        self.labelling.has_unknown_module |= module.is_err();
        Tag {
            detail: *detail,
            module: module.unwrap_or_default(),
            line: captured.line.or(self.backward_line.filter(|_| is_in_backward)),
            kind: match captured.role {
                FrameRole::Weights => Some(MemoryKind::Parameters),
                FrameRole::Buckets => Some(MemoryKind::Gradients),
                _ => None,
            },
            phase,
            pass: actor.pass,
            in_loss: captured.role == FrameRole::Loss,
        }
    }

    pub(crate) fn end_step(&mut self, begins_step: bool) {
        let level = self.level();
        if !begins_step || !self.steps.is_building_up(level) || self.tops.current.steps.len() == MAX_JOINED_STEPS {
            self.tops.cut(self.tables.events);
            self.steps.levels = (level, level);
        }
        self.tops.current.steps.extend(begins_step.then_some(self.tables.events));
        self.tables.end_step(self.steps.has_backward);
        self.steps.end();
        self.labelling.note_rest();
    }

    pub(crate) fn moment(&self, bytes: u64, stack: StackId, phase: Phase) -> Moment {
        Moment { bytes, until: self.tables.events, time: now(), cell: self.cell(), stack, phase }
    }

    /// Once a block has been counted.
    pub(crate) fn note_top(&mut self, device: Device, level: u64, stack: StackId, phase: Phase) {
        if self.tops.lowest(device).is_none_or(|lowest| level > lowest) {
            self.tops.rise(device, self.moment(level, stack, phase));
            if level >= NOTABLE_PEAK {
                self.labelling.note_peak(level);
            }
        }
        self.totals.at(device).known_top = self.tops.lowest(device).unwrap_or(0);
    }
}
