"""Trains and evaluates a classifier with ready-made engines."""

import sys

import torch
from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer
from ignite.handlers import EpochOutputStore
from ignite.metrics import Accuracy, Loss
from torch import nn

steps = int(sys.argv[1])
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 4096), nn.ReLU(), nn.Linear(4096, 2))
batches = [(inputs, (inputs[:, 0] > 0).long()) for inputs in torch.randn(steps, 80, 8)]
criterion = nn.CrossEntropyLoss()
trainer = create_supervised_trainer(model, torch.optim.SGD(model.parameters(), lr=0.001), criterion)
evaluator = create_supervised_evaluator(model, {"accuracy": Accuracy(), "loss": Loss(criterion)})
EpochOutputStore().attach(evaluator, "outputs")
trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run(batches))
trainer.run(batches)
logits = torch.cat([logits for logits, _ in evaluator.state.outputs])
print({name: f"{value:.4f}" for name, value in evaluator.state.metrics.items()}, f"{logits.std().item():.4f}")
