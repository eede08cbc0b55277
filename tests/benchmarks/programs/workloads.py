"""The loops that are timed. Each is a function of a number of steps, and all of it counts as the user's code."""

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

sys.path.append(str(Path(__file__).parents[2] / "programs"))
import models


class Layer(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        batch, length, width = x.shape
        q, k, v = self.qkv(self.before_attention(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.projection(attended.transpose(1, 2).reshape(batch, length, width))
        hidden = F.gelu(self.up(self.before_mlp(x)), approximate="tanh")
        return x + self.down(hidden)


class Gpt2(nn.Module):
    def __init__(self, words=8000, length=128, width=256, heads=4, layers=4):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(length, width)
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens):
        x = self.words(tokens) + self.places.weight
        for layer in self.layers:
            x = layer(x)
        return F.linear(self.norm(x), self.words.weight)


def training(model, x, device, optimizer):
    model, x = model.to(device), x.to(device)
    optimizer = optimizer(model.parameters(), lr=1e-4)
    y = torch.zeros_like(model(x).flatten(0, -2)[:, 0], dtype=torch.long)

    def steps(count):
        for _ in range(count):
            loss = F.cross_entropy(model(x).flatten(0, -2), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()

    return steps


def arithmetic(count):
    total = 0
    for number in range(count * 10_000):
        total += number % 7


WORKLOADS = {
    "mlp": lambda: training(*models.mlp(), "cuda", torch.optim.SGD),
    "mlp-cpu": lambda: training(*models.mlp(), "cpu", torch.optim.SGD),
    "resnet": lambda: training(*models.resnet(), "cuda", torch.optim.SGD),
    "gpt2": lambda: training(Gpt2(), torch.randint(8000, (16, 128)), "cuda", torch.optim.AdamW),
    "python": lambda: arithmetic,
}
