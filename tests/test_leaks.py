"""Warnings are on the storing line and name the holder; their fixes cure them and change no result."""

import re
import shutil
import sys

import pytest
from support.machine import MIB, PROGRAMS, SMALL_WORKSPACE, simulated_gpu
from support.runs import command, run, script

DUE = re.compile(r"  # (\S+) ([a-z-]+)$")


@pytest.fixture(scope="module")
def measured(tmp_path_factory, device, device_env):
    folder = tmp_path_factory.mktemp("loops")
    return run(folder / shutil.copy(PROGRAMS / "loops.py", folder), device_env | SMALL_WORKSPACE, device)


def leaks(measured):
    return [found for found in measured.report["findings"] if found["rule"] != "bounded-growth"]


def test_leaks_and_nothing_else_are_warned_of(measured):
    lines = enumerate(measured.path.read_text().splitlines(), 1)
    due = {number: match.groups() for number, text in lines if (match := DUE.search(text))}
    assert {found["line"]: (found["holder"], found["rule"]) for found in measured.report["findings"]} == due
    for found in leaks(measured):
        assert (found["kind"], found["severity"], found["measured"]) == ("leak", "warning", True)
        assert found["bytes_per_iteration"] == pytest.approx(MIB, rel=0.05)


def test_the_fixes_cure_them_and_change_no_result(measured, device, device_env):
    path = script(measured.path.parent, measured.path.read_text(), "fixed.py")
    command("run", "--python", sys.executable, "--fix", "--unsafe-fixes", path, device, cwd=path.parent, env=device_env)
    for expected in ("(loss.detach())", "(evaluate() * 2).detach()", "[0].clone())"):
        assert expected in path.read_text()
    after = run(path, device_env, device)
    assert (after.done.stdout, leaks(after)) == (measured.done.stdout, [])


def test_detach_is_withheld_where_it_would_break_the_program(tmp_path, device, device_env):
    source = f"""
    import torch
    model = torch.nn.Sequential(torch.nn.Linear(64, 1024), torch.nn.Tanh()).to("{device}")
    terms, pairs = [], []
    for step in range(30):
        terms.append(model(torch.ones(256, 64, device="{device}")).sum())
        pairs.append((step, model(torch.ones(256, 64, device="{device}")).sum()))
    objective = torch.stack(terms).mean()
    torch.autograd.grad(objective, list(model.parameters()))
    """
    findings = run(script(tmp_path, source), device_env).report["findings"]
    assert [(found["holder"], [fix["safety"] for fix in found["fixes"]]) for found in findings] == [
        ("terms", ["advice"]),
        ("pairs", ["safe", "safe"]),
    ]


def test_a_statement_that_stores_plain_numbers_too_is_not_edited(tmp_path, device, device_env):
    source = f"""
    import collections, torch
    model = torch.nn.Sequential(torch.nn.Linear(64, 1024), torch.nn.Tanh()).to("{device}")
    x, totals = torch.ones(256, 64, device="{device}"), collections.defaultdict(float)
    class Meter:
        total = 0
        def update(self, value):
            self.total += value
    losses, seconds = Meter(), Meter()
    for step in range(12):
        losses.update(model(x).sum())
        seconds.update(0.5)
    for step in range(12):
        for name, value in dict(step=step, loss=model(x).sum()).items():
            totals[name] += value
    """
    path = script(tmp_path, source)
    command("run", "--python", sys.executable, "--fix", "--unsafe-fixes", path, cwd=tmp_path, env=device_env)
    assert "losses.update(model(x).sum().detach())" in path.read_text()
    assert "value.detach()" not in path.read_text()
    assert "losses.total" not in [found["holder"] for found in run(path, device_env).report["findings"]]


def test_a_large_data_set_does_not_hide_a_leak(tmp_path, device, device_env):
    source = f"""
    import types, torch
    records = [{{"id": [number]}} for number in range(150_000)]
    numbers = list(range(3_000_000))
    state = types.SimpleNamespace(inner=types.SimpleNamespace(losses=[]))
    weight = torch.ones(1 << 18, device="{device}", requires_grad=True)
    for step in range(12):
        state.inner.losses.append(weight.exp().sum())
    """
    findings = run(script(tmp_path, source), device_env).report["findings"]
    assert [(found["holder"], found["line"]) for found in findings] == [("state.inner.losses", 8)]


def test_the_forecast_is_when_the_gpu_really_fills(tmp_path):
    source = """
    import torch
    weight, losses = torch.ones(4 << 20, device="cuda", requires_grad=True), []
    try:
        for _ in range({steps}):
            losses.append(weight.exp().sum())
    except torch.cuda.OutOfMemoryError:
        print(len(losses))
    """
    env = simulated_gpu(tmp_path, mib=1024)
    fitted = int(run(script(tmp_path, source.format(steps=1000)), env).done.stdout)
    (finding,) = run(script(tmp_path, source.format(steps=20)), env).report["findings"]
    assert finding["message"].endswith(f"At this rate cuda:0 is full in about {fitted - 20} more.")


def test_a_holder_that_one_loop_fills_and_a_later_one_swells(tmp_path, device, device_env):
    source = f"""
    import torch
    model = torch.nn.Linear(512, 1).to("{device}")
    class Data:
        def __init__(self):
            self.views = [{{"image": torch.ones(512, 512, dtype=torch.uint8, device="{device}")}} for _ in range(200)]
        def view(self, index):
            view = self.views[index]
            view["image"] = view["image"].float()
            return view
    def main():
        data = Data()
        for step in range(80):
            model(data.view(step)["image"]).sum().backward()
    main()
    """
    findings = run(script(tmp_path, source), device_env).report["findings"]
    assert [(found["kind"], found["bytes_per_iteration"]) for found in findings] == [("leak", MIB)]
