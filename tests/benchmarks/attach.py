"""How long `import vramlens` and `attach()` take together, beside a ResNet-18 on the GPU."""

import statistics

from benchmarks.session import reports

PROCESSES = 5


def main(env, _folder):
    times = [figures["seconds"] * 1000 for _ in range(PROCESSES) for figures in reports("attaching.py", env=env)]
    print(f"attaching, in {PROCESSES} processes: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")
