"""Attaches to a process that has been training already."""

import time

from reporting import report
from workloads import WORKLOADS

steps = WORKLOADS["resnet"]()
steps(2)
start = time.perf_counter()
import vramlens  # noqa: E402

vramlens.attach()
report(seconds=time.perf_counter() - start)
