"""Really trains a small GPT-2 on CPU tensors, to count upwards, and evaluates it now and then."""

import sys
import time

import torch
import torch.nn.functional as F
from reporting import private_mib, report
from workloads import Gpt2

WORDS, LENGTH, REPORTS = 200, 32, 10


def loss_of_batch(size):
    tokens = (torch.randint(WORDS, (size, 1)) + torch.arange(LENGTH + 1)) % WORDS
    return F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())


def epoch():
    for _ in range(50):
        optimizer.zero_grad()
        loss_of_batch(8).backward()
        optimizer.step()
    with torch.no_grad():
        return loss_of_batch(32).item()


model = Gpt2(WORDS, LENGTH, width=64, layers=2)
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    epoch()
before = private_mib()
import vramlens  # noqa: E402

vramlens.attach()
start, steps = time.monotonic(), 0
for part in range(1, REPORTS + 1):
    while time.monotonic() - start < float(sys.argv[1]) * part / REPORTS:
        loss, steps = epoch(), steps + 50
    report(seconds=time.monotonic() - start, steps=steps, loss=loss, mib=private_mib() - before)
