"""A pass needs evidence that the work ran and was seen, and a correct program gives that evidence."""

import ast
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.machine import PROGRAMS, no_gpu, vramlens
from support.runs import command, notebook, script

MARKED = {
    node.name: ast.get_docstring(node)
    for node in ast.parse((PROGRAMS / "gaps.py").read_text()).body
    if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
}


def gated(folder, *arguments, gate=("--fail-on", "leak,oom"), env=None):
    """The status and the report."""
    options = ["--python", sys.executable, *gate, "--format", "json", "--output", "report.json"]
    done = command("run", *options, *arguments, cwd=folder, env=env or no_gpu())
    print(done.stderr)
    return done.returncode, json.loads((folder / "report.json").read_text())


def fit(folder, *arguments, memory="2GiB"):
    options = ["--memory", memory, "--python", sys.executable, "--no-options", "--format", "json"]
    done = command("fit", *options, *arguments, cwd=folder, env=no_gpu())
    return done.returncode, json.loads(done.stdout)


def doubts(answer):
    return [gap["id"] for gap in answer["gaps"] if gap["hides"] != "nothing"]


def test_marked_tests_pass_only_on_work_that_was_seen(tmp_path):
    pytest.importorskip("numpy")
    shutil.copy(PROGRAMS / "gaps.py", tmp_path)
    line = [sys.executable, "-m", "pytest", "--junit-xml", "out.xml", "gaps.py"]
    subprocess.run(line, cwd=tmp_path, env=no_gpu(), capture_output=True, timeout=600)
    cases = list(ElementTree.parse(tmp_path / "out.xml").iter("testcase"))
    assert {case.get("name").partition("[")[0] for case in cases} == set(MARKED)
    wrong = {}
    for case in (case for case in cases if case.find("skipped") is None):
        expected, failure = MARKED[case.get("name").partition("[")[0]], "".join(case.itertext())
        if expected not in failure if expected else failure:
            wrong[case.get("name")] = failure
    assert not wrong, "\n".join(f"{name}: {failure or 'passed'}" for name, failure in wrong.items())


def test_a_job_that_made_no_tensor_fails_and_so_does_its_recording(tmp_path):
    status, report = gated(tmp_path, "--record", "run.vramlens", "sh", "-c", "python trian.py | cat")
    (gap,) = report["gaps"]
    assert (status, gap["id"], gap["may_need"], gap["file"], gap["line"]) == (1, "no-tensors", "more", None, None)
    again = command("report", "--max-peak", "1GiB", "--format", "json", "run.vramlens", cwd=tmp_path)
    assert (again.returncode, json.loads(again.stdout)["gaps"]) == (1, [gap])


def test_a_status_that_a_pipe_hides_fails_the_gate(tmp_path):
    script(tmp_path, "import torch\ntorch.ones(8)\nraise SystemExit(3)")
    status, report = gated(tmp_path, "sh", "-c", "python train.py | cat")
    assert (status, doubts(report), report["endings"][0]["exit"]) == (1, ["process-failed"], {"status": 3})


def test_a_warning_that_is_withdrawn_says_so(tmp_path):
    source = """
    import select, sys, torch
    model, kept = torch.nn.Linear(512, 512), []
    for step in range(100):
        kept.append(model(torch.ones(512, 512)).sum())
        if step == 40:
            select.select([sys.stdin], [], [], 120)
        if step >= 40:
            eval("kept.clear()")
    """
    line = [vramlens(), "run", "--python", sys.executable, "--fail-on", "leak", script(tmp_path, source).name]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=tmp_path, env=no_gpu(), **pipes) as run:
        warning = next(text for text in run.stderr if text.startswith("vramlens: "))
        run.stdin.close()
        rest = run.stderr.read()
    assert warning.startswith("vramlens: train.py:5: warning: leak [graph-kept-in-container]")
    assert "vramlens: train.py:5: the warning [graph-kept-in-container] is withdrawn" in rest
    assert run.returncode == 0


@pytest.mark.gpu
def test_a_snapshot_vouches_for_a_peak_only_with_a_whole_trace(tmp_path, nursery):
    source = """
    import sys, torch
    if sys.argv[1] != "none":
        torch.cuda.memory._record_memory_history(max_entries=int(sys.argv[1]), stacks="python")
    torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
    for _ in range(50):
        x = torch.empty(8, device="cuda")
    torch.cuda.memory._dump_snapshot("snapshot.pickle")
    """
    for entries, limit, status in [("none", "50MiB", 1), ("20", "50MiB", 1), ("1000", "200MiB", 0)]:
        with nursery.start(script(tmp_path, source), entries, probed=False) as child:
            assert child.finish()[0] == 0
        done = command("report", "--max-peak", limit, "--format", "json", "snapshot.pickle", cwd=tmp_path)
        assert (done.returncode, "no-trace" in doubts(json.loads(done.stdout))) == (status, bool(status))


