"""Explains a classifier's layer, batch by batch."""

import sys

import torch
from captum.attr import GuidedBackprop, LayerActivation, LayerGradCam, LayerIntegratedGradients
from torch import nn

steps = int(sys.argv[1])
torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(1, 16, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3)).eval()
totals = torch.zeros(4)
for _ in range(steps):
    images = torch.randn(4, 1, 64, 64, requires_grad=True)
    maps = [
        LayerActivation(model, model[0]).attribute(images),
        LayerGradCam(model, model[0]).attribute(images, target=0),
        LayerIntegratedGradients(model, model[0]).attribute(images, target=1, n_steps=2),
        GuidedBackprop(model).attribute(images, target=2),
    ]
    totals += torch.tensor([one.abs().sum().item() for one in maps])
print([f"{total:.4g}" for total in totals.tolist()])
