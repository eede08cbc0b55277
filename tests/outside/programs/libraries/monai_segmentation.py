"""Trains a segmenter with metrics, and then samples from a diffusion model."""

import sys

import torch
from monai.inferers import DiffusionInferer
from monai.metrics import CumulativeAverage, MAEMetric, MSEMetric
from monai.networks.nets import DiffusionModelUNet
from monai.networks.schedulers import DDIMScheduler
from torch import nn

steps = int(sys.argv[1])
torch.manual_seed(0)
model = nn.Conv2d(1, 4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
absolute, squared, confidence = MAEMetric(), MSEMetric(), CumulativeAverage()
for _ in range(steps):
    images = torch.randn(4, 1, 128, 128)
    logits, masks = model(images), (images > 0).float().repeat(1, 4, 1, 1)
    optimizer.zero_grad()
    nn.functional.binary_cross_entropy_with_logits(logits, masks).backward()
    optimizer.step()
    absolute(logits.sigmoid(), masks)
    squared(logits.sigmoid(), masks)
    confidence.append(logits.abs().mean())
print(f"{absolute.aggregate().item():.4f} {squared.aggregate().item():.4f} {float(confidence.aggregate()):.4f}")

unet = DiffusionModelUNet(2, 1, 1, num_res_blocks=1, channels=(8,), attention_levels=(False,), norm_num_groups=2)
scheduler = DDIMScheduler()
scheduler.set_timesteps(steps)
sample = DiffusionInferer(scheduler).sample(torch.randn(4, 1, 24, 24), unet, scheduler, verbose=False)
print(f"{sample.std().item():.4f}")
