"""`vramlens fit`. Each run imports PyTorch, so most of these have no optimizer, which would import as much again."""

import json
import sys

import pytest
from support.machine import MIB, no_gpu, simulated_gpu
from support.runs import command, script

BLOCKS = """
import torch
from torch import nn
batch_size = 2048
block = lambda: nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512))
model = nn.Sequential(*(block() for _ in range(12))).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(10**6):
    loss = model(torch.randn(batch_size, 4, 512, device="cuda")).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    open("checkpoint", "w").close()
"""


def fit(folder, *arguments, memory="1GiB", status, env=None):
    sized = ["--memory", memory] if memory else []
    options = [*sized, "--python", sys.executable, "--format", "json"]
    done = command("fit", *options, *arguments, cwd=folder, env=env or no_gpu())
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def runs(folder, memory, *arguments):
    done = command("run", "--simulate", memory, "--python", sys.executable, *arguments, cwd=folder)
    assert done.returncode == 0 or "OutOfMemoryError" in done.stderr, done.stderr
    return done.returncode == 0


def test_what_it_needs_is_the_smallest_card_that_it_runs_on(tmp_path):
    """On every version of PyTorch, with all that cuDNN is asked, and with fragments that a sum would miss."""
    source = """
    import torch
    from torch import nn
    x = torch.empty(16, 64, 64, 64, device="cuda")
    before = torch.cuda.memory_allocated()
    with torch.no_grad():
        nn.functional.conv2d(x, x.new_empty(64, 64, 1, 3), padding=(0, 1))
    assert torch.cuda.max_memory_allocated() - before >= 3 * x.nbytes
    for layer in (nn.LSTM(8, 16, 2, bidirectional=True, proj_size=4), nn.GRU(8, 16)):
        layer.cuda()(torch.empty(5, 2, 8, device="cuda"))[0].sum().backward()
    torch.empty(400 << 20, dtype=torch.uint8, device="cuda")
    pin = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
    large = torch.empty(500 << 20, dtype=torch.uint8, device="cuda")
    """
    script(tmp_path, source)
    answer = fit(tmp_path, "--no-options", "train.py", status=1)
    assert (answer["simulated"], answer["fits"], answer["largest"]) == (True, False, None)
    assert answer["needs_bytes"] > answer["peak_bytes"] + 550 * MIB
    assert sum(answer["peak"]["kinds"].values()) == answer["peak_bytes"]
    assert runs(tmp_path, answer["needs_bytes"], "train.py")
    assert not runs(tmp_path, answer["needs_bytes"] - 2 * MIB, "train.py")


def test_options_are_priced_and_combined_and_nothing_is_written(tmp_path):
    path = script(tmp_path, BLOCKS)
    answer = fit(tmp_path, "train.py", memory="1000MiB", status=1)
    options = {option["id"]: option for option in answer["options"]}
    assert list(options) == ["checkpointing", "bf16-autocast", "fused-optimizer"]
    assert max(options[it]["peak_bytes"] for it in ("checkpointing", "bf16-autocast")) < 0.7 * answer["peak_bytes"]
    assert not any(option["fits"] for option in options.values())
    assert "checkpointing" in answer["combination"]["ids"] and answer["combination"]["needs_bytes"] <= 1000 * MIB
    assert list(tmp_path.iterdir()) == [path]

    line = options["checkpointing"]["line"]
    script(tmp_path, BLOCKS.replace("optimizer =", f"{line}\noptimizer ="))
    written = fit(tmp_path, "--no-options", "train.py", memory="8GiB", status=0)
    assert written["peak_bytes"] == options["checkpointing"]["peak_bytes"]


def test_the_largest_value_is_predicted_and_confirmed_for_the_first_gpu(tmp_path):
    script(tmp_path, "import sys, torch\nx = torch.empty(int(sys.argv[1][2:]), 10 << 20, device='cuda')")
    env = simulated_gpu(tmp_path, mib=2000)
    answer = fit(tmp_path, "--vary", "n", "train.py", "n={n}", memory=None, env=env, status=0)
    largest = {"name": "n", "value": 42, "peak_bytes": 42 * 40 * MIB, "needs_bytes": (300 + 42 * 40) * MIB}
    assert (answer["memory_bytes"], answer["largest"], answer["options"]) == (2000 * MIB, largest, [])


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ("x[x[:, 0] > 0]", "It needs from 7"),
        ("x[: int((x[:, 0] > 0).sum())]", "decide shapes, at train.py:3"),
    ],
    ids=["mask", "count"],
)
def test_it_does_not_guess_at_shapes_that_values_decide(tmp_path, rows, reason):
    script(tmp_path, f"import torch\nx = torch.empty(100, 1 << 20, device='cuda')\nrows = {rows} * 2")
    answer = fit(tmp_path, "train.py", status=2)
    assert answer["fits"] is None and reason in answer["reason"]


