"""DDP over gloo. All ranks leak their inputs, and rank 1 leaks its outputs too."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 2048))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
inputs, outputs = [], []
for _ in range(30):
    x = torch.randn(1024, 256)
    y = model(x)
    y.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    inputs.append(x)
    if dist.get_rank() == 1:
        outputs.append(y.detach())
dist.destroy_process_group()
