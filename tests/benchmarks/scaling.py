"""What the probe and the server spend on the usual number of live blocks, stacks and cells, and on ten times that."""

import json
import time

from benchmarks.session import Session
from support.editor import Notebook

LARGE = "shown = torch.empty(1 << 20, device='cuda')\n"
SMALL = "torch.empty(128, device='cuda')"
# Time for the server to catch up.
SETTLING_SECONDS = 1


def blocks(count):
    return [f"{LARGE}for _ in range({count}):\n    kept.append({SMALL})"]


def stacks(count):
    function = "def function():\n" + f"    x = {SMALL}\n" * 10 + "functions.append(function)\n"
    calls = "for function in functions * 20:\n    function()"
    return [f"{LARGE}functions = []\n{function * (count // 10)}{calls}"]


def cells(count):
    return [f"{LARGE}x = {SMALL} + {number}" for number in range(count)]


def main(env, folder):
    for kind, usual in ((blocks, 10_000), (stacks, 500), (cells, 100)):
        for count in (usual, 10 * usual):
            texts = kind(count)
            (folder / "cells.json").write_text(json.dumps(texts))
            with Session(env, lambda editor, texts=texts: Notebook(editor, *texts).cells[0], views=True) as session:
                run = session.run("cells.py", folder / "cells.json")
                next(run)
                time.sleep(SETTLING_SECONDS)
                server = f"server {session.server_seconds():.2f} s and {session.server_mib():.1f} MiB"
                (probe,) = run
            print(f"{count:>7,} {kind.__name__}: probe {probe['seconds']:.2f} s and {probe['mib']:.1f} MiB, {server}")
