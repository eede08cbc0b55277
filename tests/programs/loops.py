"""Loops that leak and loops that only look it. A comment names the holder and rule of each warning that is due."""

import collections
import sys

import torch
import torch.nn.functional as F
from torch import nn

device = sys.argv[1]
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 1024), nn.ReLU(), nn.Linear(1024, 10)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
x, y = torch.randn(256, 64, device=device), torch.randint(10, (256,), device=device)
STEPS = 24


def evaluate():
    return F.cross_entropy(model(x), y)


def step(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


class Meter:
    __slots__ = ("values",)

    def __init__(self):
        self.values = []

    def update(self, value):
        self.values.append(value)  # meter.values graph-kept-in-container


def leaks_into_a_local_list():
    losses = []
    for _ in range(STEPS):
        loss = evaluate()
        losses.append(loss)  # losses graph-kept-in-container
    return torch.stack(losses).mean().item()


def leaks_into_a_sum():
    total = 0
    for _ in range(STEPS):
        total += evaluate() * 2  # total graph-accumulated
    return total.item()


def leaks_into_a_table_of_lists():
    history = {"loss": [], "number": []}
    for _ in range(STEPS):
        loss = evaluate()
        history["number"].append(loss.item())
        history["loss"].append(loss)  # history['loss'] graph-kept-in-container
    return len(history["loss"])


def leaks_by_step_number():
    by_step = {}
    for number in range(STEPS):
        by_step[number] = evaluate()  # by_step graph-kept-in-container
    return len(by_step)


def leaks_through_a_method():
    meter = Meter()
    for _ in range(STEPS):
        meter.update(evaluate())
    return len(meter.values)


def validate():
    results = []
    for _ in range(STEPS):
        results.append(evaluate())  # results graph-kept-in-container
    return sum(results)


def leaks_within_each_epoch():
    for _ in range(2):
        step(evaluate())
        score = validate()
        number = score.item()
    return number


def leaks_views():
    rows = []
    with torch.no_grad():
        for _ in range(STEPS):
            rows.append(model[0](x)[0])  # rows view-keeps-storage
    return torch.stack(rows).sum().item()


def leaks_the_storage_under_a_scalar():
    errors = []
    for _ in range(STEPS):
        error = model[0](x).square()[0, 0]
        step(error)
        errors.append(error)  # errors view-keeps-storage
    return errors[-1].item()


def keeps_a_window():
    recent, trimmed = collections.deque(maxlen=10), []
    for _ in range(STEPS):
        recent.append(evaluate())  # recent bounded-growth
        trimmed.append(evaluate())  # trimmed bounded-growth
        if len(trimmed) > 10:
            trimmed.pop(0)


def keeps_the_latest_of_each_kind():
    latest = {}
    for number in range(STEPS):
        latest[number % 8] = evaluate()


def microbatches():
    parts = []
    for _ in range(STEPS):
        parts.append(evaluate())
    return sum(parts)


def sums_microbatches_for_one_step():
    for _ in range(2):
        step(microbatches())


def unrolls_one_sequence():
    cell, hidden, outputs = nn.Linear(1024, 1024).to(device), model[0](x), []
    for _ in range(STEPS):
        hidden = cell(hidden).tanh()
        outputs.append(hidden.sum())
    torch.stack(outputs).sum().backward()


def builds_a_data_set():
    batches = []
    for _ in range(STEPS):
        batches.append(torch.zeros(256, 1024, device=device))
    return batches[0].shape


def keeps_losses_whose_graphs_were_used():
    spent = []
    for _ in range(STEPS):
        loss = evaluate()
        step(loss)
        spent.append(loss)


def collects_on_the_host():
    outputs = []
    for _ in range(STEPS if device != "cpu" else 0):
        outputs.append(model[0](x).detach().cpu())


print(leaks_into_a_local_list(), leaks_into_a_sum(), leaks_into_a_table_of_lists(), leaks_by_step_number())
print(leaks_through_a_method(), leaks_within_each_epoch(), leaks_views(), leaks_the_storage_under_a_scalar())
keeps_a_window()
keeps_the_latest_of_each_kind()
sums_microbatches_for_one_step()
unrolls_one_sequence()
builds_a_data_set()
keeps_losses_whose_graphs_were_used()
collects_on_the_host()
