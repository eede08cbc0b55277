"""A SIGTERM under `vramlens run` ends a process as it does alone, and its last figures are sent."""

import json
import signal

from support.machine import MIB, no_gpu
from support.runs import command, script


def test_a_worker_that_has_only_just_been_forked_is_terminated(tmp_path):
    source = """
    import multiprocessing, time
    workers = [multiprocessing.get_context("fork").Process(target=time.sleep, args=(20,)) for _ in range(30)]
    for worker in workers:
        worker.start()
        worker.terminate()
    for worker in workers:
        worker.join()
    print({worker.exitcode for worker in workers})
    """
    assert command("run", script(tmp_path, source).name, cwd=tmp_path).stdout == "{-15}\n"


def test_the_last_figures_are_sent_after_the_program_has_put_the_default_action_back(tmp_path):
    source = """
    import os, signal, time, torch
    before = signal.signal(signal.SIGTERM, lambda *_: print("handled", flush=True))
    os.kill(os.getpid(), signal.SIGTERM)
    print(before is signal.SIG_DFL, flush=True)
    signal.signal(signal.SIGTERM, before)
    last = torch.ones(1 << 20)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(20)
    """
    options = ["--format", "json", "--output", "report.json"]
    done = command("run", *options, script(tmp_path, source).name, cwd=tmp_path, env=no_gpu())
    assert (done.returncode, done.stdout) == (128 + signal.SIGTERM, "handled\nTrue\n")
    report = json.loads((tmp_path / "report.json").read_text())
    assert [ending["message"] for ending in report["endings"]] == ["The program was killed by SIGTERM."]
    assert report["devices"][0]["allocated_bytes"] == 4 * MIB
    assert not [note for note in report["notes"] if "incomplete" in note]
