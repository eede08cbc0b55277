"""Attaches the probe to each Python process under `vramlens run` or a marked test, and to those that it forks."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from vramlens import _attach, _endings, _probe, _progress
from vramlens._entry import Entry
from vramlens._failure import essential

INCLUDE_VARIABLE = "VRAMLENS_INCLUDE"
# The runner's address again, once a Python of its job has started.
JOINED_VARIABLE = "VRAMLENS_JOINED"
SIMULATION_VARIABLE = "VRAMLENS_SIM_PLAN"

_options: _attach.Options | None = None
_watches_endings = False
# The kernel's cells, as they were at the latest fork.
_cells: list[_probe.NamedCell] = []


def join() -> None:
    """Called as Python starts."""
    global _options
    if SIMULATION_VARIABLE in os.environ:
        from vramlens import _simulation

        _simulation.start()
    entry = Entry()
    included = [*filter(None, os.environ.get(INCLUDE_VARIABLE, "").split(","))]
    if new := [package for package in entry.packages if package not in included]:
        # For the workers, whose command lines do not name it.
        os.environ[INCLUDE_VARIABLE] = ",".join(included := included + new)
    options = _options = _attach.Options(is_worker=entry.is_worker)
    options.included = [package.replace(".", "/") for package in included]
    options.libraries += [os.path.abspath(entry.console_script)] if entry.console_script else []
    is_subprocess, os.environ[JOINED_VARIABLE] = os.environ.get(JOINED_VARIABLE) == options.runner, options.runner or ""
    if entry.is_kernel:
        sys.meta_path.insert(0, _ShellWatcher(lambda shell: _start(options, shell)))
        return
    options.is_deferred = is_subprocess and not entry.is_worker and "ctypes" not in sys.modules
    _start(options)
    if options.is_deferred:
        sys.meta_path.insert(0, _LibraryWatcher(options))
    if entry.is_worker:
        _watch_processes()
    elif entry.command:
        _probe.name_command(entry.command)


def is_joined() -> bool:
    return _options is not None


def _start(options: _attach.Options, shell: Any = None) -> None:
    _attach.start(options, shell)
    _watch_endings(shell)
    _watch_forks()


def _watch_endings(shell: Any = None) -> None:
    global _watches_endings
    if not _watches_endings:
        _watches_endings = True
        _endings.watch(shell)
        _progress.watch_exit()


@functools.cache
def _watch_forks() -> None:
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


@contextmanager
def led_by_this_process(runner: str, bootstrap: str) -> Iterator[None]:
    """Measures this process, and those that it starts within the block."""
    global _options
    import multiprocessing

    path = os.pathsep.join(filter(None, [bootstrap, os.environ.get("PYTHONPATH")]))
    variables = {_attach.RUNNER_VARIABLE: runner, "VRAMLENS_BOOTSTRAP": bootstrap, "PYTHONPATH": path}
    before = {name: os.environ.get(name) for name in variables}
    # Each new process gets a copy of this.
    inherited = multiprocessing.current_process()._config  # type: ignore[attr-defined]
    try:
        os.environ.update(variables)
        inherited[__name__] = _Invitation(runner)
        _options = _attach.Options()
        _watch_forks()
        _attach.start(_options)
        yield
    finally:
        _options = None
        inherited.pop(__name__, None)
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        _attach.detach()


class _Invitation:
    """A fork server's children have its environment, which may be older than the block. They do unpickle this."""

    def __init__(self, runner: str) -> None:
        self._runner = runner

    def __reduce__(self) -> tuple[Any, ...]:
        return _accept, (self._runner,)


def _accept(runner: str) -> None:
    global _options
    if _options and _options.runner == runner:
        return
    with essential("measure a worker"):
        os.environ[_attach.RUNNER_VARIABLE] = runner
        _options = _attach.Options(is_worker=True)
        _attach.restart(_options, []) if _attach.is_attached() else _start(_options)
        _watch_processes()


class _LibraryWatcher:
    """Finds no module. With the standard library alone a process cannot reach a GPU, so its probe may sleep."""

    # Python itself tries these.
    _TRIED = ("usercustomize", "org", "vramlens")

    def __init__(self, options: _attach.Options) -> None:
        self._options = options

    def find_spec(self, name: str, *_args: Any, **_kwargs: Any) -> None:
        package = name.partition(".")[0]
        is_plain = package in self._TRIED or (package in sys.stdlib_module_names and package != "ctypes")
        if self._options.is_deferred and not is_plain:
            self._options.is_deferred = False
            if not self._options.is_worker:
                _probe.wake()
                _probe.begin_script()


class _ShellWatcher:
    """Finds no module. A kernel goes on importing after it has made its shell, and each import is a cue."""

    def __init__(self, on_shell: Callable[[Any], None]) -> None:
        self._on_shell: Callable[[Any], None] | None = on_shell

    def find_spec(self, *_args: Any, **_kwargs: Any) -> None:
        shells = getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None)
        if self._on_shell and (shell := getattr(shells, "_instance", None)):
            on_shell, self._on_shell = self._on_shell, None
            # `vramlens run` reports a process that goes on to use PyTorch without a probe.
            with suppress(Exception):
                on_shell(shell)


def _has_started_cuda() -> bool:
    return bool(getattr(sys.modules.get("torch.cuda"), "_initialized", False))


def _before_fork() -> None:
    if _options and not _has_started_cuda():
        _cells[:] = _probe.named_cells()


def _after_fork() -> None:
    if _options:
        _watch_endings()
    # The child of a process that has started CUDA cannot use a GPU.
    if _options and _attach.was_attached() and not _has_started_cuda():
        with essential("measure a forked process"):
            _options.is_worker = True
            _attach.restart(_options, _cells)
            if "multiprocessing.process" in sys.modules:
                _watch_processes()


def _watch_processes() -> None:
    """A worker of `multiprocessing` shows what it is for only as it begins."""
    from multiprocessing.process import BaseProcess

    def observer(process: Any) -> Any:
        BaseProcess._bootstrap = original  # type: ignore[attr-defined]
        with essential("measure a worker"):
            _begin_worker(process)
        return process._bootstrap

    original = BaseProcess._bootstrap  # type: ignore[attr-defined]
    if not isinstance(original, property):
        # A property, so that the worker's stack has no frame of ours.
        BaseProcess._bootstrap = property(observer)  # type: ignore[attr-defined]


def _begin_worker(process: Any) -> None:
    if not (_options and _attach.is_attached()):
        return
    target = getattr(process, "_target", None)
    name = (getattr(target, "__module__", None), getattr(target, "__name__", None))
    if name == ("torch.utils.data._utils.worker", "_worker_loop"):
        if not _has_started_cuda():
            _options.is_loader = True
            _probe.mark_as_loader_worker()
            _attach.restart(_options, _cells)
        return
    if name == ("torch.multiprocessing.spawn", "_wrap"):
        _probe.set_spawn_index(process._args[1])
    process.run = _probe.Observed(process.run, _endings.note_workers)
