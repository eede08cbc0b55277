"""A program under measurement, with a server and an editor that keeps up with it."""

import json
import queue
import subprocess
import sys
import threading
from pathlib import Path

import psutil
from benchmarks.programs.reporting import private_mib
from support.editor import Editor

PROGRAMS = Path(__file__).with_name("programs")
WORKLOADS = PROGRAMS / "workloads.py"


class Session:
    """Asks for the hints of one document, or for its view, whenever the server says that they have changed."""

    def __init__(self, env, shown=WORKLOADS, views=False):
        self.env, self.editor = env, Editor(env, minimumHintMiB=0, views=views)
        self.server = psutil.Process(self.editor.process.pid)
        self.uri = shown(self.editor) if callable(shown) else self.editor.open_file(shown)
        self.hints = self.views = 0
        self._closed = threading.Event()
        self._follower = threading.Thread(target=self._follow)

    def __enter__(self):
        self._follower.start()
        return self

    def __exit__(self, failure, *_):
        self._closed.set()
        self._follower.join()
        self.editor.close()
        assert failure or self.hints, "the editor never had a hint, so the server was not following the program"

    def _follow(self):
        while not self._closed.is_set():
            try:
                changed = self.editor.refreshes.get(timeout=0.25)
            except queue.Empty:
                continue
            if changed == "hints":
                self.hints += bool(self.editor.raw_hints(self.uri))
            else:
                self.views += bool(self.editor.request("vramlens/view", textDocument={"uri": self.uri}))

    def server_mib(self):
        return private_mib(self.server.pid)

    def server_seconds(self):
        return sum(self.server.cpu_times()[:2])

    def run(self, program, *arguments, **env):
        return reports(program, *arguments, env={**self.env, **env})


def reports(program, *arguments, env):
    """What a program passes to `report()`. It waits there until the next is asked for."""
    line = [sys.executable, PROGRAMS / program, *map(str, arguments)]
    with subprocess.Popen(line, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for text in process.stdout:
            yield json.loads(text)
            print(file=process.stdin, flush=True)
    assert process.returncode == 0, f"{program} failed"
