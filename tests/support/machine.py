"""The environments that programs under test run in."""

import functools
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from support import simulator

TESTS = Path(__file__).parent.parent
PROGRAMS = TESTS / "programs"
MIB = 1 << 20
# What cuBLAS has on the simulated GPU, for tests whose figures an H100's larger workspace would move.
SMALL_WORKSPACE = {"CUBLAS_WORKSPACE_CONFIG": ":4096:2:16:8"}


@functools.cache
def vramlens():
    """The command installed with the package under test."""
    found = shutil.which("vramlens", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    assert found, "install the vramlens wheel first"
    return found


@functools.cache
def has_real_gpu():
    if "VRAMLENS_SIM_DIR" in os.environ or not any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg")):
        return False
    check = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", check], capture_output=True).returncode == 0


def simulated_gpu(folder, **settings):
    """The variables for a simulated GPU of its own."""
    return simulator.variables(Path(find_spec("vramlens").origin).parent, folder, **settings)


def any_gpu(folder):
    """The variables for the real GPU if there is one, else for a simulated one."""
    return dict(os.environ) if has_real_gpu() else simulated_gpu(folder)


def no_gpu():
    return {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
