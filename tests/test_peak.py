"""What fills a device at its peak, through `vramlens.measure()`, and from PyTorch's own snapshots."""

import json
import pickle
import shutil
import subprocess
import sys

import pytest
from support.machine import MIB, PROGRAMS, SMALL_WORKSPACE
from support.runs import command

ANYWHERE = [
    "plain",
    "frozen",
    "shared",
    "checkpointed",
    "wide",
    "inference",
    "evaluated",
    "teacher_and_student",
    "deep",
]
ON_CPU = [*ANYWHERE, "distributed", "compiled"]
ON_GPU = [
    *ANYWHERE,
    *["autocast", "wide_one_by_one", "many_words", "many_words_in_parts", "inference_deleting", "traced", "too_big"],
    "selected",
]
SOURCE = (PROGRAMS / "peaks.py").read_text().splitlines()
BLOCK = 4 * (2 * 128 * 512 + 512 + 128)
WEIGHTS = 4 * BLOCK + 4 * 128 * 16


def line_of(marker):
    (number,) = [number for number, text in enumerate(SOURCE, 1) if text.endswith(f"# {marker}")]
    return number


class Results:
    def __init__(self, folder, device):
        self.folder, self.device, self.rows = folder, device, 512 if device == "cpu" else 8192
        self.reports = json.loads((folder / "results.json").read_text())

    def peak(self, name):
        if name not in self.reports:
            pytest.skip(f"not run on {self.device}")
        return next(peak for peak in self.reports[name]["peaks"] if peak["device"] == self.device)

    def modules(self, name):
        return {module["path"]: module for module in self.peak(name)["modules"]}

    def line(self, name, marker):
        lines = self.reports[name]["lines"]
        return next(line for line in lines if (line["line"], line["device"]) == (line_of(marker), self.device))


@pytest.fixture(scope="module")
def results(device, device_env, tmp_path_factory):
    folder = tmp_path_factory.mktemp("peaks")
    shutil.copy(PROGRAMS / "peaks.py", folder)
    line = [sys.executable, "peaks.py", device, *(ON_CPU if device == "cpu" else ON_GPU)]
    env = device_env | SMALL_WORKSPACE
    done = subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return Results(folder, device)


def test_each_split_adds_up_to_the_peak(results):
    for name, report in results.reports.items():
        (totals,) = [device for device in report["devices"] if device["id"] == results.device]
        assert results.peak(name)["bytes"] == totals["peak_bytes"] == (report.get("by_torch") or totals["peak_bytes"])
        for peak in report["peaks"]:
            sums = [sum(row["bytes"] for row in peak[split]) for split in ("modules", "sources")]
            assert [sum(peak["kinds"].values()), *sums] == [peak["bytes"]] * 3, name