def test_a_leak_is_followed_until_it_is_plain_that_it_will_not_stop(tmp_path):
    source = """
    import torch
    model = torch.nn.Linear(8, 8).cuda()
    optimizer, kept = torch.optim.SGD(model.parameters(), lr=0.1), []
    while True:
        kept.append(torch.empty(1 << 19, device="cuda"))
        model(torch.ones(8, device="cuda")).sum().backward()
        optimizer.step()
    """
    script(tmp_path, source)
    answer = fit(tmp_path, "train.py", status=2)
    assert "grows by 2 MiB in each step" in answer["reason"] and "`kept`" in answer["notes"][0]


FRAMEWORKS = {
    "Trainer": """
import transformers as t
model = t.GPT2LMHeadModel(t.GPT2Config(n_layer=4, n_embd=256, n_head=4, vocab_size=1000))
data = [{"input_ids": [1] * 512, "labels": [1] * 512}] * 1000
arguments = t.TrainingArguments("out", per_device_train_batch_size=16, optim="adamw_torch", report_to=[])
t.Trainer(model, arguments, train_dataset=data).train()
""",
    "Lightning": """
import lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(256, 4, batch_first=True), 4)
    def training_step(self, batch):
        return self.body(batch).mean()
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())
lightning.Trainer(max_epochs=1).fit(Model(), torch.utils.data.DataLoader([torch.ones(512, 256)] * 1000, batch_size=16))
""",
}


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("Trainer", ["gradient_checkpointing=True", "bf16=True", 'optim="adamw_torch_fused"']),
        ("Lightning", ["for block in model.layers", 'precision="bf16-mixed"', "Adam(..., fused=True)"]),
    ],
    ids=list(FRAMEWORKS),
)
def test_options_are_in_the_terms_of_the_framework(tmp_path, name, lines):
    pytest.importorskip("lightning")
    script(tmp_path, FRAMEWORKS[name])
    answer = fit(tmp_path, "train.py", memory="8GiB", status=0)
    assert all(line in option["line"] for line, option in zip(lines, answer["options"], strict=True))
    assert all(option["peak_bytes"] < 0.9 * answer["peak_bytes"] for option in answer["options"][:2])


def test_generating_goes_to_the_greatest_length(tmp_path):
    pytest.importorskip("transformers")
    source = """
    import torch, transformers as t
    model = t.GPT2LMHeadModel(t.GPT2Config(n_layer=1, n_embd=64, n_head=1)).cuda()
    print(model.generate(torch.ones(2, 10, dtype=torch.long).cuda(), max_new_tokens=30).shape)
    """
    script(tmp_path, source)
    assert command("run", "--simulate", "1GiB", "train.py", cwd=tmp_path).stdout == "torch.Size([2, 40])\n"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--memory", "24", "train.py"], "not the size of a card"),
        (["--memory", "1GiB", "--vary", "depth", "train.py"], "put {depth} in its place"),
        (["--memory", "1GiB", "--vary", "size", "train.py"], "--vary size:2 for the 1000 at train.py:2"),
        (["--memory", "1GiB", "--vary", "size:2", "train.py"], "name 'loader' is not defined"),
        (["--memory", "1GiB", "--output", "train.py", "train.py"], "would overwrite the program"),
        (["--memory", "1GiB", "--steps", "1", "train.py"], "--steps must be 2 or more"),
        (["--memory", "1GiB", "missing.py"], "cannot read missing.py"),
        (["--memory", "1GiB", "true"], "made no tensors on the GPU"),
    ],
)
def test_bad_input_is_named(tmp_path, arguments, error):
    script(tmp_path, "loader(size=64)\nloader(size=1_000)\ndepth = 2 * 3")
    done = command("fit", *arguments, cwd=tmp_path)
    assert done.returncode == 2 and error in done.stdout + done.stderr, done.stderr
