"""Trains through a quantizer, and maps what a classifier looks at."""

import sys

import torch
from monai.networks.layers import EMAQuantizer, VectorQuantizer
from monai.visualize import GradCAM, OcclusionSensitivity
from torch import nn

steps = int(sys.argv[1])
torch.manual_seed(0)
encoder = nn.Conv2d(1, 4, 1)
quantizer = VectorQuantizer(EMAQuantizer(2, 256, 4, commitment_cost=0.25, decay=0.9, epsilon=1e-5))
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.01)
for _ in range(steps):
    images = torch.randn(2, 1, 24, 24)
    commitment, codes = quantizer(encoder(images))
    optimizer.zero_grad()
    (commitment + (codes - images).square().mean()).backward()
    optimizer.step()

model = nn.Sequential(nn.Conv2d(1, 512, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 2))
occlusion = OcclusionSensitivity(model, mask_size=4, n_batch=1, mode=0.0, overlap=0.0, verbose=False)
sensitivity, _ = occlusion(torch.randn(1, 1, 4, 4 * steps))
camera = GradCAM(model, target_layers="1")
maps = [camera(torch.randn(1, 1, 24, 24)) for _ in range(steps)]
print(f"{commitment.item():.4f} {sensitivity.mean().item():.4f} {torch.cat(maps).mean().item():.4f}")
