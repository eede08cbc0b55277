"""Each fix leaves what the program prints as it is, and frees the memory. `run --fix` applies them with care."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support.machine import MIB, PROGRAMS, no_gpu
from support.runs import command, notebook, script

LEAK = """\
import torch
model, total, kept = torch.nn.Sequential(torch.nn.Linear(8, 4096), torch.nn.Tanh()), 0, []
for step in range(12):
    total += model(torch.ones(64, 8)).sum() * 2
    kept.append(model(torch.ones(64, 8)).sum())  # vramlens: ignore
print(total.item())
"""


def test_each_fix_keeps_the_output_and_ends_the_growth(tmp_path, device, device_env):
    if device == "cpu" and not find_spec("lightning"):
        pytest.skip("some programs need Lightning")
    line = [sys.executable, PROGRAMS / "before_and_after.py", device, tmp_path / "results.json"]
    subprocess.run(line, env=device_env, cwd=tmp_path, check=True, timeout=600)
    results = json.loads((tmp_path / "results.json").read_text())
    assert len(results) >= 20
    assert [title for title, (before, after) in results.items() if before["printed"] != after["printed"]] == []
    held = {title: (before["held"], after["held"]) for title, (before, after) in results.items()}
    assert {title: pair for title, pair in held.items() if pair[0] < 4 * MIB or pair[1] > pair[0] / 3} == {}


def test_safe_fixes_leave_correct_programs_correct(tmp_path):
    sections = (PROGRAMS / "correct.txt").read_text().split("\n## ")[1:]
    (_, prelude), *programs = (section.split("\n", 1) for section in sections)
    for folder in ("before", "after"):
        (tmp_path / folder).mkdir()
        for heading, source in programs:
            script(tmp_path / folder, prelude + source, f"{heading}.py")
    command("check", "--fix", "after", cwd=tmp_path)
    line = [sys.executable, PROGRAMS / "run_each.py", "before", "after"]
    printed = json.loads(subprocess.run(line, env=no_gpu(), cwd=tmp_path, check=True, capture_output=True).stdout)
    assert [heading for heading, text in printed["before"].items() if not text or "raised" in text] == []
    assert printed["after"] == printed["before"]
    for path in tmp_path.glob("after/*| fixed.py"):
        assert path.read_text() != (tmp_path / "before" / path.name).read_text(), path.stem


def fix(path):
    options = ["--python", sys.executable, "--format", "json", "--output", "report.json", "--fix", "--unsafe-fixes"]
    done = command("run", *options, path.name, cwd=path.parent, env=no_gpu())
    assert done.returncode == 0, done.stderr
    return json.loads(path.with_name("report.json").read_text())


def test_a_run_fixes_what_it_measured_and_is_not_told_to_ignore(tmp_path):
    pytest.importorskip("ipykernel")
    path = notebook(tmp_path, "size = 1", LEAK)
    before = path.read_text()
    report = fix(path)
    assert [(found["cell"], found["line"]) for found in report["findings"]] == [(2, 4)]
    assert path.read_text() == before.replace("+= model", "+= (model").replace("* 2", "* 2).detach()")
    assert "Applied 1 fix to train.ipynb." in report["notes"]


CHANGES_EARLIER_RESULTS = """\
import torch
class Scorer:
    last = None
    def __call__(self, x):
        if self.last is not None and CHANGES:
            self.last.detach().mul_(2)
        self.last = model(x).sum()
        return self.last
model, scorer, kept = torch.nn.Sequential(torch.nn.Linear(8, 4096), torch.nn.Tanh()), Scorer(), []
for step in range(12):
    kept.append(scorer(torch.ones(64, 8)))
print(float(kept[0]))
"""


@pytest.mark.parametrize(("changes", "call"), [("True", ".detach()"), ("False", ".item()")])
def test_version_counters_tell_whether_a_copy_is_safe_where_source_does_not(changes, call, tmp_path):
    (found,) = fix(script(tmp_path, CHANGES_EARLIER_RESULTS.replace("CHANGES", changes)))["findings"]
    assert [fix["edits"][0]["text"] for fix in found["fixes"] if fix["safety"] == "safe"][:1] == [call]


def test_source_that_is_too_hard_to_follow_costs_only_the_safe_grade(tmp_path):
    aliases = "".join(f"    v{number + 1} = v{number}\n" for number in range(3000))
    source = (
        LEAK.partition("    total +=")[0]
        + f"    v0 = model(torch.ones(64, 8)).sum()\n{aliases}    kept.append(v3000)\n"
    )
    (found,) = fix(script(tmp_path, source))["findings"]
    assert (found["kind"], found["holder"], found["fixes"][0]["safety"]) == ("leak", "kept", "unsafe")


def test_a_file_that_changed_during_the_run_is_left_alone(tmp_path):
    source = LEAK + "with open(__file__, 'a') as file:\n    file.write('# later')\n"
    path = script(tmp_path, source)
    assert "train.py was not fixed: it has changed since it ran." in fix(path)["notes"]
    assert path.read_text() == source + "# later"
