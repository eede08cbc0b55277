"""Growth is put down to the right line and holder, whatever holds it."""

import re
import shutil

import pytest
from support.machine import MIB, PROGRAMS
from support.runs import notebook, run, script

DUE = re.compile(r"  # (?!noqa)([a-z-]+): (.+)$")


@pytest.fixture(scope="module")
def measured(tmp_path_factory, device, device_env):
    folder = tmp_path_factory.mktemp("holders")
    return run(folder / shutil.copy(PROGRAMS / "holders.py", folder), device_env, device)


def of(measured, holder):
    (found,) = [found for found in measured.report["findings"] if found["holder"] == holder]
    return found


def test_each_cause_has_one_finding_on_its_line(measured):
    lines = enumerate(measured.path.read_text().splitlines(), 1)
    due = [(number, *match.groups()) for number, text in lines if (match := DUE.search(text))]
    findings = measured.report["findings"]
    assert {(found["line"], found["rule"], str(found["holder"])) for found in findings} == set(due)
    assert [found["bytes_per_iteration"] / MIB for found in findings] == pytest.approx([1] * len(due), rel=0.05)


def test_bounded_growth_names_its_limit_and_level_before_it_gets_there(measured):
    for holder, limit, level in (("window", "maxlen", 100), ("recent", "maxsize", 40), ("ring", "capacity", 50)):
        found = of(measured, holder)
        assert (found["kind"], found["severity"]) == ("bounded", "information")
        assert f"level off at about {level} MiB, because `{limit}` limits it to {level} entries" in found["message"]


def test_a_second_holder_of_the_same_memory_is_a_related_place(measured):
    found = of(measured, "totals")
    assert (found["line"] + 1, "`means` keeps the same memory, and must let go too") in [
        (related["line"], related["message"]) for related in found["related"]
    ]


@pytest.mark.parametrize("collect", ["list", "tuple"])
def test_a_collection_that_is_being_built_is_not_taken_for_the_exit_handlers(tmp_path, device, device_env, collect):
    source = f"""
    import atexit, torch
    model, x = torch.nn.Linear(64, 1024, device="{device}"), torch.ones(256, 64, device="{device}")
    def scores():
        # The collection is always as long as the table of handlers.
        yield from [None] * atexit._ncallbacks()
        for _ in range(80):
            yield model(x).exp().sum()
            atexit.register(int)
    def trials():
        for _ in range(24):
            atexit.register(id, model(x).detach())
    len({collect}(scores()))
    trials()
    """
    findings = run(script(tmp_path, source), device_env).report["findings"]
    assert [(found["line"], found["rule"]) for found in findings] == [
        (8, "no-holder"),
        (12, "exit-handler-keeps-objects"),
    ]


def test_a_helper_modules_global(tmp_path, device, device_env):
    script(tmp_path, "_SEEN = []\ndef log(value):\n    _SEEN.append(value)", "helper.py")
    source = f"""
    import helper, torch
    weight = torch.ones(1 << 18, device="{device}", requires_grad=True)
    for _ in range(12):
        helper.log(weight.exp().sum())
    """
    (found,) = run(script(tmp_path, source), device_env).report["findings"]
    assert (found["file"], found["line"], found["holder"]) == ("helper.py", 3, "_SEEN")


@pytest.mark.gpu
def test_running_a_cell_again_and_again(tmp_path, gpu):
    pytest.importorskip("ipykernel")
    kept, replaced = "trials.append(torch.empty(1 << 20, device='cuda'))", "x = torch.empty(1 << 22, device='cuda')"
    path = notebook(tmp_path, "import torch\ntrials = []", *[kept, replaced] * 4)
    (found,) = run(path, gpu).report["findings"]
    assert (found["kind"], found["holder"], found["cell"], found["line"]) == ("leak", "trials", 8, 1)
    assert "16 MiB after 4 runs of this cell, 4 MiB more with each" in found["message"]
