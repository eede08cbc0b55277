"""Installs that work away from the checkout."""

import json
import os
import subprocess
import sys
from importlib import metadata

import pytest
from support.machine import TESTS, no_gpu
from support.runs import script


def test_the_wheel_depends_on_nothing():
    assert not metadata.requires("vramlens")


def test_pip_installs_it_alone_and_it_measures_another_environment(tmp_path):
    """`make test-install` has pip build it from the repository instead, which takes minutes."""
    source = os.environ.get("INSTALL_FROM") or next(TESTS.parent.glob("dist/*.whl"), None)
    if not source:
        pytest.skip("needs the wheel in dist/")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "-q", source], check=True)
    script(tmp_path, "import torch, vramlens\nx = torch.empty(1 << 20)\nprint(vramlens.__file__)")
    line = [tmp_path / "env/bin/vramlens", "run", "--python", sys.executable, "--format", "json", "train.py"]
    done = subprocess.run(line, cwd=tmp_path, env=no_gpu(), capture_output=True, text=True, check=True)
    assert done.stdout.startswith(str(tmp_path / "env"))
    assert [(line["line"], line["allocated_bytes"]) for line in json.loads(done.stderr)["lines"]] == [(2, 4 << 20)]
