"""Marked tests for `test_gaps.py`, which share one import of PyTorch.

A docstring has the words that its test must fail with. A test that has none must pass.
"""

import concurrent.futures
import contextlib
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy
import pytest
import torch
import vramlens
from torch.utils.data import DataLoader, TensorDataset

pytestmark = [pytest.mark.vramlens_no_leak, pytest.mark.vramlens_max_peak("64MiB")]
sees_errors = pytest.mark.skipif(sys.version_info < (3, 12), reason="caught errors are seen from Python 3.12")
FORK = multiprocessing.get_context("fork")


def train(steps=12, fails_at=None, keeps=False):
    model, kept = torch.nn.Linear(512, 512), []
    for step in range(steps):
        if step == fails_at:
            raise ValueError("a bad batch")
        loss = model(torch.ones(512, 512)).sum()
        kept.append(loss) if keeps else loss.backward()


def in_worker(target, *arguments, context=FORK):
    worker = context.Process(target=target, args=arguments)
    worker.start()
    worker.join()


def in_thread(target, *arguments):
    thread = threading.Thread(target=target, args=arguments)
    thread.start()
    thread.join()


def double(number):
    return (torch.ones(8) * number).sum().item()


def test_nothing():
    """no process made a tensor"""


def test_no_loop():
    torch.ones(64, 64) @ torch.ones(64, 64)


def test_a_model_that_is_only_saved(tmp_path):
    model = torch.nn.Linear(64, 64)
    with contextlib.suppress(FileExistsError):
        os.mkdir(tmp_path)
    torch.save(model.state_dict(), tmp_path / "model.pt")


def test_an_optimizer_that_is_never_used():
    """an optimizer was made, but no model was called"""
    torch.optim.SGD(torch.nn.Linear(64, 64).parameters(), lr=0.1)


def test_only_evaluation_beside_an_optimizer():
    model = torch.nn.Linear(64, 64)
    torch.optim.Adagrad(model.parameters())
    with torch.no_grad():
        for _ in range(10):
            model(torch.ones(8, 64))


@sees_errors
def test_every_step_fails_after_its_forward_pass():
    """was caught, and no training step was completed"""
    model = torch.nn.Linear(64, 64)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(10):
        try:
            loss = (model(torch.ones(8, 64)) - torch.ones(3)).sum()
            loss.backward()
            optimizer.step()
        except RuntimeError:
            continue


@sees_errors
def test_inference_that_never_begins():
    """was caught, and the model was never called"""
    model = torch.nn.Linear(64, 64)
    try:
        rows = torch.load("missing.pt")
        model(rows)
    except OSError:
        logging.exception("no data")


@sees_errors
def test_training_dies_and_evaluation_follows():
    """ValueError at gaps.py:31 (a bad batch) was caught, and it ended the loop"""
    with contextlib.suppress(Exception):
        train(fails_at=8)
    torch.nn.Linear(8, 8)(torch.ones(8))


@sees_errors
def test_a_future_that_nobody_asks():
    """was caught, and it ended the loop"""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(train, fails_at=3)


@sees_errors
def test_a_pools_task_that_nobody_asks():
    """was caught, and it ended the loop"""
    with FORK.Pool(1) as pool:
        pool.apply_async(train, [12, 3]).wait()


def test_a_second_try():
    with contextlib.suppress(ValueError):
        train(fails_at=3)
    train()


def test_harmless_errors_before_within_and_after():
    model = torch.nn.Linear(64, 64)
    optimizer = torch.optim.RMSprop(model.parameters())
    try:
        state = torch.load("checkpoint.pt")
        model.load_state_dict(state)
    except FileNotFoundError:
        pass
    for width in [64, 3, 64, 64, 64, 64, 3]:
        try:
            model(torch.ones(8, width)).sum().backward()
            optimizer.step()
        except RuntimeError:
            continue
    try:
        torch.save(model, "/no/such/folder/model.pt")
        print("saved")
    except RuntimeError:
        pass


@pytest.mark.parametrize("take", [list.pop, lambda rows: rows.pop() if rows else next(iter(rows))], ids=["pop", "next"])
def test_a_loop_that_ends_when_its_input_does(take):
    model, rows = torch.nn.Linear(8, 8), [torch.ones(8)] * 10
    with contextlib.suppress(IndexError, StopIteration):
        while True:
            model(take(rows))


