"""A report says how its program ended, and a gate never passes on what was not seen."""

import gzip
import json
import os
import signal
import subprocess
import sys
import time

import pytest
from support.browser import screenshot
from support.machine import MIB, any_gpu, no_gpu, vramlens
from support.runs import command, script

TRAINING = """\
import os, sys, time, torch
import config
kept = []
for step in range(30):
    batch = torch.ones(1 << 20, device="cuda")
    if "crash" in sys.argv:
        raise ValueError("<b>no labels</b>")
    kept.append(batch)
if "wait" in sys.argv:
    sys.stdin.readline()
    os.kill(os.getpid(), 9)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A folder with the recordings of a leaking program that crashed at once, and that was killed at its end."""
    folder = tmp_path_factory.mktemp("recorded")
    script(folder, TRAINING)
    script(folder, "KEY = 'not for the recording'", "config.py")
    env, line = any_gpu(folder), ["run", "--python", sys.executable, "--record"]
    assert command(*line, "crashed.vramlens", "train.py", "crash", cwd=folder, env=env).returncode == 1
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [vramlens(), *line, "killed.vramlens", "train.py", "wait"], cwd=folder, env=env, **pipes
    ) as run:
        # The program goes on only once the warning is in its log.
        warning = next(text for text in run.stderr if text.startswith("vramlens: "))
        second = command(*line, "killed.vramlens", "config.py", cwd=folder)
        (folder / "log").write_text(warning + second.stderr + run.communicate("\n")[1])
    assert (run.returncode, second.returncode) == (128 + 9, 2)
    return folder


def report(*arguments, cwd, status=0):
    done = command("report", *arguments, cwd=cwd)
    assert done.returncode == status, done.stderr
    return done.stdout


def test_a_log_gets_a_warning_when_it_is_found(recorded):
    assert (recorded / "log").read_text().startswith("vramlens: train.py:8: warning: leak [tensors-kept-in-container]")


def test_two_runs_cannot_share_a_recording(recorded):
    assert "another run is recording to killed.vramlens" in (recorded / "log").read_text()
    assert "ends early" not in report("killed.vramlens", cwd=recorded)


def test_a_recording_has_only_the_source_that_its_report_needs(recorded):
    stored = gzip.decompress((recorded / "killed.vramlens").read_bytes())
    assert b"kept.append(batch)" in stored
    assert b"not for the recording" not in stored


def test_a_crash_heads_the_report_and_trips_the_gate(recorded):
    text = report("--fail-on", "leak", "crashed.vramlens", cwd=recorded, status=1)
    assert text.startswith("The program raised ValueError at train.py:7: <b>no labels</b>\n")
    assert "Failed: the run could not be checked, because the program stopped at ValueError." in text


def test_so_it_does_on_the_page(recorded, page):
    page.set_content(report("--format", "html", "crashed.vramlens", cwd=recorded))
    text = page.locator("body").inner_text()
    screenshot(page, "report-crashed")
    assert "The program raised ValueError at train.py:7: <b>no labels</b>" in text
    assert "Nothing was found" not in text


def test_a_leak_is_not_gone_in_a_run_that_crashed(recorded):
    text = report("--compare", "killed.vramlens", "crashed.vramlens", cwd=recorded)
    assert "not checked  train.py:8" in text
    assert "gone" not in text


@pytest.mark.gpu
def test_totals_after_a_kill_add_up(recorded):
    killed = json.loads(report("--format", "json", "killed.vramlens", cwd=recorded))
    (gpu,) = [device for device in killed["devices"] if device["id"] == "cuda:0"]
    assert [ending["message"] for ending in killed["endings"]] == ["The program was killed by SIGKILL."]
    assert gpu["allocated_bytes"] == 120 * MIB
    assert gpu["process_bytes"] in (None, gpu["reserved_bytes"] + (gpu["outside_bytes"] or 0))


def test_a_recording_that_is_cut_off_trips_any_gate(recorded, tmp_path):
    whole = (recorded / "killed.vramlens").read_bytes()
    (tmp_path / "cut.vramlens").write_bytes(whole[: len(whole) // 2])
    text = report("--max-peak", "1TiB", "cut.vramlens", cwd=tmp_path, status=1)
    assert "Failed: the run could not be checked, because cut.vramlens ends early" in text


def test_the_rank_that_failed_is_named(tmp_path):
    source = """
    import time, torch
    def work(rank):
        weights = torch.ones(1 << 20)
        time.sleep(600) if rank == 0 else weights.view(3)
    torch.multiprocessing.start_processes(work, nprocs=2, start_method="fork")
    """
    done = command("run", "--output", "out", script(tmp_path, source).name, cwd=tmp_path, env=no_gpu())
    assert done.returncode == 1
    assert "Rank 1 raised RuntimeError at train.py:5: shape '[3]' is invalid" in (tmp_path / "out").read_text()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_program_gets_one_sigint_whoever_it_was_sent_to(tmp_path, send):
    source = """
    import signal, sys
    signal.signal(signal.SIGINT, lambda *_: print("INT", flush=True))
    signal.signal(signal.SIGUSR1, lambda *_: sys.exit())
    print(flush=True)
    while True:
        signal.pause()
    """
    line = [vramlens(), "run", script(tmp_path, source)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, start_new_session=True) as run:
        run.stdout.readline()
        send(run.pid, signal.SIGINT)
        assert run.stdout.readline() == "INT\n"
        time.sleep(0.3)
        os.kill(run.pid, signal.SIGUSR1)
        assert run.stdout.read() == ""


def test_descriptors_that_the_program_has_closed_and_reused_stay_its_own(tmp_path):
    source = """
    import os, time, vramlens
    os.closerange(3, 256)
    files = [open(f"{number}.log", "w") for number in range(12)]
    time.sleep(0.3)
    vramlens._attach.detach()
    for file in files:
        print("own", file=file, flush=True)
    """
    done = command("run", "--format", "json", script(tmp_path, source).name, cwd=tmp_path)
    assert (done.returncode, [gap["id"] for gap in json.loads(done.stderr)["gaps"]]) == (0, ["no-tensors"])
    assert [path.read_text() for path in tmp_path.glob("*.log")] == ["own\n"] * 12
