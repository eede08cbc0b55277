"""Trains in several ways, each in a `vramlens.measure()` block, and writes their reports and PyTorch's own peaks."""

import copy
import gc
import json
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
import vramlens
from torch import nn
from torch.utils.checkpoint import checkpoint

device, results = sys.argv[1], {}
ON_GPU = device != "cpu"
WIDTH, LAYERS, WORDS = 128, 4, 4096
# The simulated GPU computes nothing, so it can afford what advice needs.
ROWS = 8192 if ON_GPU else 512


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up, self.act, self.down = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)

    def forward(self, x):
        hidden = self.up(x)  # up
        return self.down(self.act(hidden))


class Model(nn.Module):
    def __init__(self, width=WIDTH, words=16, checkpoints=False):
        super().__init__()
        self.layers = nn.ModuleList(Block(width) for _ in range(LAYERS))
        self.head, self.checkpoints = nn.Linear(width, words, bias=False), checkpoints

    def forward(self, x):
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.checkpoints else layer(x)
        return self.head(x)


def train(model, rows=ROWS, width=WIDTH, half=False, deletes=True, **options):
    optimizer = torch.optim.Adam([it for it in model.parameters() if it.requires_grad], **options)
    x, labels = torch.ones(rows, width, device=device), torch.zeros(rows, dtype=torch.long, device=device)
    for _ in range(3):
        with torch.autocast(x.device.type, torch.bfloat16, enabled=half):
            logits = model(x)
            loss = F.cross_entropy(logits, labels)
        if deletes:
            del logits
        loss.backward()  # backward
        optimizer.step()  # step
        optimizer.zero_grad()


def plain():
    model = Model().to(device)
    train(model)


def frozen():
    model = Model().to(device)
    model.layers[:3].requires_grad_(False)
    train(model)


def shared():
    model = Model().to(device)
    model.layers[1].up.weight = model.layers[0].up.weight
    train(model)


def checkpointed():
    train(Model(checkpoints=True).to(device))


def autocast():
    train(Model().to(device), half=True)


def wide(foreach=True):
    model = Model(width=1024 if ON_GPU else 256).to(device)
    train(model, rows=8, width=model.head.in_features, foreach=foreach)


def wide_one_by_one():
    wide(foreach=False)


def many_words():
    train(Model(words=WORDS).to(device))


def many_words_in_parts():
    model = Model(words=WORDS).to(device)
    optimizer, labels = torch.optim.Adam(model.parameters()), torch.zeros(ROWS // 8, dtype=torch.long, device=device)
    head, model.head, x = model.head, nn.Identity(), torch.ones(ROWS, WIDTH, device=device)
    for _ in range(3):
        parts = model(x).chunk(8)
        sum(
            checkpoint(lambda part: F.cross_entropy(head(part), labels), it, use_reentrant=False) for it in parts
        ).backward()
        optimizer.step()
        optimizer.zero_grad()


def inference(deletes=False):
    model, x = Model(words=WORDS).to(device), torch.ones(ROWS, WIDTH, device=device)
    with torch.no_grad():
        for _ in range(3):
            scores = model(x)
            if deletes:
                del scores


def inference_deleting():
    inference(deletes=True)


def evaluated():
    model = Model().to(device)
    train(model)
    with torch.no_grad():
        model(torch.ones(4 * ROWS, WIDTH, device=device))


def distributed():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = Model().to(device)
    wrapped = nn.parallel.DistributedDataParallel(model)
    train(wrapped)
    torch.distributed.destroy_process_group()


def compiled():
    model = Model().to(device)
    model.layers[2].compile(backend="aot_eager")
    train(model)


def teacher_and_student():
    models = {"student": Model().to(device)}
    models["teacher"] = copy.deepcopy(models["student"]).requires_grad_(False)
    train(models["student"])


def deep(depth=300):
    kept = torch.ones(1 << 18, device=device)  # deep
    return kept.sum() + deep(depth - 1) if depth else kept.sum()


def selected():
    table = torch.ones(8, 4096, dtype=torch.float16, device=device)
    return table.index_select(0, torch.zeros(1000, dtype=torch.long, device=device))


def traced():
    torch.cuda.memory._record_memory_history(stacks="python")
    plain()
    torch.cuda.memory._dump_snapshot("snapshot.pickle")
    torch.cuda.memory._record_memory_history(enabled=None)


def too_big():
    model = Model().to(device)
    try:
        model.head = nn.Linear(WIDTH, 1 << 22, bias=False, device=device)
        train(model, rows=1 << 15)
    except torch.cuda.OutOfMemoryError:
        return


for name in sys.argv[2:]:
    gc.collect()
    if ON_GPU:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    with vramlens.measure() as run:
        globals()[name]()
    results[name] = {**run.report(), "by_torch": torch.cuda.max_memory_allocated() if ON_GPU else None}
results["all"] = vramlens.report()
Path("results.json").write_text(json.dumps(results))
