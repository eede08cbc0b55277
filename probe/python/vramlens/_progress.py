"""Gives the probe the evidence of a program's work that only Python has: optimizers, dead threads and `os._exit`."""

from __future__ import annotations

import functools
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import FunctionType
from typing import Any

from vramlens import _probe

LONGEST_MESSAGE = 200

# Those that had been used before the probe was attached.
_earlier_classes: set[int] = set()


def _stored(base: type, name: str, of: Any) -> Any:
    """Through a built-in base class, so that no code of the user's runs."""
    return vars(base)[name].__get__(of)


def _optimizer_classes() -> set[int]:
    """PyTorch marks the `step` of a class as it makes the first optimizer of it, so no hook is needed."""
    base = getattr(sys.modules.get("torch.optim.optimizer"), "Optimizer", None)
    classes, used = [base] if isinstance(base, type) else [], set()
    while classes:
        kind = classes.pop()
        classes += type.__subclasses__(kind)
        step = _stored(type, "__dict__", kind).get("step")
        if type(step) is FunctionType and vars(step).get("hooked") is True:
            used.add(id(kind))
    return used


def begin(undo: ExitStack) -> None:
    global _earlier_classes
    _earlier_classes = _optimizer_classes()
    _watch_threads(undo)


def note_optimizers() -> None:
    if _optimizer_classes() - _earlier_classes:
        _probe.note_optimizer()


def _watch_threads(undo: ExitStack) -> None:
    """Beneath `threading.excepthook`, which is the program's to replace."""
    make = getattr(threading, "_make_invoke_excepthook", None)
    if make is None:
        return

    def make_observed() -> Callable[[threading.Thread], None]:
        invoke = make()

        def observed(thread: threading.Thread) -> None:
            with suppress(Exception):
                _note_death(sys.exc_info()[1])
            invoke(thread)

        return observed

    threading._make_invoke_excepthook = make_observed  # type: ignore[attr-defined]
    undo.callback(setattr, threading, "_make_invoke_excepthook", make)


def _note_death(error: BaseException | None) -> None:
    if error is None or "torch" not in sys.modules:
        return
    if issubclass(type(error), SystemExit) and _stored(SystemExit, "code", error) in (None, 0):
        return
    entries = traceback.walk_tb(_stored(BaseException, "__traceback__", error))
    frames = [(frame.f_code.co_filename, line or 0) for frame, line in entries]
    words = next((argument for argument in _stored(BaseException, "args", error) if type(argument) is str), "")
    message = words.partition("\n")[0][:LONGEST_MESSAGE].encode(errors="replace").decode()
    if _probe.note_thread_death(_stored(type, "__name__", type(error)), message, frames):
        _probe.wake()


def watch_exit() -> None:
    """A forked worker leaves by `os._exit`, and only its parent would learn the status."""
    leave = os._exit

    @functools.wraps(leave)
    def _exit(status: Any) -> Any:
        with suppress(Exception):
            _probe.note_exit(status)
        return leave(status)

    os._exit = _exit
