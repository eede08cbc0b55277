"""All the jobs, by the part of `make outside` that runs them."""

import sys
from importlib.util import find_spec

from outside.comparison import PROGRAMS, Job

CPYTHON = ["gc", "weakref", "threading", "signal", "subprocess", "asyncio", "multiprocessing_fork"]
CPYTHON += ["multiprocessing_spawn"]
VALGRIND = ["valgrind", "--quiet", "--error-exitcode=99", "--undef-value-errors=no", "--leak-check=no"]
VALGRIND += [f"--suppressions={PROGRAMS.parent / 'valgrind.supp'}"]


def cpython(*modules):
    if not find_spec("test.test_gc"):
        sys.exit(f"{sys.executable} was installed without its tests")
    # Many of them wait for a set time, which pauses of half the time would overrun.
    return [Job("cpython.py", [f"test_{module}"], stress=10) for module in modules or CPYTHON]


def samples(every=1):
    kinds = ("operators", "modules")
    return [Job("samples.py", [kind, every], on_gpu=on_gpu) for kind in kinds for on_gpu in (False, True)]


def libraries(*names):
    names = names or sorted(path.stem for path in (PROGRAMS / "libraries").glob("*.py"))
    return [Job(f"libraries/{name}.py", [6]) for name in names]


def threaded(first=0, count=20):
    return [Job("threaded.py", [first, count], on_gpu=on_gpu, stress=80) for on_gpu in (False, True)]


def debug_allocator(first=100, count=10):
    """Python fills what it frees, and so does the C library."""
    env = {"PYTHONMALLOC": "debug", "MALLOC_PERTURB_": "165"}
    return [Job("threaded.py", [first, count], stress=80, env=env), Job("samples.py", ["modules", 4], env=env)]


def valgrind(first=200, count=1):
    return [Job("threaded.py", [first, count], env={"PYTHONMALLOC": "malloc"}, checker=VALGRIND, patience=3600)]


PARTS = {part.__name__: part for part in (cpython, samples, libraries, threaded, debug_allocator, valgrind)}
