"""Notices a launcher that, finding one GPU, quietly starts fewer processes than it was asked for."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from vramlens._simulation import imports

_asked = 1


def watch() -> None:
    imports.after("accelerate.utils.launch", _watch_accelerate)


def _watch_accelerate(launch: ModuleType) -> None:
    """By then the arguments have what the configuration file says too."""
    prepare = getattr(launch, "prepare_simple_launcher_cmd_env", None)
    if prepare is None:
        return

    @functools.wraps(prepare)
    def prepare_one_process(args: Any) -> Any:
        global _asked
        _asked = max(int(getattr(args, name, None) or 1) for name in ("num_processes", "num_machines"))
        return prepare(args)

    launch.prepare_simple_launcher_cmd_env = prepare_one_process  # type: ignore[attr-defined]


def found() -> dict[str, Any]:
    return {"processes_asked": _asked} if _asked > 1 else {}
