"""Tells whether the code that is still to run leads to an optimizer, so that a run is not stopped before its training.

It decides only whether to wait for steps, which are then observed. It follows names to the objects that they stand for
now, through the user's functions and classes in any file, so what a variable is called makes no difference.
"""

from __future__ import annotations

import dis
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from vramlens._simulation import plan

# Each has a `Trainer`, which makes the optimizer itself, and may not have been imported yet.
FRAMEWORKS = {"transformers", "trl", "lightning", "pytorch_lightning"}

# The names that some code uses, and where it looks them up.
Scope = tuple[set[str], dict[str, Any]]

# By the places of the running frames.
_answers: dict[tuple[tuple[CodeType, int], ...], bool] = {}


def may_make_optimizer(frame: FrameType) -> bool:
    frames = [it for it in _outwards(frame) if not _is_library(it.f_code.co_filename)]
    key = tuple((it.f_code, it.f_lasti) for it in frames)
    if key not in _answers:
        scopes = [(_names(it.f_code, it.f_lasti), {**it.f_globals, **it.f_locals}) for it in frames]
        _answers[key] = _leads_to_optimizer(scopes + _later_cells())
    return _answers[key]


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_library(file: str) -> bool:
    return "-packages/" in file or "/lib/python3" in file or file.startswith("<frozen")


def _names(code: CodeType, after: int = 0) -> set[str]:
    names = set()
    for instruction in dis.get_instructions(code):
        if instruction.offset >= after and not instruction.opname.startswith("STORE"):
            value = instruction.argval
            if isinstance(value, CodeType):
                names |= _names(value)
            elif instruction.opcode not in dis.hasconst:
                names.update(it for it in (value if isinstance(value, tuple) else [value]) if isinstance(it, str))
    return names


def _later_cells() -> list[Scope]:
    shell = sys.modules["IPython"].get_ipython() if plan.CELLS and "IPython" in sys.modules else None
    if not (shell and plan.CELLS):
        return []
    names, begun = set(), {text.strip() for text in shell.history_manager.input_hist_raw}
    for cell in json.loads(Path(plan.CELLS).read_bytes()):
        if cell["source"].strip() not in begun:
            with suppress(SyntaxError, ValueError):
                names |= _names(compile(shell.transform_cell(cell["source"]), "<cell>", "exec"))
    return [(names, shell.user_ns)]


def _leads_to_optimizer(scopes: list[Scope]) -> bool:
    optimizers, seen = sys.modules["torch.optim"], set()
    while scopes:
        names, namespace = scopes.pop()
        packages = {name.partition(".")[0] for name in names}
        for found in _objects(names, namespace):
            if _is_a(found, ModuleType):
                packages.add(str(vars(found).get("__name__")).partition(".")[0])
            elif _is_a(found, type) and _makes_optimizer(found, optimizers.Optimizer):
                return True
            if found is optimizers and "getattr" in names:
                return True
            for function in _functions(found):
                if function.__code__ not in seen and not _is_library(function.__code__.co_filename):
                    seen.add(function.__code__)
                    scopes.append((_names(function.__code__), function.__globals__))
        if packages & FRAMEWORKS and any(name.endswith("Trainer") and name not in namespace for name in names):
            return True
    return False


def _makes_optimizer(kind: type, optimizer: type) -> bool:
    return any(
        it is optimizer or (it.__name__ == "Trainer" and it.__module__.partition(".")[0] in FRAMEWORKS)
        for it in kind.__mro__
    )


def _objects(names: set[str], namespace: dict[str, Any]) -> Iterator[Any]:
    """What the names stand for, also as attributes of each other. No code of the program's runs."""
    pending, seen = [it[name] for it in (namespace, sys.modules) for name in names if name in it], set()
    while pending:
        found = pending.pop()
        if id(found) in seen:
            continue
        seen.add(id(found))
        yield found
        if _is_a(found, ModuleType):
            pending += [vars(found)[name] for name in names if name in vars(found)]
        elif type(found) is dict:
            # A table of optimizers by name.
            pending += [it for it in list(found.values()) if _is_a(it, type)]
        elif not _is_a(found, type):
            pending.append(type(found))


def _functions(found: Any) -> list[FunctionType]:
    members = [it for kind in found.__mro__ for it in vars(kind).values()] if _is_a(found, type) else [found]
    members = [it.__func__ if type(it) in (MethodType, staticmethod, classmethod) else it for it in members]
    functions = [it for it in members if type(it) is FunctionType]
    return functions + [it for own in functions if type(it := vars(own).get("__wrapped__")) is FunctionType]


def _is_a(found: Any, kind: type) -> bool:
    """`isinstance` would ask a lazy proxy for its class."""
    return issubclass(type(found), kind)
