"""`vramlens run` measures every Python process beneath its command, however that was started."""

import json
import os
import re
import shutil
import socket
import sys
from pathlib import Path

import pytest
from support.machine import MIB, PROGRAMS, no_gpu
from support.runs import command, script

# The command, and the ranks that its workers have.
WAYS = {
    "subprocess": ("python launch.py subprocess", []),
    "exec": ("python launch.py exec", []),
    "fork": ("python launch.py fork", []),
    "fork pool": ("python launch.py fork_pool", []),
    "spawn pool": ("python launch.py spawn_pool", []),
    "forkserver": ("python launch.py forkserver", []),
    "mp.spawn": ("python launch.py spawn", [0]),
    "pytest": ("pytest -q work.py", []),
    "torchrun": ("torchrun --standalone --local-addr 127.0.0.1 work.py", [0]),
    "accelerate": ("accelerate launch work.py", []),
    "notebook_launcher": ("python launch.py notebook_launcher", [0, 1]),
    "Lightning": ("python launch.py lightning", [0, 1]),
}


@pytest.fixture
def job(tmp_path):
    """Runs a command under `--fail-on leak`, and gives its status and report."""
    shutil.copytree(PROGRAMS / "jobs", tmp_path, dirs_exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])

    def job(*line, env=None, **variables):
        options = ["--python", sys.executable, "--fail-on", "leak", "--format", "json", "--output", "report.json"]
        local = {"DEVICE": "cpu", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo", "HF_HOME": str(tmp_path)}
        done = command("run", *options, *line, cwd=tmp_path, env={**(env or no_gpu()), **local, **variables})
        print(done.stderr)
        return done.returncode, json.loads((tmp_path / "report.json").read_text())

    return job


def leaks(report):
    return [(it["file"], it["holder"], it["bytes_per_iteration"], it.get("ranks", [])) for it in report["findings"]]


@pytest.mark.parametrize("way", WAYS)
def test_a_leaking_worker_trips_the_gate_and_nothing_else_does(job, way):
    line, ranks = WAYS[way]
    status, report = job(*line.split(), LEAK="1")
    assert (status, leaks(report)) == (1, [("work.py", "kept", MIB, ranks)])
    assert (report["endings"], report["missing"]) == ([], [])
    assert re.fullmatch(r"Failed: --fail-on leak: there is one at .*work\.py:13\.", report["notes"][-1])
    assert len(report["devices"]) == max(len(ranks), 1)


@pytest.mark.gpu
def test_a_shell_script_with_clean_workers_passes(job, gpu, tmp_path):
    script(tmp_path, "set -e\nfor way in fork fork_pool; do python launch.py $way; done\n", "job.sh").chmod(0o755)
    status, report = job("./job.sh", env=gpu, DEVICE="cuda")
    assert (status, report["findings"], report["endings"], report["missing"]) == (0, [], [], [])
    assert [(it["id"], it["peak_bytes"] // MIB) for it in report["devices"] if it["id"] != "cpu"] == [("cuda:0", 2)] * 2


def test_workers_that_are_terminated_in_the_middle_of_the_probes_work_are_whole(job, tmp_path):
    source = """
    import multiprocessing, signal, time, torch
    def work(has_begun):
        kept = torch.ones(1 << 20)
        has_begun.set()
        while True:
            # New code keeps the probe at work in this thread.
            exec("torch.empty(8)")
    context = multiprocessing.get_context("fork")
    for _ in range(20):
        worker = context.Process(target=work, args=[has_begun := context.Event()])
        worker.start()
        has_begun.wait()
        time.sleep(0.02)
        worker.terminate()
        worker.join()
        assert worker.exitcode == -signal.SIGTERM
    """
    status, report = job(script(tmp_path, source).name)
    assert (status, report["endings"], report["missing"]) == (0, [], [])


def test_a_loaders_workers_have_no_thread_and_are_not_in_the_report(job, tmp_path):
    source = """
    import os, torch
    class Images(torch.utils.data.Dataset):
        cache = []
        def __len__(self): return 40
        def __getitem__(self, index):
            self.cache.append(torch.ones(1 << 18))
            names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
            assert not any("vramlens" in name for name in names)
            return self.cache[-1]
    for batch in torch.utils.data.DataLoader(Images(), batch_size=2, num_workers=2):
        doubled = batch * 2
    """
    status, report = job(script(tmp_path, source).name)
    assert (status, report["findings"], report["missing"], len(report["devices"])) == (0, [], [], 1)
    assert [line["line"] for line in report["lines"] if line["allocated_bytes"] >= 2 * MIB] == [11, 12]


@pytest.fixture
def installed(tmp_path):
    """A folder like site-packages with the package `trainer`, and its console script beside it."""
    package = tmp_path / "site-packages/trainer"
    package.mkdir(parents=True)
    (tmp_path / "work.py").rename(package / "__init__.py")
    source = f"#!{sys.executable}\nimport sys\nfrom trainer import train\nsys.exit(train())\n"
    script(tmp_path, source, "train").chmod(0o755)
    script(tmp_path, "import trainer\ntrainer.train()", "caller.py")
    return str(package.parent)


@pytest.mark.parametrize("line", ["./train", "--include trainer caller.py"])
def test_an_installed_package_is_the_users_code_if_it_is_run_or_included(job, installed, line):
    status, report = job(*line.split(), PYTHONPATH=installed, LEAK="1")
    assert (status, leaks(report)) == (1, [("site-packages/trainer/__init__.py", "kept", MIB, [])])


def test_a_process_that_used_pytorch_unmeasured_trips_the_gate(job, tmp_path):
    script(tmp_path, "import os, sys\nos.execve(sys.executable, [sys.executable, 'work.py', '--key=secret'], ENV)")
    script(tmp_path, f"ENV = {{'DEVICE': 'cpu'}}\n{(tmp_path / 'train.py').read_text()}")
    status, report = job("train.py")
    (missing,) = report["missing"]
    assert status == 1
    assert f"`{Path(sys.executable).name} work.py` (pid " in missing
    assert "used PyTorch and had no probe" in missing
    assert "secret" not in json.dumps(report)


@pytest.mark.gpu
def test_so_does_one_that_used_the_gpu(job, gpu, tmp_path):
    script(tmp_path, f"{(PROGRAMS / 'raw_cuda.py').read_text()}\nimport time\nmalloc(64)\ntime.sleep(1.5)")
    status, report = job("python", "-I", "train.py", env=gpu)
    assert status == 1
    assert "used the GPU and was not measured" in report["missing"][-1]


def test_a_process_without_a_probe_that_used_neither_does_not(job):
    status, report = job(
        "sh", "-c", "python -I -c 'import time; time.sleep(0.4)'; python -c 'import torch; torch.ones(1)'"
    )
    assert (status, report["missing"]) == (0, [])


def test_the_users_own_sitecustomize_and_path_are_as_they_were(job, tmp_path):
    script(tmp_path, "import builtins; builtins.greeting = 'own'", "sitecustomize.py")
    check = "import sys; assert greeting == 'own' and not any('_bootstrap' in folder for folder in sys.path)"
    assert job("python", "-c", check, PYTHONPATH=os.fspath(tmp_path))[1]["endings"] == []


def test_a_subprocess_has_no_thread_or_socket_until_it_imports_a_library(tmp_path):
    look = "print(len(os.listdir('/proc/self/task')), len(os.listdir('/proc/self/fd')))"
    child = f"import copy, json, os; {look}; import ctypes; {look}"
    path = script(tmp_path, f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {child!r}])")
    before, after = command("run", path.name, cwd=tmp_path).stdout.splitlines()
    assert before == "1 4"
    assert after.split()[0] == "3"
