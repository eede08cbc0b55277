"""Imports PyTorch once, then forks a process for each script that it is sent. Each ends as a script does."""

import gc
import json
import os
import socket
import sys
import types

# No script needs Triton, and at exit it complains of the objects that are frozen below.
sys.modules["triton"] = None
import torch._dynamo  # noqa: E402, F401


def serve(orders):
    """Returns only in a child, with its order."""
    while True:
        message, streams, _, _ = socket.recv_fds(orders, 1 << 16, 3)
        if not message:
            os._exit(0)
        order = json.loads(message)
        if "wait" in order:
            pid, status = os.waitpid(order["wait"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if pid else None
        elif not (answer := os.fork()):
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
        for stream in streams:
            os.close(stream)
        if "argv" in order and not answer:
            return order
        orders.send(json.dumps(answer).encode())


# Otherwise each child's exit takes a second to collect PyTorch's own objects.
gc.freeze()
with socket.socket(fileno=int(sys.argv[1])) as orders:
    order = serve(orders)
sys.argv = order["argv"]
os.environ.update(order["env"])
os.chdir(order["cwd"])
this, main = sys.modules["__main__"], types.ModuleType("__main__")
sys.modules["__main__"], main.__file__ = main, sys.argv[0]
with open(sys.argv[0]) as file:
    code = compile(file.read(), sys.argv[0], "exec")
if order["probed"]:
    import vramlens

    vramlens.attach()
exec(code, vars(main))