def test_a_thread_that_dies(monkeypatch):
    """a thread of the program stopped at ValueError at gaps.py:31"""
    monkeypatch.setattr(threading, "excepthook", lambda _: None)
    train()
    in_thread(train, 12, 0)


def test_a_thread_that_ends_well():
    in_thread(train)


def test_a_worker_that_leaks():
    """The test leaks"""
    in_worker(train, 40, None, True)


def test_a_worker_that_ends_well():
    in_worker(train)


def test_a_worker_that_raises_before_its_first_tensor():
    """stopped at FileNotFoundError"""
    train()
    in_worker(lambda: os.stat("missing"))


def test_a_worker_that_exits():
    """exited with status 3"""
    train()
    in_worker(sys.exit, 3)


def test_a_worker_that_is_killed_at_once():
    """before its"""
    train()
    in_worker(lambda: (torch.empty(1 << 28), os.kill(os.getpid(), signal.SIGKILL)))


def test_a_pool_that_is_terminated():
    with FORK.Pool(2) as pool:
        pool.map(train, [6, 6])


def test_a_pool_with_small_tensors():
    with FORK.Pool(2) as pool:
        pool.map(double, range(4))


@pytest.fixture
def older_pool():
    with FORK.Pool(1) as pool:
        yield pool


def test_a_pool_that_is_older(older_pool):
    """is older than the test"""
    torch.ones(1)
    older_pool.apply(train)


@pytest.fixture
def older_fork_server():
    context = multiprocessing.get_context("forkserver")
    in_worker(int, context=context)
    return context


def test_a_fork_server_that_is_older(older_fork_server):
    """The test leaks"""
    in_worker(train, 40, None, True, context=older_fork_server)


def test_a_helper_that_fails():
    train()
    subprocess.run([sys.executable, "-c", "import no_such_module"], capture_output=True)


@pytest.fixture(params=["file_descriptor", "file_system"])
def loader(request):
    torch.multiprocessing.set_sharing_strategy(request.param)
    rows = TensorDataset(torch.ones(1, 512, 512).expand(40, 512, 512))
    yield DataLoader(rows, num_workers=1, multiprocessing_context=FORK)
    torch.multiprocessing.set_sharing_strategy("file_descriptor")


def test_a_loaders_batches_are_kept(loader):
    """`kept` keeps"""
    model, kept = torch.nn.Linear(512, 8), []
    for (batch,) in loader:
        model(batch).sum().backward()
        kept.append(batch)


def test_a_loaders_batches_are_dropped(loader):
    model = torch.nn.Linear(512, 8)
    for _ in range(2):
        for (batch,) in loader:
            model(batch).sum().backward()


@pytest.mark.parametrize("view", [slice(None), slice(1, None)], ids=["whole", "part"])
def test_new_arrays_are_kept(view):
    """`kept` keeps"""
    model, kept = torch.nn.Linear(512, 8), []
    for _ in range(40):
        batch = torch.from_numpy(numpy.ones((512, 512), "float32")[view])
        model(batch).sum().backward()
        kept.append(batch)


def test_new_arrays_are_dropped():
    model = torch.nn.Linear(512, 8)
    for _ in range(100):
        model(torch.as_tensor(numpy.ones((512, 512), "float32"))).sum().backward()


@pytest.mark.parametrize("source", ["array", "file", "tensor"])
def test_slices_of_a_data_set_are_kept(source, tmp_path):
    shape = (100, 512, 512)
    rows = {
        "array": lambda: numpy.zeros(shape, "float32"),
        "file": lambda: numpy.memmap(tmp_path / "rows", "float32", "w+", shape=shape),
        "tensor": lambda: torch.zeros(40, 512, 512).numpy(),
    }[source]()
    model, kept = torch.nn.Linear(512, 8), []
    for row in rows:
        kept.append(torch.from_numpy(row))
        model(kept[-1]).sum().backward()


def test_an_array_is_let_go_of_with_its_last_tensor():
    array = numpy.ones(1 << 18)
    references = sys.getrefcount(array)
    tensors = [torch.from_numpy(array), torch.from_numpy(array[1:])]
    with_both = vramlens.allocated_bytes()["cpu"]
    tensors.pop(0)
    assert vramlens.allocated_bytes()["cpu"] == with_both
    tensors.pop()
    assert (with_both - vramlens.allocated_bytes()["cpu"], sys.getrefcount(array)) == (array.nbytes, references)
