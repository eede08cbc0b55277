"""Runs the benchmarks named on the command line, or the usual ones. What follows a name goes to it."""

import importlib
import os
import platform
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from support.machine import any_gpu, has_real_gpu

USUAL = [
    "overhead",
    "instructions",
    "attach",
    "snapshots",
    "memory",
    "scaling",
    "server",
    "latency",
    "check",
    "keystroke",
]

parts = []
for word in sys.argv[1:] or USUAL:
    if word in [*USUAL, "soak", "nvml", "published", "card"]:
        parts.append([word])
    elif parts:
        parts[-1].append(word)
    else:
        sys.exit(f"no benchmark is called {word}; there are {', '.join(USUAL)}, soak, nvml, published and card")

with tempfile.TemporaryDirectory() as folder:
    os.environ.update(VRAMLENS_RUNTIME_DIR=folder, IPYTHONDIR=folder, OMP_NUM_THREADS="1")
    gpu = "real" if has_real_gpu() else "SIMULATED"
    print(f"{gpu} GPU, {os.cpu_count()} cores, Python {platform.python_version()}, torch {metadata.version('torch')}")
    for name, *arguments in parts:
        print(f"\n{name}", flush=True)
        importlib.import_module(f"benchmarks.{name}").main(any_gpu(folder), Path(folder), *arguments)
