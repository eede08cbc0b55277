"""Runs the benchmarks named on the command line: `latency`, `overhead`, `nvml`, `check`, `keystroke`."""

import importlib
import os
import platform
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from support.machine import any_gpu, has_real_gpu

with tempfile.TemporaryDirectory() as folder:
    os.environ["VRAMLENS_RUNTIME_DIR"] = folder
    gpu = "real" if has_real_gpu() else "SIMULATED"
    print(f"{gpu} GPU, {os.cpu_count()} cores, Python {platform.python_version()}, torch {metadata.version('torch')}")
    for name in sys.argv[1:]:
        importlib.import_module(f"benchmarks.{name}").main(any_gpu(folder), Path(folder))
