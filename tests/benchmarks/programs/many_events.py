"""Trains, with many small operations between steps. Reports its growth at each number of allocations and frees."""

import sys

import torch
from reporting import private_mib, report
from workloads import WORKLOADS


def events():
    figures = torch.cuda.memory_stats()
    return figures["allocation.all.allocated"] + figures["allocation.all.freed"]


def run_until(count):
    while events() < count:
        steps(1)
        for _ in range(2000):
            torch.empty_like(small)


steps, small = WORKLOADS["gpt2"](), torch.empty(16, device="cuda")
run_until(200_000)
before, start = private_mib(), events()
import vramlens  # noqa: E402

vramlens.attach()
for count in map(int, sys.argv[1:]):
    run_until(start + count)
    report(events=count, mib=private_mib() - before)
