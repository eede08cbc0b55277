"""Trains an image model with a moving average, and reads its features."""

import sys

import timm
import torch
from timm.optim import create_optimizer_v2
from timm.utils import AverageMeter, ModelEmaV3, accuracy
from torch import nn

steps = int(sys.argv[1])
torch.manual_seed(0)
model = timm.create_model("test_resnet", num_classes=4)
average, meter = ModelEmaV3(model, decay=0.9), AverageMeter()
optimizer = create_optimizer_v2(model, "lookahead_adamp", lr=0.001)
for _ in range(steps):
    images, labels = torch.randn(2, 3, 48, 48), torch.randint(4, (2,))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    average.update(model)
    meter.update(accuracy(average(images), labels)[0])
print(f"{meter.avg.item():.2f}")
