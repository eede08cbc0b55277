import os
import signal
import tempfile
from pathlib import Path

import pytest
from support import machine
from support.editor import Editor
from support.nursery import Nursery

# Tests run side by side, where the threads of OpenMP only spin against each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A job in the background ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["support.browser"]


def pytest_report_header():
    return f"GPU: {'real' if machine.has_real_gpu() else 'simulated'}"


@pytest.fixture(autouse=True, scope="session")
def _private_sockets():
    """Keeps the tests' probes out of the sight of the developer's own editor."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("VRAMLENS_RUNTIME_DIR", folder)
        yield


@pytest.fixture
def gpu(tmp_path):
    return machine.any_gpu(tmp_path)


@pytest.fixture(scope="module", params=[pytest.param("cuda:0", marks=pytest.mark.gpu), "cpu"])
def device(request):
    return request.param


@pytest.fixture(scope="module")
def device_env(device, tmp_path_factory):
    return machine.no_gpu() if device == "cpu" else machine.any_gpu(tmp_path_factory.mktemp("gpu"))


@pytest.fixture
def editor(gpu):
    editor = Editor(gpu)
    yield editor
    editor.close()


@pytest.fixture
def kernel(gpu, tmp_path):
    pytest.importorskip("ipykernel")
    from support.kernel import Kernel

    kernel = Kernel(gpu, tmp_path)
    yield kernel
    kernel.close()


@pytest.fixture(scope="session")
def nursery(tmp_path_factory):
    nursery = Nursery(machine.any_gpu(tmp_path_factory.mktemp("gpu")))
    yield nursery
    nursery.close()


@pytest.fixture
def runtime(monkeypatch):
    """A runtime directory for one test, with a name short enough for a socket's."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("VRAMLENS_RUNTIME_DIR", f"{folder}/run")
        yield Path(folder, "run")
