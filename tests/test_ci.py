"""The pytest plugin, SARIF and the pre-commit hook. The gates are tested with the recordings."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.machine import TESTS, no_gpu, vramlens
from support.runs import command, notebook, run, script

LEAKY = "import torch\nnet = torch.nn.Linear(1, 1)\nys = []\nfor x in xs:\n    ys.append(net(x))\n"

MARKED = """\
import pytest, torch, vramlens

everything = []

@pytest.fixture
def model():
    return torch.nn.Linear(2048, 2048).to(DEVICE)

@pytest.mark.vramlens_no_leak
@pytest.mark.parametrize("keep", [list.append, lambda kept, y: None], ids=["leaks", "clean"])
def test_global(model, keep):
    for _ in range(20):
        y = model(torch.ones(256, 2048, device=DEVICE))
        if keep is list.append:
            everything.append(y)

@pytest.mark.vramlens_no_leak
def test_local_leaks(model):
    outputs = []
    for _ in range(40):
        outputs.append(model(torch.ones(256, 2048, device=DEVICE)))

@pytest.mark.vramlens_max_peak("8 MiB")
@pytest.mark.parametrize("mib", [8, 12])
def test_peak(model, mib):
    torch.empty(mib << 18, device=DEVICE)

@pytest.mark.vramlens_max_peak("lots")
def test_bad_limit():
    pass

@pytest.mark.vramlens_max_peak(0)
def test_own_failure():
    torch.empty(1, device=DEVICE)
    raise ValueError("its own")

def test_unmarked_is_not_measured():
    x = torch.empty(1)
    assert vramlens.allocated_bytes() == {}
"""


def test_markers_fail_the_tests_that_leak_or_go_over(tmp_path, device, device_env):
    script(tmp_path, MARKED.replace("DEVICE", repr(device)), "test_marked.py")
    line = [sys.executable, "-m", "pytest", "--strict-markers", "--junit-xml", "out.xml"]
    done = subprocess.run(line, cwd=tmp_path, env=device_env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1, done.stdout + done.stderr
    cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    failures = {case.get("name"): "".join(case.itertext()) for case in cases}
    assert [name for name, why in failures.items() if not why] == [
        "test_global[clean]",
        "test_peak[8]",
        "test_unmarked_is_not_measured",
    ]
    assert "test_marked.py:15: warning: leak" in failures["test_global[leaks]"]
    assert "`outputs`" in failures["test_local_leaks"]
    assert f"Tensors on {device} rose by 12 MiB, over the limit of 8 MiB" in failures["test_peak[12]"]
    assert '"lots" is not a size' in failures["test_bad_limit"]
    assert "its own" in failures["test_own_failure"]


def test_a_gate_that_could_not_be_checked_trips(tmp_path):
    script(tmp_path, "")
    done = command("run", "--python", shutil.which("true"), "--fail-on", "leak", "train.py", cwd=tmp_path, env=no_gpu())
    assert done.returncode == 1
    assert "Failed: the run could not be checked, because the probe did not start." in done.stderr


def test_sarif_points_into_scripts_and_into_the_files_of_notebooks(tmp_path):
    script(tmp_path, LEAKY, "my größe.py")
    path = notebook(tmp_path, LEAKY.splitlines(keepends=True))
    path.write_text(json.dumps(json.loads(path.read_text()), indent=1))
    done = command("check", "--format", "sarif", cwd=tmp_path)
    log = json.loads(done.stdout)
    (run,) = log["runs"]
    assert (done.returncode, log["version"]) == (1, "2.1.0")
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["graph-kept-in-container"]
    in_script, in_notebook = (result["locations"][0]["physicalLocation"] for result in run["results"])
    assert in_script == {"artifactLocation": {"uri": "my%20gr%C3%B6%C3%9Fe.py"}, "region": {"startLine": 5}}
    assert "ys.append(net(x))" in path.read_text().splitlines()[in_notebook["region"]["startLine"] - 1]
    (replacement,) = run["results"][0]["fixes"][0]["artifactChanges"][0]["replacements"]
    assert replacement["deletedRegion"]["startColumn"] == len("    ys.append(net(x)") + 1
    assert run["results"][1]["fixes"] == []


def test_the_pre_commit_hook_stops_a_leak_and_heeds_exclusions(tmp_path):
    pytest.importorskip("pre_commit")
    hooks, project = tmp_path / "hooks", tmp_path / "project"
    for folder in hooks, project:
        subprocess.run(["git", "init", "-q", folder], check=True)
    shutil.copy(TESTS.parent / ".pre-commit-hooks.yaml", hooks)
    script(project, LEAKY)
    script(project, LEAKY, "old.py")
    script(project, '[tool.vramlens]\nexclude = ["old.py"]', "pyproject.toml")
    script(project, '{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', "r.ipynb")
    for folder in hooks, project:
        subprocess.run(["git", "add", "."], cwd=folder, check=True)
    subprocess.run(["git", "-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "Add"], cwd=hooks, check=True)
    path = os.pathsep.join([str(Path(vramlens()).parent), os.environ["PATH"]])
    line = [sys.executable, "-m", "pre_commit", "try-repo", hooks, "vramlens-installed"]
    done = subprocess.run(line, cwd=project, env={**os.environ, "PATH": path}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "exit code: 1" in done.stdout
    assert "train.py:5: warning: leak" in done.stdout
    assert "1 warning and 0 notes in" in done.stdout


@pytest.mark.parametrize("ending", ["", ".backward()"])
def test_the_backward_pass_that_a_compiler_traces_is_no_step(tmp_path, device, device_env, ending):
    source = f"""
    import torch
    model = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.Tanh()).to("{device}")
    model = torch.compile(model, backend="aot_eager")
    for _ in range(20):
        model(torch.ones(512, 64, device="{device}")).sum(){ending}
    """
    assert run(script(tmp_path, source), device_env).report["steps"] == 20
