"""For each `plain` or `probed` on standard input, prints how long a fixed number of steps take."""

import math
import sys
import time

import models
import torch
import vramlens


def training(build):
    model, x = build()
    model, x = model.cuda(), x.cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)

    def steps(count):
        for _ in range(count):
            loss = model(x).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()

    return steps


def arithmetic(count):
    total = 0
    for number in range(count * 10_000):
        total += number % 7


def timed(count):
    # A copy of the code, so that no round inherits another's line events.
    steps.__code__ = steps.__code__.replace()
    start = time.perf_counter()
    steps(count)
    return time.perf_counter() - start


steps = arithmetic if sys.argv[1] == "python" else training(getattr(models, sys.argv[1]))
timed(5)
count = math.ceil(1.5 * 10 / timed(10))
for mode in sys.stdin:
    if mode.strip() == "probed":
        vramlens.attach()
    # Time for the server to connect.
    time.sleep(0.2)
    timed(2)
    elapsed = timed(count)
    vramlens.detach()
    print(elapsed, flush=True)
