"""Runs the cells in a JSON file twice, the second time with the probe. Reports what that added."""

import json
import sys
import time
from pathlib import Path

import torch
import vramlens
from IPython.core.interactiveshell import InteractiveShell
from reporting import report, resident_mib


def cost():
    work, mib = time.process_time(), resident_mib()
    for cell in cells:
        shell.run_cell(cell).raise_error()
    return time.process_time() - work, resident_mib() - mib


cells = json.loads(Path(sys.argv[1]).read_text())
shell = InteractiveShell.instance(user_ns={"torch": torch, "kept": [torch.empty(1, device="cuda")]})
shell.run_cell("pass")
plain = cost()
vramlens.attach(shell)
probed = cost()
report(seconds=probed[0] - plain[0], mib=probed[1] - plain[1])
