"""Static findings in the language server, and how a run's findings take their place."""

from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from support.editor import EVERYTHING, Notebook, eventually, span
from support.runs import script

MODEL = """\
import torch as pt
model = pt.nn.Sequential(pt.nn.Linear(64, 4096), pt.nn.ReLU(), pt.nn.Linear(4096, 4)).cuda()
x = pt.zeros(256, 64, device="cuda")"""
LOOP = "losses = []\nfor step in range(20):\n\té = '🙂'; losses.append(model(x).sum())"


def shows(editor, uri, *expected):
    def lines_and_rules():
        return [(found["range"]["start"]["line"] + 1, found["code"]) for found in editor.diagnostics.get(uri, [])]

    eventually(lines_and_rules, list(expected))


def apply(book, cell, title):
    (action,) = [action for action in book.editor.actions(cell, EVERYTHING) if action["title"].startswith(title)]
    for uri, edits in action["edit"]["changes"].items():
        for edit in reversed(edits):
            book.edit(uri, edit["range"], edit["newText"])


def test_warnings_follow_typing_in_any_cell(editor):
    book = Notebook(editor, MODEL, LOOP, "total = sum(losses)\n")
    _, loop, later = book.cells
    shows(editor, loop, (3, "graph-kept-in-container"))
    link = urlparse(editor.diagnostics[loop][0]["codeDescription"]["href"])
    assert f"\n## {link.fragment}\n" in Path(unquote(link.path)).read_text()
    assert "**Quick fix:** Store" in editor.hover(loop, 3)

    book.edit(later, span((1, 0), (1, 0)), "total.backward()")
    shows(editor, loop)
    book.move(2, 0)
    shows(editor, loop, (3, "graph-kept-in-container"))
    apply(book, loop, "Ignore graph-kept-in-container")
    assert book.texts[loop] == LOOP + "  # vramlens: ignore[graph-kept-in-container]"
    shows(editor, loop)


def test_a_fix_can_be_in_another_cell(editor):
    tracker = "class Tracker(pt.nn.Module):\n  def __init__(self):\n    self.cell = pt.nn.GRUCell(8, 8)\n"
    tracker += "  def forward(self, x):\n    self.state = self.cell(x, self.state)"
    book = Notebook(editor, MODEL, tracker, "tracker = Tracker()\nfor frame in frames:\n  tracker(frame)")
    shows(editor, book.cells[1], (5, "graph-carried"))
    apply(book, book.cells[1], "Run the loop under pt.no_grad()")
    assert book.texts[book.cells[2]].endswith("\nwith pt.no_grad():\n  for frame in frames:\n    tracker(frame)")
    shows(editor, book.cells[1])


def test_a_script_heeds_its_settings(editor, tmp_path):
    settings = script(tmp_path, "[tool.vramlens]\nignore = 3", "pyproject.toml")
    uri = editor.open_file(script(tmp_path, f"\ufeff{MODEL}\n{LOOP}\n".replace("\n", "\r\n")))
    shows(editor, uri, (6, "graph-kept-in-container"))
    (message,) = eventually(lambda: editor.messages, bool)
    assert f"cannot use {settings}" in message
    settings.write_text('[tool.vramlens]\nignore = ["graph-kept-in-container"]')
    editor.notify("workspace/didChangeWatchedFiles", changes=[{"uri": settings.as_uri(), "type": 2}])
    shows(editor, uri)


@pytest.mark.gpu
def test_a_run_confirms_or_withdraws_a_warning(editor, kernel):
    book = Notebook(editor, MODEL, LOOP, LOOP.replace("losses", "others"))
    setup, confirmed, withdrawn = book.cells
    kernel.attach()
    kernel.run(book, setup, confirmed)
    eventually(lambda: ["MiB" in found["message"] for found in editor.diagnostics.get(confirmed, [])], [True])
    shows(editor, withdrawn, (3, "graph-kept-in-container"))

    kernel.start("model.requires_grad_(False)", in_history=False)
    kernel.finish()
    kernel.run(book, withdrawn)
    shows(editor, withdrawn)
    book.edit(withdrawn, span((1, 18), (1, 20)), "30")
    shows(editor, withdrawn, (3, "graph-kept-in-container"))

    apply(book, confirmed, "Ignore")
    kernel.start("model.requires_grad_(True)", in_history=False)
    kernel.finish()
    kernel.run(book, confirmed)
    eventually(lambda: editor.hints(confirmed).get(3), lambda hint: hint and "⚠" not in hint)
    shows(editor, confirmed)
