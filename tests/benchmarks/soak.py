"""Memory over a long run of real training, with an editor that asks for hints and the view."""

from benchmarks.session import PROGRAMS, Session
from support.machine import no_gpu


def main(_env, _folder, minutes="30"):
    # Otherwise malloc keeps freed tensors, by more than the probe takes.
    env = {**no_gpu(), "MALLOC_MMAP_THRESHOLD_": "65536"}
    with Session(env, PROGRAMS / "long_training.py", views=True) as session:
        for run in session.run("long_training.py", float(minutes) * 60):
            print(
                f"{run['seconds'] / 60:4.1f} min, {run['steps']:>6,} steps, loss {run['loss']:.1e}:"
                f" probe {run['mib']:.1f} MiB, server {session.server_mib():.1f} MiB"
                f" and {session.server_seconds():.1f} s of CPU, {session.hints} hint and {session.views} view answers",
                flush=True,
            )
        print(f"diagnostics at the end: {sum(map(len, session.editor.diagnostics.values()))}")
