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

from vramlens import _probe, _progress, _torch
from vramlens._failure import reported, say

RUNNER_VARIABLE = "VRAMLENS_RUNNER"


class Options:
    """How the probe is to start."""

    def __init__(self, *, is_worker: bool = False) -> None:
        self.is_kernel, self.is_worker, self.is_loader = False, is_worker, False
        self.is_deferred = False
        self.libraries = _library_folders()
        self.included: list[str] = []
        self.runner = os.environ.get(RUNNER_VARIABLE)


# The process that attached, and what undoes it.
_attached: tuple[int, ExitStack] | None = None


def is_attached() -> bool:
    """A forked child is not, until it restarts the probe: it has none of its threads."""
    return _attached is not None and _attached[0] == os.getpid()


def was_attached() -> bool:
    """This process, or the one that forked it."""
    return _attached is not None


def attach(shell: Any = None) -> None:
    """Measures this process from now on: cell by cell if `shell` is an IPython shell. A second call does nothing."""
    if not _attached:
        with reported("attach"):
            start(Options(), shell)


def start(options: Options, shell: Any = None) -> None:
    global _attached
    with ExitStack() as undo:
        if shell is None and threading.current_thread() is not threading.main_thread():
            raise RuntimeError("call attach() on the main thread")
        options.is_kernel = shell is not None
        undo.callback(_probe.stop)
        _probe.start(options)
        gc.callbacks.append(_probe.on_collection)
        undo.callback(_stop_watching_collections)
        _torch.watch(undo)
        _progress.begin(undo)
        if shell is None:
            _probe.begin_script()
            undo.callback(end_script)
        else:
            _watch_shell(shell, undo)
            undo.callback(_progress.note_optimizers)
        # A thread that reads frames while the interpreter shuts down would crash it.
        atexit.register(detach_at_exit)
        undo.callback(atexit.unregister, detach_at_exit)
        _attached = os.getpid(), undo.pop_all()
    if reason := _probe.unreachable_because():
        say(f"vramlens: editors cannot see this process until its runtime directory can be used: {reason}")


def _watch_shell(shell: Any, undo: ExitStack) -> None:
    # Imported only now, as most processes of a job have no shell.
    from vramlens import _magic
    from vramlens._cells import Cells
    from vramlens._outputs import Outputs

    outputs = Outputs(shell)
    outputs.watch(undo)
    Cells(shell, outputs).watch(undo)
    _magic.register(shell, outputs, undo)


def restart(options: Options, cells: list[_probe.NamedCell]) -> None:
    """Gives a worker a new probe. The hooks in Python and PyTorch are in place already."""
    global _attached
    options.is_kernel = False
    _probe.stop()
    _probe.start(options)
    _probe.inherit(cells)
    # What the old probe no longer wanted to hear of is news to this one.
    if sys.version_info >= (3, 12):
        sys.monitoring.restart_events()
    if hasattr(sys.modules.get("torch"), "__version__"):
        _torch.hook()
    _probe.begin_script()
    undo = ExitStack()
    undo.callback(_probe.stop)
    undo.callback(end_script)
    _attached = os.getpid(), undo


def end_script() -> None:
    if not _probe.is_asleep():
        _progress.note_optimizers()
        _probe.end_run(vars(sys.modules["__main__"]))


def detach() -> None:
    """Sends the last figures and stops measuring."""
    global _attached
    if _attached and is_attached():
        undo, _attached = _attached[1], None
        with reported("detach"):
            undo.close()


def allocated_bytes() -> dict[str, int]:
    """The bytes in tensors on each device in use, such as `{"cuda:0": 512}`."""
    return dict(_probe.allocated())


def detach_at_exit() -> None:
    # The program has ended, so a Ctrl-C during the last heap snapshot has nothing to interrupt.
    with suppress(KeyboardInterrupt):
        detach()


def _stop_watching_collections() -> None:
    gc.callbacks[:] = [callback for callback in gc.callbacks if callback is not _probe.on_collection]


def _library_folders() -> list[str]:
    paths = sysconfig.get_paths()
    folders = [paths[name] for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    return [*folders, os.path.dirname(os.__file__), os.path.dirname(__file__)]
