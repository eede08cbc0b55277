"""Runs programs through `vramlens run`, and reads its report."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from support.machine import vramlens


def command(*arguments, cwd, env=None, **options):
    line = [vramlens(), *map(str, arguments)]
    return subprocess.run(line, cwd=cwd, env=env, capture_output=True, text=True, timeout=300, **options)


@dataclass
class Run:
    done: subprocess.CompletedProcess
    report: dict
    path: Path

    def line(self, marker, device):
        """The figures of the script's line that ends in `# marker`, or None."""
        lines = self.path.read_text().splitlines()
        (number,) = [number for number, text in enumerate(lines, 1) if text.endswith(f"# {marker}")]
        return self.at(self.path.name, None, number, device)

    def at(self, file, cell, line, device):
        wanted = {"file": file, "cell": cell, "line": line, "device": device}
        return next((entry for entry in self.report["lines"] if wanted.items() <= entry.items()), None)

    def device(self, name):
        (found,) = [device for device in self.report["devices"] if device["id"] == name]
        return found


def run(path, env, *arguments, status=0):
    output = path.with_name("report.json")
    options = ["--python", sys.executable, "--format", "json", "--output", output]
    done = command("run", *options, path.name, *arguments, cwd=path.parent, env=env)
    assert done.returncode == status, done.stderr
    return Run(done, json.loads(output.read_text()), path)


def script(folder, source, name="train.py"):
    (folder / name).write_text(dedent(source))
    return folder / name


def notebook(folder, *sources):
    """A notebook whose cell 0 is markdown."""
    cells = [{"cell_type": "markdown", "metadata": {}, "source": "# Title"}]
    cells += [{"cell_type": "code", "metadata": {}, "outputs": [], "source": source} for source in sources]
    path = folder / "train.ipynb"
    path.write_text(json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}))
    return path
