"""Each kind of edit is applied and run: the program prints the same, and needs less memory."""

import ast
import json
import sys

from support.machine import PROGRAMS, no_gpu
from support.runs import command, script

SOURCE = (PROGRAMS / "cures.py").read_text()
LEAK = """\
import torch
model, kept, total = torch.nn.Sequential(torch.nn.Linear(8, 4096), torch.nn.Tanh()), [], 0
for step in range(12):
    total += model(torch.ones(64, 8)).sum()
print(total.item())
"""


def functions(source):
    """Those that the program calls at its end, each with the line of that call."""
    tree = ast.parse(source)
    calls = {node.value.args[0].func.id: node.lineno for node in tree.body if ast.unparse(node).startswith("print(")}
    return {node.name: (node, calls[node.name]) for node in tree.body if getattr(node, "name", "") in calls}


def needed(report, number, device):
    """What a worker thread has made counts for the calling line only when that frees it."""
    (line,) = [it for it in report["lines"] if (it["line"], it["device"]) == (number, device)]
    return max(line["peak_bytes"], -line["delta_bytes"])


def fix(path, env, *arguments, options=("--fix", "--unsafe-fixes")):
    output = ["--python", sys.executable, "--format", "json", "--output", "report.json"]
    done = command("run", *output, *options, path.name, *arguments, cwd=path.parent, env=env)
    assert done.returncode == 0, done.stderr
    return done, json.loads(path.with_name("report.json").read_text())


def test_each_edit_keeps_the_output_and_lowers_the_peak(tmp_path, device, device_env):
    path = script(tmp_path, SOURCE)
    before, report = fix(path, device_env, device)
    fixed = path.read_text()
    after, later_report = fix(path, device_env, device)
    assert (after.stdout, path.read_text()) == (before.stdout, fixed)
    assert [found["message"] for found in later_report["findings"] if found["severity"] != "information"] == []
    for name, (function, line) in functions(SOURCE).items():
        if (name, device) != ("state_dicts", "cpu"):
            edit = ast.get_docstring(function, clean=False)
            assert fixed.count(edit) > SOURCE.count(edit), name
            assert needed(later_report, functions(fixed)[name][1], device) < needed(report, line, device), name


def test_diff_prints_the_edits_and_changes_nothing(tmp_path):
    path = script(tmp_path, LEAK)
    done = command("run", "--python", sys.executable, "--diff", "--unsafe-fixes", path.name, cwd=tmp_path, env=no_gpu())
    assert "-    total += model(torch.ones(64, 8)).sum()\n" in done.stdout
    assert "(frees " in done.stderr
    assert path.read_text() == LEAK


def test_what_is_left_unfixed_is_said_with_its_reason(tmp_path):
    source = LEAK.replace("print(total.item())", "import json\nprint(json.dumps(total, default=repr)[:4])")
    path = script(tmp_path, source)
    _, report = fix(path, no_gpu(), options=["--fix"])
    assert [note for note in report["notes"] if note.startswith("Left train.py:4") and "--unsafe-fixes" in note]
    assert path.read_text() == source
