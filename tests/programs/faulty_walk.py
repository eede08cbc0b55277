"""Trains and leaks while each look at its objects meets a fault: `faulty_walk.py FAULT DEVICE`.

Only the probe sets the faults off: through an object whose `tp_traverse` the collector never calls, and an audit hook
for the frames that a walk and the labelling of a peak both begin with.
"""

import ctypes
import faulthandler
import json
import mmap
import os
import signal
import sys
import threading
import time

import torch
from vramlens import _probe

PROGRAM = os.getpid()
api = ctypes.pythonapi
shared, private, weights = mmap.mmap(-1, 4096), [1, 2, 3], torch.ones(1 << 20)
log = open("log", "wb", buffering=0)  # noqa: SIM115


def spin():
    while True:
        pass


def swell():
    hoard = []
    while True:
        hoard.append(b"x" * (1 << 26))


def deadlock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()


def corrupt():
    private.clear()
    ctypes.memset(weights.data_ptr(), 0, 1 << 22)
    ctypes.memset(id(torch.nn.Linear), 0xFF, 256)
    torch.nn.Linear(1, 1)


FAULTS = {
    "crash": lambda: ctypes.string_at(8),
    "abort": os.abort,
    "exit": lambda: os._exit(0),
    "spin": spin,
    "swell": swell,
    "overflow": faulthandler._stack_overflow,
    "deadlock": deadlock,
    "sleep": lambda: time.sleep(600),
    "corrupt": corrupt,
    "write_shared": lambda: shared.write(b"spoilt"),
    "write_file": lambda: log.write(b"spoilt"),
    "remove_file": lambda: os.remove("log"),
    "kill": lambda: os.kill(PROGRAM, signal.SIGKILL),
}
fault, device = FAULTS[sys.argv[1]], sys.argv[2]
is_armed = True


def set_off(*_):
    if is_armed:
        fault()
    return 0


Callback = ctypes.PYFUNCTYPE(ctypes.c_int)


class Slot(ctypes.Structure):
    _fields_ = (("slot", ctypes.c_int), ("function", Callback))


class Spec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        *((field, ctypes.c_int) for field in ("basicsize", "itemsize", "flags")),
        ("slots", ctypes.POINTER(Slot)),
    )


TRAVERSE, HAS_GC = 71, 1 << 14
spec = Spec(b"faulty.Trap", 16, 0, HAS_GC, (Slot * 2)((TRAVERSE, Callback(set_off))))
api.PyType_FromSpec.restype = ctypes.py_object
trap = api.PyType_FromSpec(ctypes.byref(spec))()
api.PyObject_GC_UnTrack(ctypes.py_object(trap))
sys.addaudithook(lambda event, _: event == "sys._current_frames" and set_off())

heard = []
signal.signal(signal.SIGCHLD, lambda *_: heard.append("SIGCHLD"))
os.register_at_fork(before=lambda: heard.append("fork"))
descriptors = os.listdir("/proc/self/fd")

model, kept = torch.nn.Linear(512, 512).to(device), []
_probe.take_pauses()
for _ in range(12):
    model(torch.ones(8, 512, device=device)).sum().backward()
    kept.append(torch.ones(1 << 20, device=device))
looks = _probe.take_pauses()
is_armed = False
_probe.holders()

with open(f"/proc/self/task/{PROGRAM}/children") as children:
    left = children.read()
state = {
    "memory": [shared[:6].hex(), private, weights.sum().item()],
    "log": os.path.getsize("log"),
    "noticed": [heard, left, os.listdir("/proc/self/fd") == descriptors],
}
print(json.dumps([state, looks, _probe.holders()[1]]), flush=True)
# The trap's class needs the ctypes objects that the interpreter would free first.
os._exit(0)
