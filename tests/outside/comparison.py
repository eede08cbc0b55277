"""Runs a program alone and then under `vramlens run` in stress mode, and says where the two differ."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from support.machine import any_gpu, no_gpu, vramlens

PROGRAMS = Path(__file__).parent / "programs"


@dataclass
class Job:
    """`program` is in `programs/`, and prints one line for each case. `stress` is the probe's share of the time."""

    program: str
    arguments: list = field(default_factory=list)
    on_gpu: bool = False
    stress: int = 50
    env: dict = field(default_factory=dict)
    # Goes before Python in both runs, since valgrind offers other vector instructions than the machine.
    checker: list = field(default_factory=list)
    # In seconds, for each next line of output.
    patience: int = 240

    def __str__(self):
        return " ".join(map(str, [self.program, *self.arguments, *["(GPU)"] * self.on_gpu, *self.env]))


@dataclass
class Comparison:
    cases: int
    looks: int
    lost: int
    differences: list


def _wait(process, output, patience):
    written = None
    while written != (written := output.stat().st_size):
        with suppress(subprocess.TimeoutExpired):
            return process.wait(patience)
    return "a hang"


def _outcome(job, before, env):
    """The exit status, then each line of output, with what it wrote to standard error."""
    with tempfile.TemporaryDirectory() as folder:
        work, output, errors, looks = (Path(folder, name) for name in ("work", "output", "errors", "looks"))
        work.mkdir()
        line = [*before, sys.executable, PROGRAMS / "host.py", looks, PROGRAMS / job.program, *map(str, job.arguments)]
        env = {**(any_gpu(folder) if job.on_gpu else no_gpu()), "OMP_NUM_THREADS": "1", **job.env, **env}
        with output.open("w") as out, errors.open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            process = subprocess.Popen(line, cwd=work, env=env, start_new_session=True, **streams)
        try:
            status = _wait(process, output, job.patience)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        lines = [f"ended with {status}", *output.read_text(errors="replace").splitlines()]
        return lines, errors.read_text(errors="replace"), json.loads(looks.read_text()) if looks.exists() else {}


def compare(job):
    alone, errors, _ = _outcome(job, job.checker, {})
    if alone[0] != "ended with 0":
        return Comparison(0, 0, 0, [f"alone, it {alone[0]}", errors[-2000:]])
    runner = [vramlens(), "run", "--output", os.devnull, *job.checker]
    measured, errors, looks = _outcome(job, runner, {"VRAMLENS_STRESS": str(job.stress)})
    differences = [f"- {line}" for line in alone if line not in measured]
    differences += [f"+ {line}" for line in measured if line not in alone]
    if not differences and measured != alone:
        differences.append("the lines came in another order")
    if differences:
        differences.append(errors[-4000:])
    differences += [line for line in errors.splitlines() if "the probe switched itself off" in line]
    if looks.get("count", 0) == looks.get("lost", 0):
        differences.append("the probe never got a look")
    return Comparison(len(alone) - 1, looks.get("count", 0), looks.get("lost", 0), differences)
