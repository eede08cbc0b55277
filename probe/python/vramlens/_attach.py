"""Starts and stops the probe."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import sysconfig
import threading
from contextlib import ExitStack, suppress
from typing import Any

from vramlens import _magic, _probe, _torch
from vramlens._cells import Cells
from vramlens._failure import reported, say
from vramlens._outputs import Outputs

RUNNER_VARIABLE = "VRAMLENS_RUNNER"

# The process that attached, and what undoes it.
_attached: tuple[int, ExitStack] | None = None


def attach(shell: Any = None) -> None:
    """Measures this process from now on: cell by cell if `shell` is an IPython shell. A second call does nothing."""
    global _attached
    if _attached:
        return
    with reported("attach"), ExitStack() as undo:
        if shell is None and threading.current_thread() is not threading.main_thread():
            raise RuntimeError("call attach() on the main thread")
        undo.callback(_probe.stop)
        _probe.start(shell is not None, _library_folders(), os.environ.pop(RUNNER_VARIABLE, None))
        gc.callbacks.append(_probe.on_collection)
        undo.callback(_stop_watching_collections)
        _torch.watch(undo)
        if shell is None:
            _probe.begin_script()
            undo.callback(lambda: _probe.end_run(vars(sys.modules["__main__"])))
        else:
            outputs = Outputs(shell)
            outputs.watch(undo)
            Cells(shell, outputs).watch(undo)
            _magic.register(shell, outputs, undo)
        # A thread that reads frames while the interpreter shuts down would crash it.
        atexit.register(_detach_at_exit)
        undo.callback(atexit.unregister, _detach_at_exit)
        _attached = os.getpid(), undo.pop_all()
        if reason := _probe.unreachable_because():
            say(f"vramlens: editors cannot see this process until its runtime directory can be used: {reason}")


def detach() -> None:
    """Sends the last figures and stops measuring."""
    global _attached
    # A forked child has none of the probe's threads, and the socket is its parent's.
    if _attached and _attached[0] == os.getpid():
        undo, _attached = _attached[1], None
        with reported("detach"):
            undo.close()


def allocated_bytes() -> dict[str, int]:
    """The bytes in tensors on each device in use, such as `{"cuda:0": 512}`."""
    return dict(_probe.allocated())


def _detach_at_exit() -> None:
    # The program has ended, so a Ctrl-C during the last census has nothing to interrupt.
    with suppress(KeyboardInterrupt):
        detach()


def _stop_watching_collections() -> None:
    gc.callbacks[:] = [callback for callback in gc.callbacks if callback is not _probe.on_collection]


def _library_folders() -> list[str]:
    paths = sysconfig.get_paths()
    folders = [paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    return [*folders, os.path.dirname(os.__file__), os.path.dirname(__file__)]
