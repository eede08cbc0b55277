"""Trains a regressor with an engine, and tracks its errors."""

import sys

import torch
from ignite.engine import Engine
from ignite.metrics import CosineSimilarity, MeanAbsoluteError, MeanPairwiseDistance, MeanSquaredError, RunningAverage
from torch import nn

steps = int(sys.argv[1])
torch.manual_seed(0)
model = nn.Linear(8, 1024)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
metrics = [MeanAbsoluteError(), MeanSquaredError(), MeanPairwiseDistance(), CosineSimilarity()]


def train_step(engine: Engine, inputs: torch.Tensor) -> torch.Tensor:
    outputs, targets = model(inputs), inputs.repeat(1, 128)
    loss = nn.functional.mse_loss(outputs, targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    for metric in metrics:
        metric.update((outputs, targets))
    return loss


trainer = Engine(train_step)
RunningAverage(output_transform=lambda loss: loss).attach(trainer, "loss")
state = trainer.run([torch.randn(256, 8) for _ in range(steps)])
print(f"{state.metrics['loss']:.4f}", [f"{metric.compute():.4f}" for metric in metrics])
