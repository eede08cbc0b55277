"""Runs the cells in a JSON file twice, the second time with the probe. Reports its time, and what detaching frees."""

import ctypes
import json
import sys
import time
from pathlib import Path

import torch
import vramlens
from IPython.core.interactiveshell import InteractiveShell
from reporting import report


class MallocFigures(ctypes.Structure):
    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in NAMES.split()]


def malloc_mib():
    figures = ctypes.CFUNCTYPE(MallocFigures)(("mallinfo2", ctypes.CDLL(None)))()
    return (figures.hblkhd + figures.uordblks) / (1 << 20)


def seconds():
    start = time.process_time()
    for cell in cells:
        shell.run_cell(cell, store_history=True).raise_error()
    return time.process_time() - start


cells = json.loads(Path(sys.argv[1]).read_text())
shell = InteractiveShell.instance(user_ns={"torch": torch, "kept": [torch.empty(1, device="cuda")]})
shell.run_cell("pass")
plain = seconds()
shell.run_cell("del kept[1:]")
vramlens.attach(shell)
added = seconds() - plain
report()
before = malloc_mib()
vramlens.detach()
report(seconds=added, mib=before - malloc_mib())
