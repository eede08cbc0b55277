"""Runs scripts under `-X dev` without paying for `import torch` each time."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile

from support.editor import eventually
from support.machine import PROGRAMS


class Nursery:
    def __init__(self, env):
        self.env = {**env, "OMP_NUM_THREADS": "1"}
        self._orders, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            line = [sys.executable, "-X", "dev", PROGRAMS / "nursery.py", str(theirs.fileno())]
            self._process = subprocess.Popen(line, env=self.env, pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL)

    def ask(self, streams=(), **order):
        socket.send_fds(self._orders, [json.dumps(order, default=str).encode()], streams)
        return json.loads(self._orders.recv(64))

    def start(self, path, *arguments, cwd=None, probed=True, **env):
        return Child(self, argv=[path, *arguments], cwd=cwd or path.parent, probed=probed, env=env)

    def close(self):
        self._orders.close()
        self._process.wait(timeout=60)


class Child:
    def __init__(self, nursery, **order):
        self._nursery, self._status = nursery, None
        (stdin, keys), (screen, stdout) = os.pipe(), os.pipe()
        self._keys, self._screen = os.fdopen(keys, "w"), os.fdopen(screen)
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.pid = nursery.ask([stdin, stdout, self._errors.fileno()], **order)
        os.close(stdin)
        os.close(stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._poll() is None:
            os.kill(self.pid, signal.SIGKILL)
        for stream in (self._keys, self._screen, self._errors):
            stream.close()

    def _poll(self):
        if self._status is None:
            self._status = self._nursery.ask(wait=self.pid)
        return self._status

    def read(self):
        return self._screen.readline().rstrip()

    def go_on(self):
        """Answers an `input()`, and returns the next line printed."""
        print(file=self._keys, flush=True)
        return self.read()

    def finish(self):
        """Its exit status, and the rest of its output and errors, which must fit in a pipe."""
        self._keys.close()
        eventually(self._poll, lambda status: status is not None, patience=240)
        self._errors.seek(0)
        return self._status, self._screen.read(), self._errors.read()
