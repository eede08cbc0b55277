"""Leaks in other threads and in asyncio tasks are warned of while the program runs, and their look-alikes are not."""

import re

import pytest
from support.editor import Editor, eventually
from support.machine import PROGRAMS

PATH = PROGRAMS / "threads.py"
LINES = list(enumerate(PATH.read_text().splitlines(), 1))


def marked_lines():
    """The line and holder of each function that has a leak."""
    for number, text in LINES:
        if match := re.match(r"def (\w+)", text):
            function = match[1]
        elif match := re.search(r"\S  # (\S+)$", text):
            yield function, (number, match[1])


LEAKS = dict(marked_lines())
MARKER, _ = LEAKS.pop("mark_the_end")
CLEAN = [match[1] for _, text in LINES if (match := re.match(r"def (clean_\w+)", text))]


@pytest.fixture
def findings(nursery, runtime):
    """Gives the line and message of each measured finding but spikes, as an editor has them now."""
    editor = Editor({**nursery.env, "VRAMLENS_RUNTIME_DIR": str(runtime)})
    uri = editor.open_file(PATH)
    yield lambda: {
        found["range"]["start"]["line"] + 1: found["message"]
        for found in editor.diagnostics.get(uri, [])
        if re.search(r"\d [KMG]iB", found["message"]) and found["code"] != "spike"
    }
    editor.close()


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_found_while_the_program_runs(nursery, runtime, findings, device, name):
    line, holder = LEAKS[name]
    with nursery.start(PATH, name, device, VRAMLENS_RUNTIME_DIR=runtime) as child:
        assert child.read() == "paused"
        found = eventually(findings, bool, patience=8)
        assert list(found) == [line]
        # Calls that are under way count as iterations, and have stored nothing yet.
        assert re.match(rf"`{re.escape(holder)}` .*keeps .* iterations, (2|1\.\d) MiB more with each", found[line])
        assert child.finish()[::2] == (0, "")


@pytest.mark.parametrize("name", CLEAN)
def test_a_look_alike_gets_no_finding(nursery, runtime, findings, device, name):
    with nursery.start(PATH, name, device, VRAMLENS_RUNTIME_DIR=runtime) as child:
        found = eventually(findings, lambda found: MARKER in found)
        assert list(found) == [MARKER], found
        assert child.finish()[::2] == (0, "")


def test_a_large_batch_is_measured_without_what_other_threads_take(nursery, runtime, findings, device):
    with nursery.start(PATH, "large_batch_beside_a_thread", device, VRAMLENS_RUNTIME_DIR=runtime) as child:
        found = eventually(findings, lambda found: MARKER in found)
        (message,) = [message for line, message in found.items() if line != MARKER]
        assert re.search(r"Iteration 10 was the largest. It needed 24 MiB.*, 4.0 times the usual 6 MiB", message)
        assert child.finish()[::2] == (0, "")
