"""Collects a model's outputs in each epoch, and scores them."""

import sys

import torch
from ignite.engine import Engine
from ignite.handlers import EpochOutputStore
from ignite.metrics import Average
from torch import nn

steps = int(sys.argv[1])
torch.manual_seed(0)
model = nn.Linear(8, 1024)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
size = Average()


def train_step(engine: Engine, inputs: torch.Tensor) -> torch.Tensor:
    outputs, targets = model(inputs), inputs.repeat(1, 128)
    optimizer.zero_grad()
    nn.functional.mse_loss(outputs, targets).backward()
    optimizer.step()
    size.update(outputs.abs().mean())
    return outputs.detach()


trainer = Engine(train_step)
EpochOutputStore().attach(trainer, "outputs")
state = trainer.run([torch.randn(160, 8) for _ in range(2)], max_epochs=steps)
print(f"{size.compute():.4f} {state.outputs[-1].std().item():.4f}")
