"""A server of the process's own, for where there is no editor: `vramlens companion`, as a child."""

from __future__ import annotations

import json
import os
import select
import subprocess
import threading
import time
from contextlib import suppress
from typing import Any

from vramlens._program import program


def now() -> int:
    """Microseconds on the probe's clock."""
    return time.monotonic_ns() // 1000


class Companion:
    def __init__(self, *, keeps_journal: bool = False, command: str = "companion") -> None:
        line = [str(program()), command, str(os.getpid()), *["--journal"] * keeps_journal]
        pipe = subprocess.PIPE
        # In a session of its own, so that interrupting the kernel does not end it.
        self._process = subprocess.Popen(line, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        # Cells of several subshells may end at once.
        self._asking = threading.Lock()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, question: str, patience: float, *, after: int = 0, at_rest: bool = False, **details: Any) -> Any:
        """`server/src/cli/companion/answers.rs` has the questions. One that gets no answer ends the companion."""
        try:
            with self._asking:
                line = self._exchange({"ask": question, "after": after, "at_rest": at_rest, **details}, patience)
            answer = json.loads(line)
        except BaseException:
            # Its late answer would be taken for the next question's.
            self.close()
            raise
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer

    def _exchange(self, request: dict[str, Any], patience: float) -> bytes:
        requests, answers, errors = self._process.stdin, self._process.stdout, self._process.stderr
        assert requests and answers and errors
        # If it has gone, its last words say why.
        with suppress(BrokenPipeError):
            requests.write(json.dumps(request).encode() + b"\n")
            requests.flush()
        readable = select.poll()
        readable.register(answers)
        if not readable.poll(patience * 1000):
            raise TimeoutError(f"the server did not answer within {patience:g} s")
        if not (answer := answers.readline()):
            raise RuntimeError(errors.read().decode().removeprefix("vramlens: ").strip() or "the server has ended")
        return answer

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError), self._process:
            pass
