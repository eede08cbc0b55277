"""Compares the ledger with PyTorch's own count after every step, and prints how many comparisons it made."""

import gc
import random
import sys
import threading

import vramlens

late = sys.argv[1] == "after"
if not late:
    vramlens.attach()
    assert "torch" not in sys.modules

import models  # noqa: E402
import torch  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

assert not torch.cuda.is_initialized()
devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())][:2]
pool = []
if late:
    pool = [torch.empty(size, device=device) for device in devices for size in (1, 70_000, 3_000_000, 9)]
    del pool[1]
    vramlens.attach()
comparisons = 0


def compare(*_):
    global comparisons
    ledger = vramlens.allocated_bytes()
    for device in devices:
        assert ledger.get(device, 0) == torch.cuda.memory_allocated(device), device
    comparisons += 1


def train(build):
    model, x = build()
    model, x = model.cuda(), x.cuda()
    for module in model.modules():
        module.register_forward_hook(compare)
    optimizer = torch.optim.AdamW(model.parameters())
    for mixed in (False, True):
        with torch.autocast("cuda", enabled=mixed):
            loss = model(x).square().mean()
        loss.backward()
        compare()
        optimizer.step()
        optimizer.zero_grad()
        compare()


def create(rng):
    dtype = rng.choice([torch.float32, torch.float16, torch.uint8])
    pool.append(torch.empty(rng.randrange(1 << rng.randrange(23)), dtype=dtype, device=rng.choice(devices)))


def differentiate(rng):
    x = torch.randn(rng.randrange(1, 300), 64, device=rng.choice(devices), requires_grad=True)
    y = checkpoint(torch.tanh, x, use_reentrant=rng.random() < 0.5)
    (y @ y.T).sum().backward(retain_graph=rng.random() < 0.5)
    pool.append(rng.choice([x.grad, y]))


def use_on_another_stream(rng):
    tensor = rng.choice(pool)
    tensor.record_stream(torch.cuda.Stream(tensor.device))


def on_another_thread(rng):
    thread = threading.Thread(target=rng.choice([create, drop]), args=(rng,))
    thread.start()
    thread.join()


def drop(rng):
    pool.pop(rng.randrange(len(pool)))


def leave_in_a_cycle(rng):
    cycle = [pool.pop()]
    cycle.append(cycle)


def run_out_of_memory(rng):
    try:
        torch.empty(1 << 42, device=rng.choice(devices))
    except torch.cuda.OutOfMemoryError:
        return
    raise AssertionError("16 TiB fitted")


OPERATIONS = [
    *[create, drop] * 4,
    differentiate,
    use_on_another_stream,
    on_another_thread,
    leave_in_a_cycle,
    run_out_of_memory,
    lambda rng: pool.append(rng.choice(pool).flatten()[::2]),
    lambda rng: pool.append(rng.choice(pool).clone()),
    lambda rng: pool.append(rng.choice(pool).to(rng.choice(devices), torch.float32)),
    lambda rng: torch.empty(10, device=devices[0]).resize_(rng.randrange(1 << 20)),
    lambda rng: torch.cuda.empty_cache(),
    lambda rng: gc.collect(1),
]

# A collection between the two readings would part them.
gc.disable()
compare()
train(models.resnet)
train(models.transformer)
for seed in range(5):
    rng = random.Random(seed)
    for _ in range(400):
        (rng.choice(OPERATIONS) if pool else create)(rng)
        compare()
print(comparisons, len(devices))
