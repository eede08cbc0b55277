"""`%vramlens holders` and `%vramlens release`."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

from vramlens import _probe
from vramlens._release import release


def register(shell: Any, undo: ExitStack) -> None:
    def vramlens(line: str) -> None:
        """`%vramlens holders` lists what holds the memory. `%vramlens release` drops what IPython keeps of it."""
        match line.strip():
            case "holders":
                print(_holders())
            case "release":
                print(release(shell))
            case _:
                print("usage: %vramlens holders | release", file=sys.stderr)

    shell.register_magic_function(vramlens)
    undo.callback(shell.magics_manager.magics["line"].pop, "vramlens", None)


def _holders() -> str:
    if reason := _probe.sampled_because():
        return f"Holders are not known, because {reason}."
    rows = _probe.holders()
    if rows is None:
        return "There are too many objects to look through in time."
    if len(rows) == 1:
        return "No tensor holds memory."
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([size.rjust(widths[0]), *map(str.ljust, rest, widths[1:])] for size, *rest in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)
