"""`--record`, `vramlens report`, and the report's forms."""

import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.browser import screenshot
from support.editor import eventually
from support.machine import MIB, TESTS, any_gpu, no_gpu, vramlens
from support.runs import command, script

HOLDER = "losses['<script>alert(1)</script>']"
LEAKY = f"""\
import time, torch
model = torch.nn.Sequential(torch.nn.Linear(1024, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 1024)).cuda()
losses = {{'<script>alert(1)</script>': []}}
for step in range(20):  # </script><img src=x onerror=alert(2)>
    x = torch.randn(1024, 1024, device="cuda")
    loss = model(x).square().mean()
    {HOLDER}.append(loss)
    time.sleep(0.03)
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A folder with `leaky` and `fixed` as script, recording and the run's own JSON report."""
    folder = tmp_path_factory.mktemp("recorded")
    for name, source in ("leaky", LEAKY), ("fixed", "# Mended.\n" + LEAKY.replace("(loss)", "(loss.item())")):
        script(folder, source, f"{name}.py")
        options = ["--record", f"{name}.vramlens", "--format", "json", "--output", f"{name}.json", "--fail-on", "leak"]
        done = command("run", "--python", sys.executable, *options, f"{name}.py", cwd=folder, env=any_gpu(folder))
        assert done.returncode == (name == "leaky"), done.stderr
        assert ("vramlens: Failed: --fail-on leak: there is one at leaky.py:7" in done.stderr) == (name == "leaky")
    return folder


