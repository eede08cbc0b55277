"""Fits, validates and predicts with a Trainer."""

import sys

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader

steps = int(sys.argv[1])
torch.manual_seed(0)


class Regressor(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(8, 1024)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.layer(inputs).tanh().mean(1)

    def training_step(self, inputs: torch.Tensor) -> torch.Tensor:
        error = self.layer(inputs) - inputs[:, :1]
        self.log("error", error.abs().mean(), on_epoch=True)
        return error.square().mean()

    def validation_step(self, inputs: torch.Tensor) -> None:
        self.log("validation", self(inputs).square().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


model = Regressor()
batches = DataLoader(list(torch.randn(steps, 320, 8)), batch_size=None)
trainer = lightning.Trainer(
    max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False
)
trainer.fit(model, batches, batches)
print({name: f"{value.item():.4f}" for name, value in trainer.callback_metrics.items()})
print(f"{torch.cat(trainer.predict(model, batches)).mean().item():.4f}")
