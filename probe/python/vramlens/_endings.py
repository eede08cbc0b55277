"""Tells `vramlens run` how a process ends, and sends its last figures where `atexit` would not."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any

from vramlens import _attach, _probe

LONGEST_MESSAGE = 200


def watch(shell: Any) -> None:
    if shell is None:
        atexit.register(_note_uncaught)
    else:
        shell.events.register("post_run_cell", _note_cells)
    _precede("_exit", _before_exit)
    # The other `exec` functions call these.
    _precede("execv", _before_exec, _after_failed_exec)
    _precede("execve", _before_exec, _after_failed_exec)
    # Python imports it as it starts, and `signal` looks the function up at each call.
    native: Any = sys.modules["_signal"]
    native.signal = functools.update_wrapper(_probe.SetSignal(native.signal), native.signal)


def note(error: BaseException) -> None:
    frames, entry = [], error.__traceback__
    while entry:
        frames.append((entry.tb_frame.f_code.co_filename, entry.tb_lineno or 0))
        entry = entry.tb_next
    lines: list[str] = []
    with suppress(Exception):
        lines = [line.strip("- ") for line in str(error).splitlines() if any(map(str.isalnum, line))]
    with suppress(Exception):
        message = "".join(lines[:1])[:LONGEST_MESSAGE].encode(errors="replace").decode()
        _probe.note_exception(type(error).__name__, message, frames)
        # A worker that has made no tensors yet may be the one that ends the job.
        if "torch" in sys.modules:
            _probe.wake()


def note_workers(error: BaseException) -> None:
    """`torch.multiprocessing.spawn` catches a worker's exception, and exits with 1."""
    cause = (error.code and error.__context__) if isinstance(error, SystemExit) else error
    if isinstance(cause, BaseException):
        note(cause)


def _note_cells(result: Any) -> None:
    if error := getattr(result, "error_before_exec", None) or getattr(result, "error_in_exec", None):
        note(error)


def _note_uncaught() -> None:
    error = getattr(sys, "last_value", None)
    if isinstance(error, BaseException) and _reached_the_top(error.__traceback__):
        note(error)
        _probe.wake()


def _reached_the_top(traceback: TracebackType | None) -> bool:
    """pytest and debuggers also leave there the errors that they have caught. A `SyntaxError` may have no frame."""
    return traceback is None or traceback.tb_frame.f_code.co_name in ("<module>", "_run_module_as_main")


def _precede(name: str, before: Callable[[], None], after: Callable[[], None] = lambda: None) -> None:
    original = getattr(os, name)

    @functools.wraps(original)
    def preceded(*args: Any, **kwargs: Any) -> Any:
        with suppress(Exception):
            before()
        try:
            return original(*args, **kwargs)
        finally:
            after()

    # Pickle finds a function by these.
    preceded.__module__ = "os"
    setattr(os, name, preceded)


def _before_exit() -> None:
    if threading.current_thread() is threading.main_thread():
        _attach.detach_at_exit()
    else:
        # A watchdog, perhaps, which must not wait for whatever the main thread is stuck in.
        _probe.await_last_update()


def _before_exec() -> None:
    if _attach.is_attached():
        _attach.end_script()


def _after_failed_exec() -> None:
    if _attach.is_attached():
        _probe.begin_script()
