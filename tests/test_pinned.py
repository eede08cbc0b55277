"""Pinned memory is named in a live notebook, and each remedy frees it."""

import re

import pytest
from support.editor import Notebook, eventually

pytestmark = pytest.mark.gpu

SETUP = """\
import gc, io, torch
from torch import nn
from torch.optim import SGD, lr_scheduler
gc.disable()
def take(): return torch.empty(8 << 20, device="cuda")
def build(): return nn.Linear(2048, 4096, bias=False).cuda()
def fail():
    local = take()
    raise ValueError
def pieces():
    whole = take()
    yield from range(len(whole))
def saved(weights):
    file = io.BytesIO()
    torch.save(weights, file)
    return io.BytesIO(file.getvalue())
class Owner:
    def __init__(self): self.data, self.me = take(), self
weight, target = torch.ones(8 << 20, device="cuda", requires_grad=True), build()"""
RESTORED = "state = torch.load(saved(target.state_dict()))\ntarget.load_state_dict(state);"
SCHEDULED = """\
optimizer = SGD([weight], 1, momentum=0.9)
warmup = lr_scheduler.StepLR(optimizer, 1)
weight.grad = take()
optimizer.step()
weight.grad = None"""

# The rule, the holder, the cells, and which of them is warned of.
PINS = [
    ("output-history", "Out[2]", ["shown = take()\nshown", "del shown"], 0),
    ("last-traceback", "local in sys.last_traceback", ["fail()"], 0),
    ("exception-kept", "local in kept", ["try: fail()\nexcept ValueError as error: kept = error"], 0),
    ("garbage-in-cycle", "Owner.data", ["owner = Owner()", "del owner"], 0),
    ("optimizer-of-old-model", "old", ["net = build()", "old = SGD(net.parameters(), 1)", "net = build()"], 1),
    ("scheduler-of-old-optimizer", "warmup", [SCHEDULED, "optimizer = None"], 0),
    ("deleted-but-held", "get", ["data = take()", "get = lambda data=data: data", "del data"], 1),
    ("unfinished-generator", "whole in peek", ["peek = pieces()\nnext(peek);"], 0),
    ("checkpoint-left-loaded", "state", [RESTORED], 0),
    ("graph-kept-by-variable", "total", ["total = weight.exp().sum()"], 0),
    ("view-of-large-tensor", "corner", ["corner = take()[:4]"], 0),
]


def allocated(kernel):
    return int(kernel.output("print(torch.cuda.memory_allocated())"))


def test_each_pin_is_named_and_its_remedy_frees_it(editor, kernel):
    texts = [text for *_, cells, _ in PINS for text in cells]
    book = Notebook(editor, SETUP, "pass", *texts)
    setup, idle, *remaining = book.cells
    kernel.attach()
    kernel.run(book, setup)
    for rule, holder, cells, warned in PINS:
        own, remaining = remaining[: len(cells)], remaining[len(cells) :]
        for uri in own:
            kernel.output(book.texts[uri], uri)
        kernel.run(book, idle)
        (warning,) = eventually(lambda uri=own[warned]: editor.diagnostics.get(uri), bool)
        assert (warning["code"], warning["severity"]) == (rule, 2)
        assert holder in warning["message"] and "32 MiB" in warning["message"]

        hover = editor.hover(own[warned], warning["range"]["start"]["line"] + 1).replace("\\", "")
        before = allocated(kernel)
        kernel.output(re.search("[Rr]un `(.+?)`", hover)[1])
        assert before - allocated(kernel) == pytest.approx(32 << 20, abs=1024), rule
        kernel.run(book, idle)
        eventually(lambda: [found for found in editor.diagnostics.values() if found], [])


def test_a_graph_that_the_next_cell_uses_and_shown_values_that_have_variables_are_not_pinned(editor, kernel):
    texts = "total = weight.exp().sum()", "total.backward()", "shown = take()\nshown", "corner = take()[:4]", "pass"
    book = Notebook(editor, SETUP, *texts)
    kernel.attach()
    kernel.run(book)
    eventually(lambda: editor.diagnostics.get(book.cells[4]), bool)
    assert list(editor.diagnostics) == [book.cells[4]]


def test_holders_are_listed_on_request(editor, kernel):
    book = Notebook(
        editor,
        SETUP,
        "table = {'big': torch.zeros(4, 8 << 20, device='cuda', dtype=torch.half)}",
        "import time\ndef wait():\n    local = take().repeat(4)\n    while True: time.sleep(0.01)\nwait()",
    )
    kernel.attach()
    kernel.run(book, *book.cells[:2])
    heading, first, *rest = (
        re.split(r"\s{2,}", row.strip()) for row in kernel.output("%vramlens holders").splitlines()
    )
    assert dict(zip(heading, first, strict=True)) == {
        "Size": "64 MiB",
        "Device": "cuda:0",
        "Holder": "table['big']",
        "What": "other tensors",
        "Largest tensor": "[4, 8388608] float16",
        "Allocated at": "In[2], line 1",
    }
    assert ["target.weight", "parameters"] in [row[2:4] for row in rest]
    assert "usage" in kernel.output("%vramlens nonsense")

    kernel.start(book.texts[book.cells[2]], book.cells[2])
    eventually(lambda: editor.hints(book.cells[2]).get(3), bool)
    local, table, *_ = editor.request("vramlens/holders", textDocument={"uri": book.cells[0]})
    assert (local["names"], local["bytes"], local["shape"]) == (["local"], 128 << 20, [32 << 20])
    assert (table["names"], table["role"], table["device"]) == (["table['big']"], "other", "cuda:0")
    assert table["allocatedAt"][0]["uri"] == book.cells[1]
