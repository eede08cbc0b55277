"""Scores how faithful and how stable an explanation is."""

import sys

import torch
from captum.attr import NoiseTunnel, Saliency
from captum.metrics import infidelity, sensitivity_max
from torch import nn

steps = int(sys.argv[1])
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 2048), nn.Tanh(), nn.Linear(2048, 3)).eval()
inputs = torch.randn(160, 8, requires_grad=True)
saliency = Saliency(model)
smooth = NoiseTunnel(saliency).attribute(inputs, nt_samples=steps, nt_samples_batch_size=1, target=0)


def perturb(batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    noise = torch.randn_like(batch) / 10
    return noise, batch - noise


options = {"target": 0, "n_perturb_samples": steps, "max_examples_per_batch": len(inputs)}
scores = [infidelity(model, perturb, inputs, smooth, **options), sensitivity_max(saliency.attribute, inputs, **options)]
print([f"{score.mean().item():.4f}" for score in scores])