def test_training_is_split_by_kind_module_line_and_tensor(results):
    peak, modules, hidden = results.peak("plain"), results.modules("plain"), 4 * results.rows * 512
    assert (peak["file"], peak["line"], peak["phase"]) == ("peaks.py", line_of("backward"), "backward")
    assert peak["kinds"]["parameters"] == WEIGHTS
    assert peak["kinds"]["optimizer"] == pytest.approx(2 * WEIGHTS, abs=100)
    assert (modules["model.layers.0.act"]["class"], modules["model.layers.0.act"]["bytes"]) == ("GELU", hidden)
    own = 4 * (128 * 512 + 512)
    assert modules["model.layers.0.up"]["bytes"] == pytest.approx(hidden + 3 * own, abs=10)
    (source,) = [source for source in peak["sources"] if source["line"] == line_of("up")]
    assert (source["file"], source["library"], source["bytes"] // hidden) in [("peaks.py", False, n) for n in (4, 5)]
    largest = peak["tensors"][0]
    assert (largest["shape"], largest["dtype"], largest["kind"]) == ([results.rows, 512], "float32", "activations")
    assert largest["bytes"] == largest["count"] * hidden >= 7 * hidden
    assert results.reports["plain"]["steps"] == 3


def test_the_optimizers_step_has_gradients_and_temporaries(results):
    peak, kinds = results.peak("wide"), results.peak("wide")["kinds"]
    assert (peak["line"], peak["phase"]) == (line_of("step"), "optimizer")
    assert kinds["gradients"] == kinds["parameters"] == pytest.approx(kinds["temporaries"], abs=100)
    of_layer = results.modules("wide")["model.layers.3.down"]["kinds"]
    assert of_layer["gradients"] == of_layer["parameters"] == pytest.approx(of_layer["optimizer"] / 2, abs=10)


def test_frozen_layers_have_only_parameters(results):
    kinds = results.modules("frozen")["model.layers.1.up"]["kinds"]
    assert {kind for kind, size in kinds.items() if size} == {"parameters"}
    assert results.peak("frozen")["kinds"]["parameters"] == WEIGHTS


def test_a_shared_weight_is_counted_once_for_its_first_module(results):
    modules = results.modules("shared")
    assert [modules[f"model.layers.{n}.up"]["kinds"]["parameters"] for n in (0, 1)] == [4 * 129 * 512, 4 * 512]


def test_a_checkpoint_has_the_activations_of_one_layer(results):
    inputs, one_layer = 4 * 4 * results.rows * 128, 2 * 4 * results.rows * 512
    assert inputs / 2 < results.peak("checkpointed")["kinds"]["activations"] <= 1.05 * (inputs + one_layer)


def test_a_model_is_named_by_the_way_to_it(results):
    assert results.modules("teacher_and_student")["models['teacher'].head"]["bytes"] == 4 * 128 * 16


def test_ddp_adds_buckets_and_no_name(results):
    assert results.peak("distributed")["kinds"]["gradients"] >= WEIGHTS
    assert "model.layers.0.act" in results.modules("distributed")


def test_a_compiled_region_counts_for_its_module(results):
    modules = results.modules("compiled")
    assert modules["model.layers.2"]["kinds"]["activations"] >= 2 * 4 * results.rows * 512
    assert all(path is None or path.startswith("model") for path in modules)


def test_a_recursion_keeps_its_figures(results):
    assert (
        results.peak("deep")["sources"][0] | {"line": line_of("deep"), "bytes": 301 * MIB}
        == results.peak("deep")["sources"][0]
    )
    assert results.line("deep", "deep")["allocated_bytes"] == MIB


def test_a_line_has_its_usual_figures_and_its_sum_over_a_step(results):
    hidden, up = 4 * results.rows * 512, results.line("evaluated", "up")
    usual = up["usual"]
    assert (up["allocated_bytes"], usual["allocated_bytes"], usual["more_in"]) == (4 * hidden, hidden, "evaluation")
    assert (usual["step_executions"], usual["step_bytes"]) == (4, 4 * hidden)
    step = results.line("wide", "step")
    assert (step["usual"]["allocated_bytes"], step["usual"]["more_in"]) == (0, "first_call")


@pytest.mark.parametrize(
    ("advice", "before", "after"),
    [
        ("checkpointing", "plain", "checkpointed"),
        ("mixed-precision", "plain", "autocast"),
        ("optimizer-temporaries", "wide", "wide_one_by_one"),
        ("float32-logits", "many_words", "many_words_in_parts"),
        ("previous-step", "inference", "inference_deleting"),
    ],
)
def test_advice_saves_about_what_it_says_and_then_goes(results, advice, before, after):
    if results.device == "cpu":
        pytest.skip("the CPU's programs are too small for advice")
    before, after = results.peak(before), results.peak(after)
    (given,) = [each for each in before["advice"] if each["id"] == advice]
    assert before["bytes"] - after["bytes"] == pytest.approx(given["saves_bytes"], rel=0.3)
    assert advice not in [each["id"] for each in after["advice"]]


def test_a_result_that_is_resized_has_its_shape(results):
    largest = next(it for it in results.peak("selected")["tensors"] if 1000 in (it["shape"] or []))
    assert (largest["shape"], largest["dtype"]) == ([1000, 4096], "float16")


def test_a_failure_names_its_tensor_and_the_activations(results):
    failed = results.peak("too_big")["failed"]
    assert (failed["shape"], failed["dtype"]) == ([1 << 15, 1 << 22], "float32")
    (found,) = [found for found in results.reports["too_big"]["findings"] if found["kind"] == "oom"]
    assert "for a tensor of float32 [32768, 4194304]" in found["message"]
    assert "of saved activations)" in found["message"]
    assert "`model.layers.0–3.act` (GELU, 256 MiB)" in found["message"]


def test_pytorchs_snapshot_gives_the_same_split(results):
    live = results.peak("traced")
    done = command("report", "--format", "json", "snapshot.pickle", cwd=results.folder)
    (peak,) = json.loads(done.stdout)["peaks"]
    assert peak["bytes"] == pytest.approx(live["bytes"], rel=0.02)
    for kind in ("parameters", "optimizer", "activations", "temporaries"):
        assert peak["kinds"][kind] == pytest.approx(live["kinds"][kind], rel=0.05), kind
    assert (peak["sources"][0]["line"], peak["sources"][0]["library"]) == (live["sources"][0]["line"], False)
    gated = command("report", "--fail-on", "leak", "snapshot.pickle", cwd=results.folder)
    assert (gated.returncode, "leaks are not looked for" in gated.stdout, "No leak" in gated.stdout) == (1, True, False)


class Hostile:
    def __reduce__(self):
        return open, ("ran", "w")


EMPTY = pickle.dumps({"segments": [], "device_traces": [[]]})
CYCLIC = {"segments": [], "device_traces": []}
CYCLIC["segments"].append(CYCLIC)


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (pickle.dumps({"segments": [Hostile()], "device_traces": []}), "is not a snapshot made by"),
        (pickle.dumps([1, 2]), "is not a snapshot made by"),
        (b"PK\x03\x04 a checkpoint", "is not a snapshot made by|ends early"),
        (EMPTY[:-9], "ends early"),
        (pickle.dumps(CYCLIC), "is not a snapshot made by"),
        (EMPTY, "has no GPU memory in it"),
    ],
    ids=["hostile", "foreign", "zip", "cut", "cyclic", "empty"],
)
def test_a_bad_pickle_gets_an_error_and_runs_nothing(content, error, tmp_path):
    (tmp_path / "bad.pickle").write_bytes(content)
    done = command("report", "bad.pickle", cwd=tmp_path)
    assert (done.returncode, any(f"bad.pickle {part}" in done.stderr for part in error.split("|"))) == (2, True), (
        done.stderr
    )
    assert not (tmp_path / "ran").exists()
