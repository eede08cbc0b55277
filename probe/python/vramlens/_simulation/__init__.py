"""What a program needs to run on the simulated GPU. Unlike the probe, this changes what it does.

`vramlens run --simulate` starts it in each Python process. Each that uses the GPU leaves a file of facts as it ends.
"""

from __future__ import annotations

import atexit
import os
import re
import sys
from types import ModuleType
from typing import Any, NoReturn

from vramlens._simulation import (
    bytecode,
    facts,
    generation,
    imports,
    kernels,
    launchers,
    library,
    network,
    options,
    plan,
    reads,
    steps,
    trace,
)
from vramlens._simulation.weights import skip_initialising

CUDA_VERSIONS = ("12", "13")


def start() -> None:
    """Called as Python starts, before the probe: so `finish` comes after the probe's last figures."""
    if plan.BYTECODE:
        bytecode.keep_in(plan.BYTECODE)
    network.watch()
    imports.after("torch", _prepare)
    launchers.watch()
    options.inject_into_frameworks()
    kernels.skip_triton()
    generation.end_at_greatest_length()
    atexit.register(finish)
    leave = os._exit

    def _exit(status: int) -> NoReturn:
        try:
            finish()
        finally:
            leave(status)

    os._exit = _exit


def _prepare(torch: ModuleType) -> None:
    if refusal := _refusal(torch):
        facts.save({"refusal": refusal})
        os._exit(2)
    kernels.adapt(torch)
    skip_initialising(torch)
    reads.watch(torch, on_endless=steps.stop_as_endless)
    steps.watch(torch)
    if plan.IS_TRIAL:
        trace.watch(torch)
        options.watch(torch)


def _refusal(torch: Any) -> str | None:
    cuda, version = torch.version.cuda, str(torch.__version__)
    if cuda and cuda.partition(".")[0] in CUDA_VERSIONS:
        return None
    build = f"for CUDA {cuda}" if cuda else "for ROCm" if torch.version.hip else "for the CPU only"
    release = re.split(r"[^\d.]", version)[0].rstrip(".")
    return (
        f"the simulated GPU needs PyTorch for CUDA 12 or 13, and PyTorch {version} is {build}. The build on PyPI "
        f"will do, and needs no driver: {sys.executable} -m pip install --force-reinstall torch=={release}"
    )


def finish() -> None:
    """Saves the facts, once."""
    if facts.are_saved():
        return
    cuda = sys.modules.get("torch.cuda")
    found = network.found() | launchers.found()
    if getattr(cuda, "_initialized", False) and cuda and not cuda._is_in_bad_fork():
        found |= library.found() | reads.found() | steps.found()
        found["unsimulated"] += kernels.used()
        if plan.IS_TRIAL:
            found["trial"] = trace.found(sys.modules["torch"]) | options.found()
    if found:
        facts.save(found)
