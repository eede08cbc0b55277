"""Real DDP under PyTorch's launcher, over gloo on loopback."""

import json
import socket
import subprocess
import sys

import pytest
from support.machine import MIB, PROGRAMS, no_gpu, vramlens
from support.runs import command


@pytest.fixture
def launch(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]

    def launch(options, *launcher_options):
        line = [vramlens(), "run", "--python", sys.executable, *options, "-m", "torch.distributed.run", *address]
        env = {**no_gpu(), "GLOO_SOCKET_IFNAME": "lo"}
        return subprocess.Popen([*line, *launcher_options, PROGRAMS / "ddp.py"], cwd=tmp_path, env=env)

    return launch


def assert_ranks_are_told_apart(report):
    found = [(it["holder"], it["rank"], it["ranks"], it["bytes_per_iteration"]) for it in report["findings"]]
    assert found == [("inputs", 0, [0, 1], MIB), ("outputs", 1, [1], 8 * MIB)]
    live = {it["rank"]: it["live_bytes"] for it in report["lines"] if it["line"] == 12}
    assert live[1] - live[0] == 29 * 8 * MIB
    assert [device["rank"] for device in report["devices"]] == [0, 1]


def test_a_leak_on_one_rank_is_reported_for_that_rank_alone(launch, tmp_path):
    assert launch(["--format", "json", "--output", "out.json"], "--nproc-per-node", "2").wait(timeout=300) == 0
    assert_ranks_are_told_apart(json.loads((tmp_path / "out.json").read_text()))


def test_the_nodes_recordings_merge_into_one_job(launch, tmp_path):
    nodes = [launch(["--record", f"{node}.vramlens"], "--nnodes", "2", "--node-rank", node) for node in "01"]
    assert [node.wait(timeout=300) for node in nodes] == [0, 0]
    merged = command("report", "--format", "json", "1.vramlens", "0.vramlens", cwd=tmp_path)
    assert_ranks_are_told_apart(json.loads(merged.stdout))
    text = command("report", "0.vramlens", "1.vramlens", cwd=tmp_path).stdout
    assert "] on ranks 0–1\n" in text
    assert "] on rank 1 only\n" in text
    assert "⚠ keeps 1 MiB per iteration\n" in text
    assert "⚠ keeps 8 MiB per iteration (rank 1)\n" in text
