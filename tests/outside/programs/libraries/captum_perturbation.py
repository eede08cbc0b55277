"""Attributes a prediction by perturbing its input."""

import sys

import torch
from captum.attr import FeatureAblation, FeaturePermutation, Occlusion, ShapleyValueSampling
from torch import nn

steps = int(sys.argv[1])
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(steps, 2048), nn.ReLU(), nn.Linear(2048, 3)).eval()
inputs = torch.randn(192, steps)
results = [
    FeatureAblation(model).attribute(inputs, target=0),
    FeaturePermutation(model).attribute(inputs, target=1),
    Occlusion(model).attribute(inputs, sliding_window_shapes=(2,), target=2),
    ShapleyValueSampling(model).attribute(inputs, target=0, n_samples=1),
]
print([f"{result.abs().mean().item():.4f}" for result in results])
