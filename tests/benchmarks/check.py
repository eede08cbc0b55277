"""How many lines a second `vramlens check` gets through, on the sources of installed libraries."""

import statistics
import time
from importlib.util import find_spec
from pathlib import Path

from support.runs import command

LIBRARIES = ("torchvision", "torch_geometric", "torchmetrics", "lightning", "transformers")
ROUNDS = 5


def main(env, folder):
    roots = [Path(spec.origin).parent for spec in map(find_spec, LIBRARIES) if spec]
    lines = sum(file.read_bytes().count(b"\n") for root in roots for file in root.rglob("*.py"))
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        done = command("check", *roots, cwd=folder, env=env)
        seconds.append(time.perf_counter() - start)
    names = ", ".join(root.name for root in roots)
    print(f"check of {lines:,} lines ({names}): {lines / statistics.median(seconds):,.0f} lines a second")
    print(f"  {done.stdout.splitlines()[-1]}")
