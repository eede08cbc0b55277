"""Slowdown with the probe attached and a server sampling NVML, from rounds that alternate within one process."""

import statistics
import subprocess
import sys

from support.editor import Editor
from support.machine import PROGRAMS

ROUNDS = 7


def main(env, folder):
    editor = Editor(env)
    for workload in ("mlp", "resnet", "transformer", "python"):
        line = [sys.executable, PROGRAMS / "timed_rounds.py", workload]
        with subprocess.Popen(line, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
            editor.open_file(PROGRAMS / "timed_rounds.py")
            rounds = [[seconds(program, mode) for mode in ("plain", "probed", "plain")] for _ in range(ROUNDS)]
        slowdown = statistics.median(2 * probed / (before + after) for before, probed, after in rounds)
        noise = statistics.median(abs(after / before - 1) for before, _, after in rounds)
        print(f"{workload}: {slowdown:.3f}x (two plain rounds differ by {noise:.1%})", flush=True)
    editor.close()


def seconds(program, mode):
    print(mode, file=program.stdin, flush=True)
    return float(program.stdout.readline())
