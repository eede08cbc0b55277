"""A program does the same with the probe as without."""

import re
import shutil
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest
from support.listener import Listener
from support.machine import PROGRAMS, has_real_gpu
from support.runs import run, script

# The exit status of each, and something that it prints only if it has done its part.
SCENARIOS = {
    "forked_workers": (0, "still alive: 0"),
    "spawned_workers": (0, "still alive: 0"),
    "threads": (0, "['MainThread']"),
    "daemon_threads": (3, "still alive: 0"),
    "generators": (0, "generator: True\nclosed\nfreed with it: True"),
    "deep_recursion": (0, "still alive: 0"),
    "compiled": (0, "'unique_graphs': 1"),
    "checkpointed": (0, "still alive: 0"),
    "torch_profiler": (0, "17 [memory] CUDA 65536"),
    "python_profiler": (0, "('step', 16)"),
    "debugger": (0, "(Pdb) 11\n"),
    "covered": (0, "ctrace ["),
    "interrupted": (-signal.SIGINT, "interrupted False None True\n" * 17),
    "blocked_signal": (0, "still alive: 0\n15"),
    "loaded_twice_and_unloaded": (0, "still alive: 0"),
    "hostile_objects": (0, "still alive: 0"),
    "changed_views": (0, "retained: 16"),
    "lazy_clones": (0, "shared: True"),
    "modes_and_native_hooks": (0, "'operator'"),
}
# A spawned worker imports PyTorch anew and has no probe, so one environment is enough.
NAMES = [name if name == "spawned_workers" else pytest.param(name, marks=pytest.mark.gpu) for name in SCENARIOS]


@pytest.mark.parametrize("name", NAMES)
def test_a_scenario_goes_the_same_way_with_snapshots_as_alone(nursery, runtime, tmp_path, name):
    def outcome(**options):
        path = PROGRAMS / "scenarios.py"
        with nursery.start(path, name, cwd=tmp_path, VRAMLENS_RUNTIME_DIR=runtime, **options) as child:
            status, output, errors = child.finish()
        return status, output, re.sub(rf"\b{child.pid}\b|\d[\d-]* \d\d:[\d:.]+", "…", errors)

    if name == "covered":
        pytest.importorskip("coverage")
    if name == "lazy_clones" and version("torch").startswith("2.2."):
        pytest.skip("PyTorch 2.2 has no lazy clones")
    runtime.mkdir(mode=0o700)
    status, output, errors = alone = outcome(probed=False)
    # On one machine with a real GPU, the interrupted program ends with 1 even without the probe.
    assert status == SCENARIOS[name][0] or (has_real_gpu() and (name, status) == ("interrupted", 1)), errors
    assert SCENARIOS[name][1] in output
    listener = Listener()
    assert outcome(VRAMLENS_RUNNER=listener.address) == alone
    assert any(holder.startswith("piled") for holder in listener.holders_found_while_running())


def test_output_lifetimes_and_tracebacks_are_the_same_and_the_snapshot_runs_no_user_code(tmp_path, device, device_env):
    path = tmp_path / shutil.copy(PROGRAMS / "awkward.py", tmp_path)
    alone = subprocess.check_output([sys.executable, path.name, device], cwd=tmp_path, env=device_env, text=True)
    measured = run(path, device_env, device)
    assert "freed True True" in alone
    assert "collected True" in alone
    assert measured.done.stdout == alone
    assert [found["holder"] for found in measured.report["findings"]] == ["Knot.tensors", "kept"]


def test_attaching_twice_and_again_after_detaching(nursery, tmp_path, device):
    source = f"""
    import torch, vramlens
    for _ in range(2):
        vramlens.attach(); vramlens.attach()
        x = torch.empty(1024, dtype=torch.uint8, device="{device}")
        print(vramlens.allocated_bytes())
        vramlens.detach()
        del x
    """
    with nursery.start(script(tmp_path, source), probed=False) as child:
        assert child.finish() == (0, f"{ {device: 1024} }\n" * 2, "")


def test_ctrl_c_during_the_snapshot_at_exit_changes_neither_output_nor_status(nursery, tmp_path):
    source = """
    import signal, sys
    from vramlens import _probe
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _probe.end_run = lambda namespace, end_run=_probe.end_run: (end_run(namespace), signal.raise_signal(signal.SIGINT))
    sys.exit(4)
    """
    with nursery.start(script(tmp_path, source)) as child:
        assert child.finish() == (4, "", "")
