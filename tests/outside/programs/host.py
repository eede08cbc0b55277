"""`host.py LOOKS PROGRAM [ARG...]` runs a program beside live tensors, and writes how often the probe looked."""

import json
import os
import runpy
import signal
import sys
from pathlib import Path

import torch

if __name__ == "__main__":
    # As the probe does under stress, so that the probe is the only difference.
    sys.setswitchinterval(1e-6)
    # A job in the background ignores Ctrl-C, which some tests wait for.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    model = torch.nn.Linear(256, 256, device="cuda" if torch.cuda.is_available() else "cpu")
    kept = [model(model.weight).sum() for _ in range(4)]
    sys.stdout.reconfigure(line_buffering=True)
    looks, sys.argv = Path(sys.argv[1]), sys.argv[2:]
    sys.path[0] = os.path.dirname(sys.argv[0])
    runpy.run_path(sys.argv[0], run_name="__main__")
    if probe := sys.modules.get("vramlens._probe"):
        looks.write_text(json.dumps(probe.take_pauses()))
