"""Whatever goes wrong while the probe looks at a program's objects, the program loses only a pause."""

import json
import sys

import pytest
from support.machine import PROGRAMS, no_gpu
from support.runs import command, script

FAULTS = "crash abort exit spin swell overflow deadlock sleep corrupt write_shared write_file remove_file kill"
UNTOUCHED = {"memory": ["00" * 6, [1, 2, 3], 1 << 20], "log": 0, "noticed": [[], "", True]}


@pytest.mark.gpu
@pytest.mark.parametrize("fault", FAULTS.split())
def test_a_fault_in_a_walk_costs_only_that_walk(nursery, tmp_path, fault):
    with nursery.start(PROGRAMS / "faulty_walk.py", fault, "cuda:0", cwd=tmp_path) as child:
        status, output, errors = child.finish()
    assert (status, errors) == (0, "")
    state, looks, largest = json.loads(output)
    assert state == UNTOUCHED
    assert looks["lost"] == looks["count"] > 0
    assert {"kept", "48 MiB"} <= set(largest)
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


def test_a_program_that_may_not_be_copied_goes_on(nursery, tmp_path):
    source = """
    import pathlib, resource, torch
    from vramlens import _probe
    kept = torch.ones(1 << 20)
    used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (8 << 20), resource.RLIM_INFINITY))
    print(_probe.holders())
    resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
    print("kept" in _probe.holders()[1])
    """
    with nursery.start(script(tmp_path, source)) as child:
        assert child.finish() == (0, "None\nTrue\n", "")


def test_a_worker_gets_the_tensors_that_a_copy_left_out(nursery, tmp_path):
    source = """
    import os, torch
    from vramlens import _probe
    kept = torch.ones(1 << 22)
    assert "kept" in _probe.holders()[1]
    if os.fork() == 0:
        os._exit(int(kept.min()) + 6)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    with nursery.start(script(tmp_path, source)) as child:
        assert child.finish()[:2] == (0, "7\n")


def test_a_gradient_that_another_thread_is_freeing_does_not_cost_the_walk(nursery, tmp_path):
    source = """
    import threading, torch
    from vramlens import _probe
    def train():
        model = torch.nn.Sequential(*[torch.nn.Linear(64, 64) for _ in range(20)])
        while not done:
            for p in model.parameters():
                p.grad = torch.ones_like(p)
            model.zero_grad()
    done, kept = False, torch.ones(1 << 20)
    threads = [threading.Thread(target=train) for _ in range(3)]
    [thread.start() for thread in threads]
    found = [_probe.holders() for _ in range(40)]
    done = True
    print(sum(rows is not None and "kept" in rows[1] for rows in found))
    """
    with nursery.start(script(tmp_path, source)) as child:
        assert child.finish() == (0, "40\n", "")


@pytest.mark.skipif(sys.version_info[:2] != (3, 12), reason="only Python 3.12 lists freed objects")
def test_freed_objects_that_a_module_lists_are_passed_over(nursery, tmp_path):
    source = """
    import asyncio, gc, torch
    from vramlens import _probe
    async def main():
        await asyncio.gather(*[asyncio.sleep(0.01) for _ in range(8)])
    asyncio.run(main())
    torch.kept = [torch.ones(1 << 20) for _ in range(8)]
    print("torch.kept" in _probe.holders()[1], _probe.take_pauses()["lost"])
    gc.collect()
    """
    with nursery.start(script(tmp_path, source)) as child:
        assert child.finish() == (0, "True 0\n", "")


def test_what_a_lost_snapshot_would_have_seen_fails_a_gate_and_an_earlier_finding_stays(tmp_path):
    source = """
    import os, sys, torch
    def leak():
        kept = []
        for _ in range(20):
            kept.append(torch.ones(1 << 20))
    early = []
    for _ in range(20):
        early.append(torch.ones(1 << 20))
    sys.addaudithook(lambda event, _: event == "sys._current_frames" and os.abort())
    leak()
    """
    options = ["--fail-on", "oom,leak", "--format", "json", "--output", "report.json"]
    done = command("run", *options, script(tmp_path, source).name, cwd=tmp_path, env=no_gpu())
    report = json.loads((tmp_path / "report.json").read_text())
    assert [(gap["id"], gap["line"]) for gap in report["gaps"]] == [("growth-missed", 6)]
    assert [found["holder"] for found in report["findings"]] == ["early"]
    assert done.returncode == 1
