"""Keeps the probe's own errors out of the user's program."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def reported(what: str) -> Iterator[None]:
    """Turns an error into one line on standard error."""
    try:
        yield
    except Exception as error:
        print(f"vramlens: could not {what}: {error}", file=sys.stderr)
