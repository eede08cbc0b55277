"""`vramlens run --simulate`: it gives all of vramlens, and leaves no trace."""

import json
import os
import socket
import subprocess
import sys

import pytest
from support.machine import MIB, no_gpu, vramlens
from support.runs import command, notebook, script

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
TRAINING = """
import os, torch
from torch import nn
model = nn.Sequential(nn.Conv2d(3, 64, 3), nn.BatchNorm2d(64), nn.Flatten(), nn.Linear(64 * 30 * 30, 512)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
kept = []
while True:
    out = torch.compile(model)(torch.randn(64, 3, 32, 32, device="cuda"))
    loss = out.square().mean()
    assert torch.isfinite(loss)
    kept.append(torch.empty(1 << 20, device="cuda"))
    loss.backward()
    optimizer.step()
    print(len(kept), loss.item())
"""


def simulate(folder, *arguments, memory="2GiB", env=None):
    return command("run", "--simulate", memory, "--python", sys.executable, *arguments, cwd=folder, env=env or no_gpu())


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_it_ends_after_the_steps_with_findings_gates_and_a_recording_that_say_simulated(tmp_path):
    script(tmp_path, TRAINING)
    options = ["--steps", 12, "--fail-on", "leak", "--record", "run.vramlens", "--format", "json", "--output", "r.json"]
    done = simulate(tmp_path, *options, "train.py")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "12 0.0"), done.stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["simulated"], report["steps"], report["endings"], report["missing"]) == (True, 12, [], [])
    assert [(it["kind"], it["holder"], it["line"]) for it in report["findings"]] == [("leak", "kept", 11)]
    gpu = report["devices"][0]
    assert (gpu["capacity_bytes"], gpu["outside_bytes"]) == (2048 * MIB, 300 * MIB)
    assert all(word in " ".join(report["notes"]) for word in ("12 optimizer steps", "cuDNN", "torch.compile"))
    assert not any("vramlens" in (source["file"] or "") for source in report["peaks"][0]["sources"])
    assert command("report", "run.vramlens", cwd=tmp_path).stdout.startswith("Simulated: no real GPU was used")


@pytest.mark.parametrize("user", [[], NOBODY], ids=["oneself", "nobody"])
def test_it_sees_the_files_and_changes_none(tmp_path, user):
    if user and os.geteuid() != 0:
        pytest.skip("only root can be another user")
    work, home = (tmp_path / name for name in ("my work, é: 1", "home"))
    for folder in (work / "runs", home):
        folder.mkdir(parents=True)
        (folder / "old").write_text("real")
    if user:
        subprocess.run(["chown", "-R", "65534:65534", work, home], check=True)
        for folder in (tmp_path, *tmp_path.parents[:-2]):
            folder.chmod(0o755)
    writes = """set -e; cat runs/old; echo zeros > runs/old; echo new > runs/new; rm ~/old; mkdir ~/.cache
        cat runs/old; echo $$ > "/dev/shm/$TRACE"; echo $$ > "/var/tmp/$TRACE"; ls /dev | grep -c nvidia || :"""
    before, trace = contents(tmp_path), f"vramlens-trace-{os.getpid()}"
    line = [*user, vramlens(), "run", "--simulate", "1GiB", "sh", "-c", writes]
    env = {**no_gpu(), "HOME": str(home), "TRACE": trace}
    done = subprocess.run(line, cwd=work, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "realzeros\n0\n"), done.stderr
    assert contents(tmp_path) == before
    assert not any(os.path.exists(f"{folder}/{trace}") for folder in ("/dev/shm", "/var/tmp"))


def test_it_has_only_its_own_loopback_and_says_when_a_download_is_missing(tmp_path):
    source = """
    import socket, sys, urllib.request
    with socket.create_server(("127.0.0.1", 0)) as own, socket.create_connection(own.getsockname()):
        print("own")
    for family, address in (socket.AF_INET, ("127.0.0.1", int(sys.argv[1]))), (socket.AF_UNIX, "service"):
        print(socket.socket(family).connect_ex(address) != 0)
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{sys.argv[1]}/weights.pt")
    """
    script(tmp_path, source)
    with socket.create_server(("127.0.0.1", 0)) as outside, socket.socket(socket.AF_UNIX) as service:
        service.bind(f"/proc/self/fd/{(folder := os.open(tmp_path, os.O_RDONLY))}/service")
        service.listen()
        os.close(folder)
        done = simulate(tmp_path, "train.py", outside.getsockname()[1])
    assert (done.returncode, done.stdout) == (1, "own\nTrue\nTrue\n")
    assert "is not downloaded yet" in done.stderr


