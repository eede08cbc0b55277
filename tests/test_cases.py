"""Live runs of the problems in `cases/` that a fix cures. `cargo test` checks all, from recordings."""

import json
import shutil
import sys

import pytest
from support.machine import TESTS, any_gpu, no_gpu
from support.runs import command, run

pytest.importorskip("lightning")

CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(TESTS.glob("cases/*/expect.json"))}
SEEDS = [name for name in CASES if name.startswith("seed-")]
CURED = [
    "cls-token-view",
    "create-graph-input-cycle",
    "ctx-output-attribute",
    "diffusion-sampler",
    "eval-logits-concat",
    "eval-loss-total",
    "hook-registered-per-call",
    "lightning-step-outputs",
    "lru-cache-method",
    "mse-scalar-storage",
    "norm-running-stats",
    "recursive-closure-cycle",
    "rnn-streaming-state",
    "running-loss-input-grad",
    "seed-metric-state",
]
# No edit cures these and keeps their results.
ADVISED = ["seed-fisher-loop"]


def program(name, folder):
    return shutil.copytree(TESTS / "cases" / name, folder / name) / CASES[name]["file"]


def alarms(findings):
    return [found for found in findings if found["severity"] != "information"]


def check(findings, expect):
    if expect["verdict"] == "clean":
        assert alarms(findings) == []
        return
    (found,) = findings
    places = [expect, *expect.get("also", [])]
    assert found["kind"] in ([expect["verdict"], "bounded"] if expect.get("collected") else [expect["verdict"]])
    assert (found["file"], found["cell"], found["line"]) in [
        (place["file"], place["cell"], line) for place in places for line in place["lines"]
    ]
    if expect["holder"] and expect.get("reachable_from_python", True):
        assert any(name in found["holder"] for name in expect["holder"]), found["holder"]
    if expect["growth_bytes_per_iteration"] and not expect.get("nested_loops"):
        assert found["bytes_per_iteration"] == pytest.approx(expect["growth_bytes_per_iteration"], rel=0.25)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in SEEDS if not CASES[name].get("depends_on_values")])
def test_on_the_gpu(name, tmp_path):
    check(run(program(name, tmp_path), any_gpu(tmp_path)).report["findings"], CASES[name])


def test_a_library_that_stores_after_its_callback_is_blamed_on_the_call_into_it(tmp_path):
    name = "seed-lbfgs-history"
    check(run(program(name, tmp_path), no_gpu()).report["findings"], CASES[name])


@pytest.mark.parametrize("name", CURED + ADVISED)
def test_a_leak_is_found_and_then_cured_or_advised_on(name, tmp_path):
    path, output = program(name, tmp_path), tmp_path / "report.json"
    source = path.read_text()
    options = ["--python", sys.executable, "--format", "json", "--output", output, "--fix", "--unsafe-fixes"]
    before = command("run", *options, path.name, cwd=path.parent, env=no_gpu())
    findings = json.loads(output.read_text())["findings"]
    check(findings, CASES[name])
    if name in ADVISED:
        assert (findings[0]["fixes"][0]["safety"], path.read_text()) == ("advice", source)
    else:
        after = run(path, no_gpu())
        assert (after.done.stdout, alarms(after.report["findings"])) == (before.stdout, [])
