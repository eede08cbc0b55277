"""The pytest plugin. The probe is attached only while a marked test runs."""

from __future__ import annotations

import gc
import sys
import warnings
from collections.abc import Generator
from contextlib import ExitStack, suppress
from typing import Any

import pytest

from vramlens import _attach, _job
from vramlens._companion import Companion

MARKERS = {
    "vramlens_max_peak(size)": "fail if tensors rise by more than this during the test, such as '512MiB'",
    "vramlens_no_leak": "fail if vramlens finds a leak during the test",
}
PATIENCE = 60.0

# Why each test fails, from its call until its report.
_verdicts: dict[str, str] = {}


def pytest_configure(config: pytest.Config) -> None:
    for marker, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{marker}: {meaning}")


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    limit, no_leak = item.get_closest_marker("vramlens_max_peak"), item.get_closest_marker("vramlens_no_leak")
    if not (limit or no_leak):
        yield
        return
    if _attach.was_attached():
        warnings.warn("vramlens already measures this process, so its markers are not checked", stacklevel=1)
        yield
        return
    max_peak = limit and str(next(iter([*limit.args, *limit.kwargs.values()]), ""))
    check = _Check()
    yield
    _verdicts[item.nodeid] = check.verdict(max_peak, bool(no_leak))


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if (verdict := _verdicts.pop(item.nodeid, "")) and report.passed:
        report.outcome, report.longrepr = "failed", verdict


class _Check:
    """Measures from now on. What keeps it from that becomes the verdict, so that no test passes unchecked."""

    def __init__(self) -> None:
        self._server: Companion | None = None
        self._problem: Exception | None = None
        self._measuring = ExitStack()
        try:
            self._server = Companion(command="markers")
            self._measuring.enter_context(_job.led_by_this_process(**self._server.ask("address", PATIENCE)))
        except (OSError, RuntimeError) as error:
            self._problem = error
        self._floor = _attach.allocated_bytes()
        self._older_workers = {pid: _times_run(pid) for pid in _workers_with_pytorch()}

    def verdict(self, max_peak: str | None, no_leak: bool) -> str:
        try:
            self._measuring.close()
            if self._problem or not self._server:
                raise RuntimeError(self._problem)
            busy = [pid for pid, times in self._older_workers.items() if _times_run(pid) != times]
            markers: dict[str, Any] = {"max_peak": max_peak, "no_leak": no_leak}
            return str(self._server.ask("verdict", PATIENCE, floor=self._floor, older_workers=busy, **markers)["text"])
        except (OSError, RuntimeError) as error:
            return f"The test's memory could not be checked: {error}."
        finally:
            if self._server:
                self._server.close()


def _workers_with_pytorch() -> list[int]:
    """A DataLoader's workers are left out, as they only hand their tensors on."""
    import multiprocessing

    pids = {child.pid for child in multiprocessing.active_children() if child.pid}
    loader = getattr(sys.modules.get("torch.utils.data.dataloader"), "_MultiProcessingDataLoaderIter", None)
    if pids and loader:
        loaders = [it for it in gc.get_objects() if issubclass(type(it), loader)]
        pids -= {worker.pid for it in loaders for worker in vars(it).get("_workers", [])}
    return [pid for pid in pids if "/libc10.so" in _read(f"/proc/{pid}/maps")]


def _times_run(pid: int) -> list[str]:
    """These counts stand still while a process waits for work."""
    return [line for line in _read(f"/proc/{pid}/status").splitlines() if "ctxt_switches" in line]


def _read(path: str) -> str:
    with suppress(OSError), open(path, errors="replace") as file:
        return file.read()
    return ""