def test_where_it_cannot_be_kept_apart_nothing_runs(tmp_path):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces; echo 0 > /proc/sys/user/max_mnt_namespaces; exec "$@"'
    line = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh", vramlens(), "run", "--simulate", "1GiB"]
    done = subprocess.run([*line, "touch", "trace"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, contents(tmp_path)) == (2, {})
    assert "nothing was run" in done.stderr and "user.max_user_namespaces" in done.stderr


def test_a_pytorch_without_cuda_is_told_what_to_install(tmp_path):
    script(
        tmp_path,
        "import types\n__version__ = '2.11.0+cpu'\nversion = types.SimpleNamespace(cuda=None, hip=None)",
        "torch.py",
    )
    script(tmp_path, "import torch\nprint('went on')")
    for done in (simulate(tmp_path, "train.py"), command("fit", "--memory", "1GiB", "train.py", cwd=tmp_path)):
        assert (done.returncode, done.stdout) == (2, "")
        assert "for the CPU only" in done.stderr and "pip install --force-reinstall torch==2.11.0" in done.stderr


def test_a_gate_needs_only_the_steps_that_show_what_it_guards(tmp_path):
    script(tmp_path, TRAINING.replace("kept.append", "id"))
    gates = {"oom": ["--fail-on", "oom"], "peak": ["--max-peak", "1GiB"], "leak": ["--fail-on", "leak,oom"]}
    for steps, failing, reason in [(1, list(gates), "from its second step"), (2, ["leak"], "needs 5 steps")]:
        assert simulate(tmp_path, "--steps", steps, "--record", "run.vramlens", "train.py").returncode == 0
        reports = {name: command("report", *gate, "run.vramlens", cwd=tmp_path) for name, gate in gates.items()}
        assert [name for name, done in reports.items() if done.returncode] == failing
        assert reason in reports["leak"].stdout
        assert reason in command("report", "--compare", "run.vramlens", "run.vramlens", cwd=tmp_path).stdout


def test_what_fails_as_its_workers_are_stopped_is_not_shown(tmp_path):
    source = """
    import multiprocessing, signal, sys, threading, time, torch
    def fail(*_):
        raise RuntimeError("the worker died")
    class Worker(multiprocessing.get_context("fork").Process):
        def terminate(self):
            # As happens by chance to a DataLoader's thread and its signal handler.
            super().terminate()
            watcher.join()
    worker = Worker(target=time.sleep, args=[600], daemon=True)
    worker.start()
    watcher = threading.Thread(target=lambda: fail(worker.join()), daemon=True)
    watcher.start()
    signal.signal(signal.SIGCHLD, fail)
    model = torch.nn.Linear(8, 8).cuda()
    while True:
        model(torch.ones(8, device="cuda"))
        print(end="#", file=sys.stderr)
    """
    script(tmp_path, source)
    done = simulate(tmp_path, "--steps", 5, "--fail-on", "leak", "train.py")
    assert done.returncode == 0 and "the worker died" not in done.stderr, done.stderr
    assert "#####\nSimulated" in done.stderr


def test_without_an_optimizer_a_notebook_ends_after_so_many_calls_and_no_gate_passes_on_an_empty_mask(tmp_path):
    pytest.importorskip("ipykernel")
    endless = "while not (out := model(x)).sum() > 0:\n    print(len(out[out > 0]))"
    notebook(tmp_path, "import torch\nmodel, x = torch.nn.Linear(8, 8).cuda(), torch.ones(8).cuda()", endless, "1 / 0")
    done = simulate(tmp_path, "--steps", 3, "--max-peak", "1GiB", "train.ipynb")
    assert (done.returncode, done.stdout) == (1, "0\n0\n0\n"), done.stderr
    assert "stopped after 3 calls" in done.stderr and "died" not in done.stderr
    assert "Failed: the run could not be checked, because values decide shapes at line 2 of a cell" in done.stderr


def test_a_loop_that_updates_its_weights_by_hand_ends_too(tmp_path):
    source = """
    import sys, torch
    model = torch.nn.Linear(8, 8).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1) if "--sgd" in sys.argv else None
    while True:
        model(torch.ones(8, device="cuda")).sum().backward()
        optimizer.step() if optimizer else model.weight.data.sub_(model.weight.grad)
        print("step")
    """
    script(tmp_path, source)
    done = command("run", "--simulate", "1GiB", "--steps", "5", "train.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "step\n" * 5)


def test_what_it_leaves_running_ends_with_it(tmp_path):
    assert simulate(tmp_path, "sh", "-c", "setsid sleep 987654 >/dev/null 2>&1 &").returncode == 0
    assert subprocess.run(["pgrep", "-fx", "sleep 987654"], capture_output=True).stdout == b""


def test_a_large_card_has_the_overheads_of_an_h100_and_kernels_that_are_compiled_on_first_use_run(tmp_path):
    source = """
    import torch
    x = torch.nn.init.trunc_normal_(torch.empty(8, 16, device="cuda"))
    x = (x @ x.T).lgamma()
    """
    script(tmp_path, source)
    done = simulate(tmp_path, "--format", "json", "--output", "r.json", "train.py", memory="80GiB")
    assert done.returncode == 0, done.stderr
    gpu = json.loads((tmp_path / "r.json").read_text())["devices"][0]
    assert (gpu["outside_bytes"], gpu["peak_bytes"] // MIB) == (760 * MIB, 32)
