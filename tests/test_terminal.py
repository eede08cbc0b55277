"""`vramlens run` on a terminal: colour, and the live line."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios

import pytest
from support.editor import eventually
from support.machine import no_gpu, vramlens
from support.runs import script

pyte = pytest.importorskip("pyte")
ROWS, COLUMNS = 30, 100


class Terminal:
    def __init__(self, folder, *arguments, **env):
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self.screen)
        self.keys, device = pty.openpty()
        fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        inherited = {name: value for name, value in no_gpu().items() if "COLOR" not in name}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", vramlens(), *arguments],
            cwd=folder,
            env={**inherited, "TERM": "xterm", **env},
            stdin=device,
            stdout=device,
            stderr=device,
        )

    def rows(self):
        while select.select([self.keys], [], [], 0)[0]:
            self._stream.feed(os.read(self.keys, 1 << 16))
        return [row.rstrip() for row in self.screen.display]

    def colours(self):
        self.rows()
        return {cell.fg for row in self.screen.buffer.values() for cell in row.values()} - {"default"}


def test_a_long_run_has_a_live_line_beneath_its_output_and_ctrl_c_still_reports(tmp_path):
    source = """\
        import itertools, time, torch
        kept = []
        for step in range(40):
            kept.append(torch.empty(1 << 20))
        for step in itertools.count():
            print("step", step)
            time.sleep(0.02)
    """
    script(tmp_path, source)
    terminal = Terminal(tmp_path, "run", "--python", sys.executable, "train.py")
    try:
        status = "vramlens: cpu 160 MiB, peak 160 MiB · leak at train.py:4"
        rows = eventually(terminal.rows, lambda rows: rows[-1] == status and rows[0] not in ("", "step 0"))
        steps = [int(row.removeprefix("step ")) for row in rows[:-3]]
        assert steps == list(range(steps[0], steps[0] + ROWS - 3))
    finally:
        os.write(terminal.keys, b"\x03")
    eventually(lambda: terminal.rows() and terminal.process.poll(), 130)
    shown = "\n".join(terminal.rows())
    assert "train.py:4: warning: leak" in shown
    assert "vramlens: cpu" not in shown
    assert terminal.screen.margins in (None, (0, ROWS - 1))


@pytest.mark.parametrize(("env", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals_that_want_it(tmp_path, env, has_colour):
    script(tmp_path, "import torch\nnet = torch.nn.Linear(1, 1)\nys = []\nfor x in xs:\n    ys.append(net(x))\n")
    terminal = Terminal(tmp_path, "check", **env)
    assert terminal.process.wait(timeout=60) == 1
    assert terminal.rows()[0].startswith("train.py:5: warning: leak")
    assert bool(terminal.colours()) == has_colour
