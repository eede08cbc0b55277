"""A program does the same with the probe as without."""

import shutil
import subprocess
import sys

from support.machine import PROGRAMS
from support.runs import run


def test_output_lifetimes_and_tracebacks_are_the_same_and_the_census_runs_no_user_code(tmp_path, device, device_env):
    path = tmp_path / shutil.copy(PROGRAMS / "awkward.py", tmp_path)
    alone = subprocess.check_output([sys.executable, path.name, device], cwd=tmp_path, env=device_env, text=True)
    measured = run(path, device_env, device)
    assert "freed True True" in alone
    assert "collected True" in alone
    assert measured.done.stdout == alone
    assert [found["holder"] for found in measured.report["findings"]] == ["Knot.tensors", "kept"]


def test_attaching_twice_and_again_after_detaching(device, device_env):
    code = f"""
import torch, vramlens
for _ in range(2):
    vramlens.attach(); vramlens.attach()
    x = torch.empty(1024, dtype=torch.uint8, device="{device}")
    print(vramlens.allocated_bytes())
    vramlens.detach()
    del x
"""
    printed = subprocess.check_output([sys.executable, "-X", "dev", "-c", code], env=device_env, text=True)
    assert printed.splitlines() == [str({device: 1024})] * 2