def report(*arguments, cwd):
    done = command("report", "--format", "json", *arguments, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.gpu
def test_a_recording_gives_the_runs_own_report_on_another_machine(recorded, tmp_path):
    (tmp_path / "copy.vramlens").write_bytes((recorded / "leaky.vramlens").read_bytes())
    again = report("--fail-on", "oom", "copy.vramlens", cwd=tmp_path)
    assert again == {**json.loads((recorded / "leaky.json").read_text()), "notes": again["notes"]}
    assert [(found["line"], found["holder"], found["rank"]) for found in again["findings"]] == [(7, HOLDER, None)]


def test_the_json_forms_follow_their_schemas(recorded):
    jsonschema = pytest.importorskip("jsonschema")
    header, *entries = map(json.loads, gzip.decompress((recorded / "leaky.vramlens").read_bytes()).splitlines())
    forms = [("recording-header", header), *(("recording-entry", entry) for entry in entries)]
    forms += [("report", report("leaky.vramlens", "fixed.vramlens", cwd=recorded))]
    forms += [("comparison", report("--compare", "leaky.vramlens", "fixed.vramlens", cwd=recorded))]
    for name, value in forms:
        schema = json.loads((TESTS.parent / f"protocol/schema/{name}.json").read_text())
        jsonschema.Draft202012Validator(schema).validate(value)


def test_a_recording_is_readable_while_it_is_written_and_after_a_kill(tmp_path):
    script(tmp_path, "import time, torch\nx = torch.empty(1 << 20)\ntime.sleep(600)")
    line = [vramlens(), "run", "--python", sys.executable, "--record", "run.vramlens", "train.py"]
    with subprocess.Popen(line, cwd=tmp_path, env=no_gpu(), start_new_session=True) as process:
        try:
            eventually(lambda: command("report", "run.vramlens", cwd=tmp_path).stdout, lambda text: "+4 MiB" in text)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    found = report("run.vramlens", cwd=tmp_path)
    assert [(line["line"], line["live_bytes"]) for line in found["lines"]] == [(2, 4 * MIB)]
    assert "run.vramlens ends early, as its run was killed" in found["notes"][-1]


def test_a_full_disk_ends_the_recording_and_not_the_run(tmp_path):
    script(tmp_path, "print('ran')")
    done = command("run", "--record", "/dev/full", "train.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "The recording /dev/full ends early: No space left" in done.stderr


def test_two_runs_are_compared_line_by_line_across_edits(recorded):
    compared = report("--compare", "leaky.vramlens", "fixed.vramlens", cwd=recorded)
    (finding,) = compared["findings"]
    assert (finding["before"]["holder"], finding["after"]) == (HOLDER, None)
    (inputs,) = [pair for pair in compared["lines"] if pair["code"].startswith("x = ")]
    sides = [(inputs[side]["line"], inputs[side]["live_bytes"]) for side in ("before", "after")]
    assert sides == [(5, 80 * MIB), (6, 4 * MIB)]
    text = command("report", "--compare", "leaky.vramlens", "fixed.vramlens", cwd=recorded).stdout
    assert "gone    leaky.py:7" in text
    assert "80 MiB → 4 MiB" in text


def test_merged_runs_without_ranks_go_by_their_recordings(recorded):
    merged = report("leaky.vramlens", "fixed.vramlens", cwd=recorded)
    assert [found["recording"] for found in merged["findings"]] == ["leaky.vramlens"]
    assert {(line["file"], line["recording"]) for line in merged["lines"]} == {
        ("leaky.py", "leaky.vramlens"),
        ("fixed.py", "fixed.vramlens"),
    }


def test_a_recordings_fixes_apply_to_the_file_as_it_ran(recorded, tmp_path):
    path = script(tmp_path, LEAKY + "# edited\n", "leaky.py")
    assert "has changed since it ran" in report("--fix", recorded / "leaky.vramlens", cwd=tmp_path)["notes"][-1]
    path.write_text(LEAKY)
    report("--fix", recorded / "leaky.vramlens", cwd=tmp_path)
    assert "append(loss.item())" in path.read_text()


@pytest.mark.parametrize(
    ("gates", "failure"),
    [
        (["--fail-on", "oom,pinned", "--max-peak", "1GiB"], None),
        (["--fail-on", "oom", "--fail-on", "leak"], "Failed: --fail-on leak"),
        (["--max-peak", "0.25 GiB"], "Failed: --max-peak 256 MiB: cuda:0 reached 5"),
    ],
)
def test_gates_set_the_status_and_say_why(recorded, gates, failure):
    done = command("report", *gates, "leaky.vramlens", cwd=recorded)
    assert done.returncode == bool(failure)
    assert failure in done.stdout if failure else "Failed" not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "missing.vramlens"], "cannot read missing.vramlens: No such file"),
        (["report", "."], "it is a folder"),
        (["report", "leaky.json"], "leaky.json is not a recording made by `vramlens run --record`"),
        (["report", "future.vramlens"], "is in format 99, from vramlens 7.0; this one reads up to 1: upgrade it"),
        (["report", "--compare", "leaky.vramlens"], "--compare takes two recordings"),
        (["report", "--output", "leaky.vramlens", "leaky.vramlens"], "would overwrite a recording"),
        (["report", "--max-peak", "lots", "leaky.vramlens"], '"lots" is not a size such as 512MiB'),
        (["report", "--fail-on", "leek", "leaky.vramlens"], "possible values: leak, pinned"),
        (["run", "--record", "leaky.py", "leaky.py"], "would overwrite the program"),
        (["run", "--record", "leaky.py", "-m", "torch.distributed.run", "leaky.py"], "would overwrite the program"),
        (["run", "--record", "leaky.json", "--output", "leaky.json", "leaky.py"], "name the same file"),
        (["run", "--record", "leaky.vramlens", "--python", "/no/python", "leaky.py"], "cannot run /no/python"),
    ],
)
def test_bad_input_names_its_cause_and_loses_nothing(recorded, arguments, message):
    (recorded / "future.vramlens").write_bytes(gzip.compress(b'{"vramlens_recording": 99, "version": "7.0"}\n'))
    before = {path: path.read_bytes() for path in recorded.glob("leaky.*")}
    done = command(*arguments, cwd=recorded)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert {path: path.read_bytes() for path in recorded.glob("leaky.*")} == before


def test_an_editor_gets_a_recordings_page(recorded, editor):
    page = editor.request("vramlens/recording", uri=(recorded / "leaky.vramlens").as_uri())["html"]
    assert "keeps 24 MiB per iteration" in page


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_html_report_draws_itself_from_nothing_else_and_keeps_source_as_text(recorded, page, scheme):
    command("report", "--format", "html", "--output", "report.html", "leaky.vramlens", cwd=recorded)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 1280, "height": 1100})
    page.goto((recorded / "report.html").as_uri())
    page.locator("canvas").first.wait_for()
    assert HOLDER in page.locator(".finding").inner_text()
    assert "# </script><img src=x onerror=alert(2)>" in page.locator(".listing").inner_text()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    page.get_by_role("link", name="leaky.py:7").click()
    assert "⚠ keeps 24 MiB per iteration" in page.locator(".row:target").inner_text()
    screenshot(page, f"report-{scheme}")
    assert ([Path(url).name for url in requests], complaints) == (["report.html"], [])


def test_the_html_comparison_keeps_source_as_text(recorded, page):
    done = command("report", "--compare", "--format", "html", "leaky.vramlens", "fixed.vramlens", cwd=recorded)
    page.set_content(done.stdout)
    assert HOLDER in page.locator("table").first.inner_text()
    screenshot(page, "comparison")
