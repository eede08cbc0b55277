"""From just before an allocation until a client, told to refresh, holds its hint."""

import random
import statistics
import subprocess
import sys
import time

from support.editor import Editor, eventually
from support.runs import script

ALLOCATIONS = 60


def main(env, folder):
    start = "import time, torch, vramlens\nvramlens.attach()\nwarm = torch.empty(1 << 20, device='cuda')\n"
    step = "input()\nprint(time.monotonic(), flush=True)\nx{} = torch.empty(4 << 20, device='cuda')\n"
    path = script(folder, start + "".join(map(step.format, range(ALLOCATIONS))) + "input()\n", "latency.py")
    editor = Editor(env)
    uri = editor.open_file(path)
    delays = []
    with subprocess.Popen([sys.executable, path], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        eventually(lambda: editor.hints(uri), bool)
        for index in range(ALLOCATIONS):
            time.sleep(random.uniform(0, 0.15))
            program.stdin.write(b"\n")
            program.stdin.flush()
            allocated = float(program.stdout.readline())
            while editor.refreshes.get(timeout=10) and 6 + 3 * index not in editor.hints(uri):
                pass
            delays.append((time.monotonic() - allocated) * 1000)
        program.communicate(b"\n")
    editor.close()
    median = statistics.median(delays)
    print(f"hint latency over {ALLOCATIONS} allocations: median {median:.0f} ms, worst {max(delays):.0f} ms")
