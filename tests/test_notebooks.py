"""IPython's rewriting of cells is undone, through `vramlens run`."""

import pytest
from support.machine import MIB, any_gpu
from support.runs import notebook, run

pytestmark = pytest.mark.gpu

CELLS = {
    "setup": "import torch\ndef take(mib):\n    return torch.empty(mib << 20, dtype=torch.uint8, device='cuda')",
    "blank": "\n\n  \nblank = take(16)",
    "shell": "!echo one \\\n  two\n%env A=1\nshell = take(32)",
    "time": "%%time\n\ntimed = take(16)\ntake(32).numel()",
    "capture": "%%capture\nprint('hidden')\ncaptured = take(48)",
    "line magic": "pass\n%time quick = take(16)",
    "crlf": "é = '🙂'\r\n\r\ncrlf = take(\r\n    16)\r\n",
    "empty": "",
    "twin": "twin = take(size := globals().get('size', 0) + 16)",
    "raises": "before = take(16)\nraise ValueError('planned')",
    "other twin": "twin = take(size := globals().get('size', 0) + 16)",
    "await": "import asyncio\nawait asyncio.sleep(0)\nawaited = take(16)\nprint(torch.cuda.memory_allocated())",
}


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    pytest.importorskip("ipykernel")
    folder = tmp_path_factory.mktemp("notebook")
    return run(notebook(folder, *CELLS.values()), any_gpu(folder), status=1)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("setup", {3: 48}),
        ("blank", {4: 16}),
        ("shell", {4: 32}),
        ("time", {1: 16, 3: 16, 4: 0}),
        ("capture", {1: 48, 3: 48}),
        ("line magic", {2: 16}),
        ("crlf", {3: 16}),
        ("twin", {1: 16}),
        ("raises", {1: 16}),
        ("other twin", {1: 32}),
        ("await", {3: 16}),
    ],
)
def test_figures_are_on_the_lines_as_typed(measured, cell, expected):
    lines = [line for line in measured.report["lines"] if line["cell"] == list(CELLS).index(cell) + 1]
    assert {line["line"]: line["allocated_bytes"] / MIB for line in lines if line["hits"]} == expected


def test_output_passes_through_and_totals_are_from_before_shutdown(measured):
    assert "one two" in measured.done.stdout
    assert "hidden" not in measured.done.stdout
    assert "ValueError: planned" in measured.done.stderr
    assert measured.device("cuda:0")["allocated_bytes"] == int(measured.done.stdout.split()[-1])
