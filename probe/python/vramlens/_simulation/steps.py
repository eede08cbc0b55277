"""Counts steps, and ends the run after enough of them."""

from __future__ import annotations

import functools
import os
import signal
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from vramlens import _probe
from vramlens._simulation import ahead, facts, plan, reads, trace

# An optimizer that lags further behind the busiest is not waited for.
LONGEST_LAG = 10
# So many calls of one model with no step between are taken for a loop that never ends.
ENDLESS_CALLS = 2000
# After so many backward passes with no optimizer, the program is taken to update its weights by hand.
PASSES_BY_HAND = 3

_IS_COUNTING = bool(plan.STEPS or plan.IS_TRIAL)

# Each is given the model and its caller's frame.
on_outermost_call: list[Callable[[Any, FrameType], None]] = []
# Each is given whether the call repeats a forward pass within a backward one.
on_any_call: list[Callable[[bool], None]] = []

_steps: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
# Since the latest step, by the module's `id`: modules may compare as they like.
_calls: dict[int, int] = {}
_most_steps = _most_calls = _backward_passes = 0
_is_done = False
_stopped: str | None = None


def found() -> dict[str, Any]:
    return {"counts_steps": _IS_COUNTING, "steps": _most_steps, "calls": _most_calls, "stopped": _stopped}


def watch(torch: Any) -> None:
    if not _IS_COUNTING:
        return
    optimizer, modules = torch.optim.Optimizer, torch.nn.modules.module
    initialise, call = optimizer.__init__, modules.Module._call_impl.__code__
    backward = torch.autograd.backward

    @functools.wraps(backward)
    def counted_backward(*args: Any, **kwargs: Any) -> Any:
        global _backward_passes
        _backward_passes += 1
        return backward(*args, **kwargs)

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        _steps[self] = 0

    def before_call(module: Any, _inputs: Any) -> None:
        is_repeat = torch._C._current_graph_task_id() != -1
        for observe in on_any_call:
            observe(is_repeat)
        frame: FrameType | None = sys._getframe()
        own = None
        while frame and not (own and frame.f_code is call):
            own = frame if frame.f_code is call else own
            frame = frame.f_back
        # Losses and image transforms are modules too, but have no weights.
        if own and not frame and not is_repeat and next(module.parameters(), None) is not None:
            _before_outermost_call(module, own)

    optimizer.__init__, torch.autograd.backward = __init__, facts.hidden(counted_backward)
    hooks = sys.modules["torch.optim.optimizer"]
    hooks.register_optimizer_step_pre_hook(_stop_if_done)
    hooks.register_optimizer_step_post_hook(_after_step)
    modules.register_module_forward_pre_hook(before_call)


def _after_step(optimizer: Any, *_arguments: Any) -> None:
    global _most_steps, _is_done
    count = _steps[optimizer] = _steps.get(optimizer, 0) + 1
    _calls.clear()
    reads.note_progress()
    if count > _most_steps:
        _most_steps = count
        trace.end_step()
    is_all_in_use = min(_steps.values()) >= (plan.STEPS or 2) or _most_steps >= (plan.STEPS or 2) + LONGEST_LAG
    if is_all_in_use and (plan.STEPS or trace.has_seen_enough_steps()):
        _is_done = True


def _stop_if_done(*_arguments: Any) -> None:
    """Only as the next step begins, so that the last one gets to its end."""
    if _is_done:
        _stop("steps")


def _before_outermost_call(module: Any, frame: FrameType) -> None:
    global _most_calls
    _stop_if_done()
    done = _calls.get(id(module), 0)
    reads.note_progress()
    if done >= (ENDLESS_CALLS + (plan.STEPS or 0)):
        stop_as_endless()
    if done and done >= _most_calls and not (_most_steps or _steps):
        trace.end_call()
        is_enough = done >= plan.STEPS if plan.STEPS else trace.has_seen_enough_calls()
        # These calls may only be an evaluation, or a warm-up, before the training.
        if is_enough and (_backward_passes >= PASSES_BY_HAND or not ahead.may_make_optimizer(frame)):
            _stop("calls")
    trace.collect_if_due()
    _calls[id(module)] = done + 1
    _most_calls = max(_most_calls, done + 1)
    for observe in on_outermost_call:
        observe(module, frame)


def stop_as_endless() -> None:
    _stop("endless")


def _stop(reason: str) -> None:
    """An exception could be caught, and would let go of the variables that the probe is to name."""
    global _stopped
    _stopped = reason
    _probe.note_stop()
    Path(plan.FOLDER, "stopped").touch()
    _end_output()
    # Only the main thread may do this, and only it runs the handler.
    with suppress(ValueError):
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            child.terminate()
    # Leaving ends a script's figures, but not those of a cell.
    if shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        _probe.end_run(shell.user_ns)
    os._exit(0)


def _end_output() -> None:
    """Threads that wait for the workers fail as those are ended, which is no fault of the program's."""
    with suppress(Exception):
        sys.stdout.flush()
    with suppress(Exception):
        # A progress bar has not ended its line.
        print(file=sys.stderr, flush=True)
    sys.stdout = sys.stderr = nowhere = open(os.devnull, "w")  # noqa: SIM115
    for descriptor in (1, 2):
        os.dup2(nowhere.fileno(), descriptor)
