"""`python -m outside PART [ARG...] [PART...]` compares other projects' tests with and without vramlens."""

import os
import platform
import sys
import tempfile
from importlib.metadata import version

from outside.comparison import compare
from outside.suites import PARTS

parts = []
for word in sys.argv[1:]:
    if word in PARTS:
        parts.append([word])
    elif parts:
        parts[-1].append(word)
    else:
        sys.exit(f"no part is called {word}; there are {', '.join(PARTS)}")

print(f"Python {platform.python_version()}, torch {version('torch')}", flush=True)
agree = True
with tempfile.TemporaryDirectory() as folder:
    os.environ["VRAMLENS_RUNTIME_DIR"] = folder
    for job in (job for name, *arguments in parts for job in PARTS[name](*arguments)):
        found = compare(job)
        verdict = "DIFFERS" if found.differences else "agrees"
        print(f"{job}: {verdict}; {found.cases} cases, {found.looks} looks, {found.lost} lost", flush=True)
        print(*(f"    {line}\n" for line in found.differences[-20:]), sep="", end="", flush=True)
        agree &= not found.differences
sys.exit(not agree)
