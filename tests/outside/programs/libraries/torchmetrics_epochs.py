"""Trains with running metrics, and scores each epoch."""

import sys

import torch
from torch import nn
from torchmetrics import CosineSimilarity, MeanAbsoluteError, MeanSquaredError, MetricCollection

steps = int(sys.argv[1])
torch.manual_seed(0)
model = nn.Linear(8, 1024)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
running, overall = MeanAbsoluteError(), MeanSquaredError()
per_epoch = MetricCollection([MeanSquaredError(), CosineSimilarity(reduction="mean")])
for _ in range(steps):
    inputs = torch.randn(256, 8)
    outputs, targets = model(inputs), inputs.repeat(1, 128)
    optimizer.zero_grad()
    nn.functional.mse_loss(outputs, targets).backward()
    optimizer.step()
    running(outputs, targets)
    overall.update(outputs, targets)
    per_epoch.update(outputs, targets)
    scores = per_epoch.compute()
    per_epoch.reset()
print(f"{running.compute().item():.4f} {overall.compute().item():.4f}")
print({name: f"{score.item():.4f}" for name, score in scores.items()})
