"""An allocation that fails is explained, on a simulated GPU of 1 GiB of which the context takes 300 MiB."""

import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from textwrap import dedent

import pytest
from support.machine import MIB, PROGRAMS, no_gpu, simulated_gpu
from support.runs import command, run, script

pytestmark = pytest.mark.gpu

PRELUDE = """\
import torch
from torch import nn
def take(mib): return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
"""


@pytest.fixture
def small_gpu(tmp_path):
    return simulated_gpu(tmp_path, mib=1024)


@pytest.fixture
def failure(tmp_path, small_gpu):
    """Runs a program, and checks that its one error is on the line marked `# fails`."""

    def explain(source):
        path = script(tmp_path, PRELUDE + dedent(source))
        measured = run(path, small_gpu, status=1)
        (found,) = [found for found in measured.report["findings"] if found["severity"] == "error"]
        assert found["kind"] == "oom"
        assert path.read_text().splitlines()[found["line"] - 1].endswith("# fails")
        assert "OutOfMemoryError" in measured.done.stderr
        return found

    return explain


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    """The OOMs of `programs/failures.py`, by the comment on their lines. Its recording must give the same."""
    folder = tmp_path_factory.mktemp("failures")
    path, env = (
        shutil.copy(PROGRAMS / "failures.py", folder),
        simulated_gpu(folder, mib=1024, VRAMLENS_SIM_SLACK_MIB="8"),
    )
    options = ["--python", sys.executable, "--record", "run.vramlens", "--format", "json", "--output", "live.json"]
    done = command("run", *options, "failures.py", cwd=folder, env=env)
    assert done.returncode == 0, done.stderr
    recorded = command("report", "--format", "json", "run.vramlens", cwd=folder).stdout
    reports = map(json.loads, [(folder / "live.json").read_text(), recorded])
    live, recorded = ([found for found in report["findings"] if found["kind"] == "oom"] for report in reports)
    assert recorded == live
    comments = [line.partition("  # ")[2] for line in Path(path).read_text().splitlines()]
    for found in live:
        found["related"] = [(comments[it["line"] - 1], it["message"]) for it in found["related"]]
    return {comments[found["line"] - 1]: found for found in live}


@pytest.mark.parametrize(
    ("line", "rule", "words"),
    [
        ("leak", "oom-leak", "a leak in `losses`"),
        ("fragments", "oom-fragmentation", "320 MiB unused, but in 16 pieces of at most 20 MiB"),
        ("fragments", "oom-fragmentation", "It failed: 3 times"),
        ("large batch", "oom-variable-batch", "an unusually large batch"),
        ("hook", "oom-spike", "The cause is a hook"),
        ("backward", "oom-too-big", "asked for 256 MiB"),
        ("temporaries", "oom-spike", "382 MiB of temporary tensors"),
        (
            "slack",
            "oom-too-big",
            "asked for 2 MiB for a tensor of float32 [1], which the driver refused with 8 MiB of 1 GiB left",
        ),
        ("first try", "oom-too-big", "`first` (500 MiB"),
        ("second try", "oom-pinned", "the traceback of an earlier error, which keeps 500 MiB"),
        ("wrapped", "oom-too-big", "larger than all the memory there is"),
        ("capped", "oom-too-big", "has used 200 MiB of the 256 MiB it is allowed"),
        ("private pool", "oom-private-pool", "500 MiB that lies unused in private pools"),
    ],
)
def test_each_cause_is_told(failures, line, rule, words):
    if line == "private pool" and version("torch").startswith("2.2."):
        pytest.skip("this PyTorch has no MemPool")
    assert failures[line]["rule"] == rule
    assert words in failures[line]["message"]


def test_the_cause_and_the_callers_are_related(failures):
    leak = failures["leak"]
    assert (leak["holder"], leak["bytes"], leak["related"][0]) == ("losses", 16 * MIB, ("store", "The cause is here"))
    assert ("hook's caller", "Called from here") in failures["hook"]["related"]


def test_a_failure_that_never_reaches_python_is_none(failures):
    assert "got round" not in failures


def test_the_memory_is_split_by_what_it_is_for(failure):
    found = failure("""
    model = nn.Embedding(4096, 4096).cuda()
    optimizer, data = torch.optim.Adam(model.parameters()), take(100)
    def loss(rows):
        hidden = model(torch.zeros(rows, dtype=torch.long, device="cuda")).exp()
        return hidden.repeat(8, 1).sum()  # fails
    loss(1).backward()
    optimizer.step()
    loss(4096)
    """)
    assert (found["rule"], found["bytes"]) == ("oom-too-big", 512 * MIB)
    split = "parameters 64 MiB, gradients 64 MiB, optimizer state 128 MiB, saved activations 32 KiB, other tensors 164"
    assert split in found["message"]
    assert "this process outside PyTorch ≈300 MiB" in found["message"]
    assert "Largest holders: `optimizer.state[…]` (128 MiB of optimizer state), `data` (100 MiB" in found["message"]


def test_activations_that_no_variable_leads_to_are_not_taken_for_temporaries(failure):
    found = failure("""
    model = nn.Sequential(nn.Linear(8, 1024), *(nn.Tanh() for _ in range(6))).cuda()
    model(torch.ones(25_600, 8, device="cuda")).repeat(2, 1).sum().backward()  # fails
    """)
    assert (found["rule"], "saved activations 60" in found["message"]) == ("oom-too-big", True)
    assert "a smaller batch, mixed precision or activation checkpointing" in found["fixes"][0]["title"]


def test_a_holder_that_shares_some_of_its_memory_is_listed_once(failure):
    found = failure("""
    weight = torch.ones(1, device="cuda", requires_grad=True)
    total = weight.expand(50 << 20).exp().sum()
    loss = weight.expand(25 << 20).exp().sum()
    total += loss
    torch.empty(600 << 18, device="cuda")  # fails
    """)
    assert "Largest holders: `total` (300 MiB of saved activations)." in found["message"]


def test_another_process_is_the_cause(failure, small_gpu):
    hog = "import ctypes; ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(64 << 20))"
    line = [sys.executable, "-c", hog + "; print(flush=True); input()"]
    with subprocess.Popen(line, env=small_gpu, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        found = failure("torch.empty(100 << 20, device='cuda')  # fails")
        other.communicate(b"\n")
    assert found["rule"] == "oom-other-process"
    assert f"(PID {other.pid})" in found["message"]
    assert "other processes ≈364 MiB" in found["message"]


def test_the_cpu_runs_out_too(tmp_path):
    path = script(tmp_path, "import torch\ntry:\n    torch.empty(1 << 58)\nexcept RuntimeError:\n    print('caught')")
    (found,) = run(path, no_gpu()).report["findings"]
    assert (found["kind"], found["line"], found["bytes"], found["device"]) == ("oom", 3, 1 << 60, "cpu")
