"""Shows which line takes GPU memory, and which variable holds on to it.

Importing this package measures nothing: `%load_ext vramlens`, `vramlens run` or an editor attaches the probe.
"""

from __future__ import annotations

from typing import Any

from vramlens._attach import allocated_bytes, attach, detach

__all__ = ["allocated_bytes", "attach", "detach", "load_ipython_extension", "unload_ipython_extension"]


def load_ipython_extension(shell: Any) -> None:
    attach(shell)


def unload_ipython_extension(shell: Any) -> None:
    detach()
