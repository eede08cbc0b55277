import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)


class Match(nn.Module):
    def __init__(self, target, weight):
        super().__init__()
        self.target = target
        self.weight = weight

    def forward(self, x):
        self.loss = (self.weight * (x - self.target) ** 2).sum()
        return x


shape = (1, 3, 128, 128)
probes = [Match(torch.rand(shape, device=device), torch.rand(shape, device=device) ** 8) for _ in range(2)]
net = nn.Sequential(*probes)

image = torch.rand(shape, device=device, requires_grad=True)
optimizer = torch.optim.LBFGS([image], max_iter=150, max_eval=150, tolerance_grad=-1, tolerance_change=-1)


def closure():
    optimizer.zero_grad()
    net(image)
    loss = 0
    for probe in probes:
        loss += probe.loss
    loss.backward(retain_graph=True)
    return loss


optimizer.step(closure)
print(f"loss {sum(probe.loss.item() for probe in probes):.1f}")
