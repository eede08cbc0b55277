"""Hands figures to the benchmark that started this program."""

import json
import sys
from pathlib import Path


def report(**figures):
    print(json.dumps(figures), file=sys.__stdout__, flush=True)
    sys.stdin.readline()


def private_mib(process="self"):
    """Without mapped files, whose pages the system takes back as it pleases."""
    figures = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return sum(int(figures[name].split()[0]) for name in ("RssAnon", "VmSwap")) / 1024