def test_a_run_that_is_stopped_is_not_taken_for_a_finished_program(tmp_path):
    """The line that uses `rows` is still to come, and so is most of what `seen` takes."""
    source = """
    import torch
    model, rows, seen = torch.nn.Linear(64, 2048).cuda(), [], []
    with torch.no_grad():
        for optim in range(COUNT):
            out = model(torch.ones(512, 64, device="cuda"))
            KEEP
    print(torch.cat(rows).shape)
    """
    kept = source.replace("COUNT", "40").replace("KEEP", "rows.append(out)")
    on_host = source.replace("COUNT", "10_000_000").replace("KEEP", "seen.append(out.cpu())")
    for program, status, rules in [(kept, 0, []), (on_host, 1, ["host-tensors-kept"])]:
        found, report = gated(tmp_path, "--simulate", "16GiB", "--steps", 20, script(tmp_path, program).name)
        assert (found, [it["rule"] for it in report["findings"] if it["kind"] == "leak"]) == (status, rules)
        assert (report["steps"], [gap["id"] for gap in report["gaps"]]) == (20, ["code-not-reached"])


@pytest.mark.parametrize(("renewal", "gaps"), [('kept["rows"] = []', []), ("pass", ["growth-undecided"])])
def test_a_run_that_is_stopped_in_its_first_epoch_passes_if_the_next_would_begin_afresh(tmp_path, renewal, gaps):
    source = f"""
    import torch
    def main():
        model, kept = torch.nn.Linear(64, 2048).cuda().requires_grad_(False), dict(rows=[])
        for epoch in range(10):
            {renewal}
            for batch in range(100):
                kept["rows"].append(model(torch.ones(512, 64, device="cuda")))
    main()
    """
    status, report = gated(tmp_path, "--simulate", "16GiB", "--steps", 20, script(tmp_path, source).name)
    assert (status, doubts(report), report["findings"]) == (len(gaps), gaps, [])


EVALUATION = """
import torch
model = torch.nn.Linear(8, 8).cuda()
for _ in range(10):
    model(torch.ones(8, device="cuda"))
"""
TRAINING = """
def train(model):
    from torch.optim import SGD
    updater = SGD(model.parameters(), lr=0.1)
    while True:
        model(torch.ones(8, device="cuda")).sum().backward()
        updater.step()
"""


def test_calls_before_the_training_are_no_steps_wherever_the_optimizer_is_made(tmp_path):
    script(tmp_path, "import torch" + TRAINING, "helper.py")
    script(tmp_path, "import helper" + EVALUATION + "helper.train(model)")
    status, report = gated(tmp_path, "--simulate", "1GiB", "--steps", 5, "train.py")
    assert (status, "after 5 optimizer steps" in report["gaps"][0]["message"]) == (0, True)


def test_nor_are_they_in_a_notebook(tmp_path):
    pytest.importorskip("ipykernel")
    notebook(tmp_path, EVALUATION, TRAINING + "train(model)")
    status, report = gated(tmp_path, "--simulate", "1GiB", "--steps", 5, "train.ipynb")
    assert (status, "after 5 optimizer steps" in report["gaps"][0]["message"]) == (0, True)


@pytest.mark.parametrize(("use", "gaps"), [("print(count)", []), ("x.new_empty(count, 4096)", ["value-sets-shape"])])
def test_a_gate_fails_on_a_value_only_if_it_sets_a_shape(tmp_path, use, gaps):
    script(tmp_path, f"import torch\nx = torch.ones(8, device='cuda')\ncount = int(x.long().max())\n{use}")
    status, report = gated(tmp_path, "--simulate", "1GiB", "train.py")
    assert (status, doubts(report)) == (len(gaps), gaps)
    assert [(gap["file"], gap["line"]) for gap in report["gaps"]] == [("train.py", 3)] * len(gaps)


def test_fit_cannot_tell_past_a_swallowed_error_unless_the_job_is_too_large_already(tmp_path):
    source = """
    import torch
    x = torch.empty(8192, 8192, device="cuda")
    try:
        torch.linalg.qr(x[:1024, :1024])
    except RuntimeError:
        print("skipped")
    """
    script(tmp_path, source)
    for memory, status, fits in [("2GiB", 2, None), ("400MiB", 1, False)]:
        found, answer = fit(tmp_path, "train.py", memory=memory)
        assert (found, answer["fits"], doubts(answer)) == (status, fits, ["not-simulated"])


def test_fit_does_not_take_one_process_for_four(tmp_path):
    pytest.importorskip("accelerate")
    script(tmp_path, "import torch\nx = torch.empty(8, device='cuda')")
    status, answer = fit(tmp_path, "accelerate", "launch", "--num_processes", 4, "train.py")
    assert (status, [(gap["id"], gap["may_need"]) for gap in answer["gaps"]]) == (2, [("one-process", "either")])
