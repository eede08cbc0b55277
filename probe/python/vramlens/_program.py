"""Finds the `vramlens` command that was installed with this package."""

from __future__ import annotations

from pathlib import Path


def program() -> Path:
    """It is beside the package after `pip --target`, and otherwise above `lib/python3.x/site-packages`."""
    package = Path(__file__).resolve().parent
    for prefix in package.parents[:4]:
        if (found := prefix / "bin" / "vramlens").is_file():
            return found
    raise FileNotFoundError(f"the vramlens command was not installed with {package}: install it with pip, without -e")
