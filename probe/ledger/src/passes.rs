//! The start and end of backward passes, and the end of a run.

use vramlens_protocol::split::Scope;

use crate::frame::CapturedStack;
use crate::ledger::Ledger;

impl Ledger {
    pub fn enter_backward(&mut self, captured: &CapturedStack, retains_graph: bool, is_traced: bool) {
        let (thread, index) = (self.owner(captured).0, self.follow(captured, false));
        let is_outermost = !self.is_waiting_in_backward(thread);
        self.tables.work.retaining_backwards += u64::from(retains_graph);
        self.tables.work.backwards += 1;
        let thread_state = &mut self.threads[index];
        thread_state.activations.iter_mut().for_each(|active| active.execution.work.backwards += 1);
        if is_outermost {
            (thread_state.pass, self.backward_line) = (thread_state.pass.wrapping_add(1), captured.line);
        }
        if !is_traced {
            (self.steps.has_backward, self.tops.current.trains) = (true, true);
        }
        self.note_step();
        self.in_backward.push((thread, self.threads[index].activations.len()));
    }

    pub fn leave_backward(&mut self, captured: &CapturedStack) {
        self.forget_actor();
        let own = self.in_backward.iter().rposition(|(thread, _)| captured.is_worker || *thread == captured.thread);
        if let Some(index) = own {
            self.in_backward.remove(index);
        }
        match (self.is_in_backward(), self.steps.has_forward) {
            (true, _) => {}
            (false, true) => self.labelling.note_rest(),
            // Plain operations on tensors have no forward pass to begin the next step with.
            (false, false) => self.end_step(false),
        }
    }

    /// The cell or script has ended, and with it every execution.
    pub fn end_run(&mut self) {
        self.settle();
        self.end_threads();
        self.end_step(false);
        self.retractions.end_run();
        self.tables.publish_iteration_peaks();
        (self.cells, self.tables.cell_iteration, self.tables.calls, self.status.running) = Default::default();
        self.publish_splits();
        self.end_scopes(|scope| matches!(scope, Scope::Cell(_)));
    }
}
