"""`%vramlens` and `%%vramlens`."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from typing import Any

from vramlens import _probe
from vramlens._outputs import Outputs
from vramlens._release import release

# Of the shell that the probe is attached to.
outputs: Outputs | None = None


def register(shell: Any, own: Outputs, undo: ExitStack) -> None:
    global outputs
    outputs = own
    undo.callback(_forget_outputs)

    def vramlens(line: str) -> None:
        """Shows where GPU memory went.

        %vramlens report    findings, timeline and annotated source of all cells so far
        %vramlens holders   what holds the memory
        %vramlens release   drops what IPython keeps of it
        %vramlens off       stops measuring

        A cell that begins with %%vramlens gets its annotated source and plot.
        """
        match line.strip():
            case "report":
                own.show_report()
            case "holders":
                print(_holders())
            case "release":
                print(release(shell))
            case "off":
                _switch_off(shell)
            case _:
                print("usage: %vramlens report | holders | release | off", file=sys.stderr)

    shell.register_magic_function(vramlens)
    undo.callback(shell.magics_manager.magics["line"].pop, "vramlens", None)


def _forget_outputs() -> None:
    global outputs
    outputs = None


def _switch_off(shell: Any) -> None:
    shell.extension_manager.loaded.discard("vramlens")
    sys.modules["vramlens"].detach()
    print("vramlens is off. %load_ext vramlens starts it again.")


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
