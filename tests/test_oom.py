"""An allocation that fails is explained, on a simulated GPU of 1 GiB of which the context takes 300 MiB."""

import subprocess
import sys
from textwrap import dedent

import pytest
from support.machine import MIB, no_gpu, simulated_gpu
from support.runs import run, script

pytestmark = pytest.mark.gpu

PRELUDE = """\
import torch
from torch import nn
def take(mib): return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
"""


@pytest.fixture
def small_gpu(tmp_path):
    return simulated_gpu(tmp_path, SIMGPU_MIB="1024")


@pytest.fixture
def failure(tmp_path, small_gpu):
    """Runs a program, and checks that its one error is on the line marked `# fails`."""

    def explain(source, status=1):
        path = script(tmp_path, PRELUDE + dedent(source))
        measured = run(path, small_gpu, status=status)
        (found,) = [found for found in measured.report["findings"] if found["severity"] == "error"]
        assert found["kind"] == "oom"
        assert path.read_text().splitlines()[found["line"] - 1].endswith("# fails")
        assert ("OutOfMemoryError" in measured.done.stderr) == bool(status)
        return found

    return explain


def test_a_leak_is_the_cause(failure):
    found = failure("""
    def evaluate(weight, losses):
        while True:
            loss = weight.exp().sum()  # fails
            losses.append(loss)
    evaluate(torch.ones(4 << 20, device="cuda", requires_grad=True), [])
    """)
    assert (found["rule"], found["holder"], found["bytes"]) == ("oom-leak", "losses", 16 * MIB)
    assert (found["related"][0]["line"], found["related"][0]["message"]) == (found["line"] + 1, "The cause is here")


def test_the_memory_is_split_by_what_it_is_for(failure):
    found = failure("""
    import time
    model = nn.Embedding(4096, 4096).cuda()
    optimizer, data = torch.optim.Adam(model.parameters()), take(100)
    def loss(rows):
        hidden = model(torch.zeros(rows, dtype=torch.long, device="cuda")).exp()
        return hidden.repeat(8, 1).sum()  # fails
    loss(1).backward()
    optimizer.step()
    time.sleep(0.5)
    loss(4096)
    """)
    assert (found["rule"], found["bytes"]) == ("oom-too-big", 512 * MIB)
    split = "parameters 64 MiB, gradients 64 MiB, optimizer state 128 MiB, saved activations 32 KiB, other tensors 164"
    assert split in found["message"]
    assert "this process outside PyTorch ≈300 MiB" in found["message"]
    assert "Largest holders: `optimizer.state[…]` (128 MiB of optimizer state), `data` (100 MiB" in found["message"]


def test_fragmentation_is_the_cause_of_a_caught_failure(failure):
    source = """
    take(640)
    pieces = [take(20) for _ in range(32)][::2]
    for _ in range(3):
        try:
            torch.empty(25 << 20, device="cuda")  # fails
        except torch.cuda.OutOfMemoryError:
            pass
    """
    found = failure(source, status=0)
    assert found["rule"] == "oom-fragmentation"
    assert "320 MiB unused, but in 16 pieces of at most 20 MiB" in found["message"]
    assert "It failed: 3 times" in found["message"]


def test_another_process_is_the_cause(failure, small_gpu):
    hog = "import ctypes; ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(64 << 20))"
    command = [sys.executable, "-c", hog + "; print(flush=True); input()"]
    with subprocess.Popen(command, env=small_gpu, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        found = failure("import time; x = take(1); time.sleep(0.5)\ntorch.empty(100 << 20, device='cuda')  # fails")
        other.communicate(b"\n")
    assert found["rule"] == "oom-other-process"
    assert "other processes ≈364 MiB" in found["message"]


def test_one_large_batch_is_the_cause(failure):
    found = failure("""
    model = nn.Sequential(nn.Embedding(8, 4096), nn.Tanh(), nn.Tanh()).cuda()
    for rows in [1000, 1200, 900, 1100] * 3 + [25_000]:
        model(torch.zeros(rows, dtype=torch.long, device="cuda")).sum().backward()  # fails
    """)
    assert found["rule"] == "oom-variable-batch"


def test_a_hook_in_the_backward_pass_is_the_cause(failure):
    found = failure("""
    weight = torch.ones(32 << 20, device="cuda", requires_grad=True)
    weight.register_hook(lambda gradient: gradient.repeat(4).sum() and None)  # fails
    weight.exp().sum().backward()
    """)
    assert found["rule"] == "oom-spike"
    assert [related["line"] for related in found["related"] if related["message"] == "Called from here"] == [7]


def test_the_cpu_runs_out_too(tmp_path):
    path = script(tmp_path, "import torch\ntry:\n    torch.empty(1 << 58)\nexcept RuntimeError:\n    print('caught')")
    (found,) = run(path, no_gpu()).report["findings"]
    assert (found["kind"], found["line"], found["bytes"], found["device"]) == ("oom", 3, 1 << 60, "cpu")
