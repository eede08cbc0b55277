"""Goes through a kernel's states, each for a number of seconds. Reports as each begins and ends."""

import sys
import time

import torch
import vramlens
from IPython.core.interactiveshell import InteractiveShell
from reporting import report
from workloads import WORKLOADS

CELLS = {
    "training": "while time.monotonic() < end:\n    steps(10)",
    "training, with a device total that never rests": "while time.monotonic() < end:\n    steps(1)\n    release()",
    "idle": None,
}

shell = InteractiveShell.instance(user_ns={"time": time, "release": torch.cuda.empty_cache})
vramlens.attach(shell)
shell.push({"steps": WORKLOADS["gpt2"]()})
shell.run_cell("steps(100)", store_history=True).raise_error()
for name, cell in CELLS.items():
    time.sleep(2)
    report(phase=name)
    shell.push({"end": time.monotonic() + float(sys.argv[1])})
    if cell:
        shell.run_cell(cell, store_history=True).raise_error()
    else:
        time.sleep(float(sys.argv[1]))
    report(phase=name)
