"""Drops the references that IPython and the interpreter keep without being asked."""

from __future__ import annotations

import gc
import sys
from typing import Any

from vramlens import _probe


def release(shell: Any) -> str:
    """Returns what came back. The user's own variables stay."""
    before = dict(_probe.allocated())
    _forget_outputs(shell)
    _forget_last_error(shell)
    gc.collect()
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        cuda.empty_cache()
    freed = {device: before.get(device, 0) - now for device, now in _probe.allocated()}
    amounts = [f"{_probe.size(amount)} on {device}" for device, amount in freed.items() if amount > 0]
    return f"Dropped the output history, the last error and garbage: {', '.join(amounts) or 'no tensor'} freed."


def _forget_outputs(shell: Any) -> None:
    """`%reset out` leaves copies in the display hook and among the hidden names."""
    outputs, hook = shell.user_ns.get("_oh", {}), shell.displayhook
    recent = ("_", "__", "___")
    for name in [*recent, *(name for name in shell.user_ns_hidden if name[:1] == "_" and name[1:].isdigit())]:
        if name in shell.user_ns_hidden and shell.user_ns_hidden.pop(name) is shell.user_ns.get(name):
            del shell.user_ns[name]
    for name in recent:
        setattr(hook, name, "")
    outputs.clear()


def _forget_last_error(shell: Any) -> None:
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    shell.InteractiveTB.tb = None
    shell.last_execution_result = None
