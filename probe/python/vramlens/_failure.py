"""Keeps the probe's own errors out of the user's program."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from vramlens import _probe


def say(line: str | None) -> None:
    """The program may have closed its standard error, or have none."""
    if line:
        with suppress(Exception):
            sys.stderr.write(line + "\n")


@contextmanager
def reported(what: str) -> Iterator[None]:
    """Turns an error into one line on standard error."""
    try:
        yield
    except Exception as error:
        say(f"vramlens: could not {what}: {error}")


@contextmanager
def essential(what: str) -> Iterator[None]:
    """An error switches the probe off, since its figures could no longer be trusted."""
    try:
        yield
    except Exception as error:
        say(_probe.switch_off(f"could not {what}: {error}"))
