"""`scenarios.py NAME` does one thing that could trip a probe up, and prints all that could show one.

Each piles tensors up in a variable called `piled` while it does so, which calls for a snapshot.
"""

import asyncio
import atexit
import collections
import contextlib
import cProfile
import ctypes
import functools
import gc
import io
import operator
import os
import pdb
import pstats
import random
import signal
import sys
import threading
import time
import types
import weakref

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

ITERATIONS = 16
if sys.argv[1] == "blocked_signal":
    # Before a real driver starts its own threads, which would take the signal.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def probe():
    """None when the scenario runs alone."""
    return sys.modules.get("vramlens")


def batch():
    return torch.rand(256, 64, device="cuda")


def step():
    return model(batch())


def pile_up(make=step):
    piled = []
    for _ in range(ITERATIONS):
        piled.append(make())
    alive = [weakref.ref(tensor) for tensor in piled]
    del piled
    print("still alive:", sum(tensor() is not None for tensor in alive))


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return ITERATIONS

    def __getitem__(self, index):
        return torch.rand(256, 64)


def load_with(context):
    def load():
        inputs = next(batches)
        print(inputs.sum().item())
        return model(inputs.cuda())

    # With its thread started, Python warns of a fork whether or not the probe has threads too.
    step().sum().backward()
    batches = iter(DataLoader(Noise(), batch_size=None, num_workers=1, multiprocessing_context=context))
    pile_up(load)


def forked_workers():
    load_with("fork")


def spawned_workers():
    load_with("spawn")


def threads():
    def work(index, trains):
        layer, noise = layers[index], torch.Generator().manual_seed(index)
        for _ in range(100):
            loss = layer(torch.rand(4, 8, generator=noise)).square().sum()
            if trains:
                loss.backward()
        results[index] = (layer.weight.grad.sum() if trains else loss).item()

    layers, results = [nn.Linear(8, 8) for _ in range(4)], [None] * 4
    sys.setswitchinterval(1e-5)
    # While any thread is in a backward pass, a snapshot leaves graphs alone and names no holder.
    for trains in (False, True):
        workers = [threading.Thread(target=work, args=(index, trains)) for index in range(4)]
        for worker in workers:
            worker.start()
        pile_up()
        for worker in workers:
            worker.join()
        print(results, [thread.name for thread in threading.enumerate()])


def daemon_threads():
    """Their calls keep the GIL: PyTorch's operators release it, and so crash at exit with no probe at all."""

    def churn(held):
        held.clear()
        # Otherwise the peak would depend on when each thread frees its batch.
        all_freed.wait()
        while True:
            held[:] = [torch.UntypedStorage(64), compile("0", "<churn>", "eval")]

    all_freed = threading.Barrier(3)
    for held in [[batch()], [batch()]]:
        threading.Thread(target=churn, args=(held,), daemon=True).start()
    all_freed.wait()
    sys.setswitchinterval(1e-4)
    pile_up()
    sys.exit(3)


def generators():
    def outputs():
        try:
            while True:
                output = step()
                yield output
        finally:
            print("closed")

    async def gather():
        piled = []
        for _ in range(ITERATIONS):
            piled.append(await asyncio.sleep(0, next(stream)))
        return weakref.ref(piled[-1])

    stream = outputs()
    last = asyncio.run(gather(), debug=False)
    print("held by the generator:", last() is not None)
    stream = None
    print("freed with it:", last() is None)


def deep_recursion():
    def deepest(depth):
        try:
            return max(deepest(depth + 1), depth)
        except RecursionError:
            with contextlib.suppress(RecursionError):
                gc.collect(0)
            return depth

    def at_the_limit():
        try:
            return at_the_limit()
        except RecursionError:
            return [torch.empty(1 << 20, device="cuda") for _ in range(ITERATIONS)]

    def descend(depth):
        return descend(depth - 1) if depth else pile_up()

    print(deepest(0), len(at_the_limit()))
    nested, chained = [batch()], torch.ones(1, requires_grad=True)
    for _ in range(20_000):
        nested = [nested]
    for _ in range(2_000):
        chained = chained + 1
    sys.setrecursionlimit(4_000)
    descend(3_000)


def compiled():
    function = torch.compile(lambda x: model(x).relu(), backend="aot_eager", fullgraph=True)
    pile_up(lambda: function(batch()))
    function(batch()).sum().backward()
    print(dict(torch._dynamo.utils.counters["stats"]), dict(torch._dynamo.utils.counters["graph_break"]))


def checkpointed():
    def block(x):
        print("forward")
        return nn.functional.dropout(model(x)).tanh()

    for is_reentrant in (False, True):
        forward = functools.partial(checkpoint, block, batch().requires_grad_(), use_reentrant=is_reentrant)
        pile_up(forward)
        forward().sum().backward()
    layer = nn.Linear(8, 8)
    checkpoint(lambda x: nn.functional.dropout(layer(x)), torch.rand(4, 8), use_reentrant=False).sum().backward()
    print(layer.weight.grad.sum().item())


def torch_profiler():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        pile_up()
        step().sum().backward()
        torch.empty(1 << 20)
    # Not `key_averages`: it gives allocations to operators by rounded times, and so differs from run to run.
    events = profile.profiler.kineto_results.events()
    counts = collections.Counter((event.name(), event.device_type().name, event.nbytes()) for event in events)
    for event, count in sorted(counts.items()):
        print(count, *event)


def python_profiler():
    with cProfile.Profile() as profile:
        pile_up()
    print(sorted((key[2], calls) for key, (calls, *_) in pstats.Stats(profile).stats.items() if key[0] == __file__))


def debugger():
    keys = ["next", "next", "step", "next", "break batch", "continue", "where", "up", "up", "p len(piled)"]
    keys += ["ignore 1 10", "continue", "up", "up", "p len(piled)", "disable 1", "continue"]
    pdb.Pdb(stdin=io.StringIO("\n".join(keys)), stdout=sys.stdout, nosigint=True, readrc=False).runcall(pile_up)


def covered():
    import coverage

    for core in ("ctrace", "sysmon") if sys.version_info >= (3, 12) else ("ctrace",):
        os.environ["COVERAGE_CORE"] = core
        measure = coverage.Coverage(data_file=None, config_file=False, include=[__file__])
        measure.start()
        pile_up()
        measure.stop()
        print(core, sorted(measure.get_data().lines(__file__)))


def interrupted():
    def interrupt_during(work):
        """No bytecode runs between the two calls, so the signal is pending all through the second."""
        try:
            try:
                list(map(operator.methodcaller("__call__"), [interrupt, work]))
            except RuntimeError:
                time.sleep(0)
            print("missed")
        except KeyboardInterrupt:
            print("interrupted", gc.isenabled(), sys.getprofile(), torch._C._is_torch_function_enabled())

    def litter():
        knot = types.SimpleNamespace(output=step())
        knot.own = knot, lambda: knot

    interrupt = functools.partial(ctypes.CDLL(None)["raise"], signal.SIGINT)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    piled = {}
    for index in range(ITERATIONS):
        piled[index] = types.SimpleNamespace(output=step().tanh(), inputs=(x for x in [batch()]))
        litter()
        interrupt_during(probe()._probe.holders if probe() else int)
    interrupt_during(functools.partial(torch.empty, 1 << 40, device="cuda"))
    interrupt()


def blocked_signal():
    os.kill(os.getpid(), signal.SIGTERM)
    pile_up()
    print(int(signal.sigwait([signal.SIGTERM])))


def loaded_twice_and_unloaded():
    def interpreter():
        tools = [sys.monitoring.get_events(tool) for tool in range(6)] if hasattr(sys, "monitoring") else []
        return type(torch.autograd.Variable._execution_engine), len(sys.meta_path), len(gc.callbacks), any(tools)

    for _ in range(2):
        probe() and (probe().attach(), probe().attach())
        pile_up()
        loss = step().sum()
        probe() and (probe().detach(), probe().detach())
        loss.backward()
        print(interpreter())
    time.sleep(0.1)
    print(len(os.listdir("/proc/self/task")), os.listdir(os.environ["VRAMLENS_RUNTIME_DIR"]))


def hostile_objects():
    def refuse(*_):
        print("touched")
        raise SystemExit(1)

    names = "getattribute getattr setattr iter len getitem contains bool eq hash repr str dir call sizeof reduce index"
    members = {f"__{name}__": refuse for name in names.split()}
    members |= {name: property(refuse) for name in ("__class__", "__dict__", "__name__", "shape", "grad", "grad_fn")}
    members |= dict.fromkeys(["keys", "values", "items", "data_ptr", "parameters"], refuse)
    meta = type("Meta", (type,), {"__getattribute__": refuse, "__repr__": refuse, "__instancecheck__": refuse})
    hostile = []
    for base in (object, list, dict, set, tuple, Exception, nn.Module, torch.optim.SGD, types.ModuleType):
        hostile.append(base.__new__(meta("Hostile", (base,), members)))
        object.__setattr__(hostile[-1], "tensor", batch())
    list.append(hostile[1], batch())
    dict.__setitem__(hostile[2], "tensor", batch())
    hostile.append(batch().as_subclass(type("Hostile", (torch.Tensor,), members)))
    sys.modules["hostile"], globals()["hostile"] = hostile[-2], hostile
    pile_up()
    del sys.modules["hostile"]
    try:
        raise meta("Hostile", (RuntimeError,), {"args": property(refuse), "__str__": refuse})("caught")
    except RuntimeError:
        pass


def changed_views():
    """PyTorch rebuilds the node of such a view when it is next asked for, and the old one has the retained gradient."""

    def make():
        hidden = step()
        first = hidden[0]
        first.retain_grad()
        # A view that only a graph leads to, and one that PyTorch refuses to rebuild.
        score, square, part = first.sum(), hidden[1].square(), hidden.chunk(2)[0]
        hidden += 1
        kept.append((first, score, square, part))
        return first

    kept = []
    pile_up(make)
    for _, score, *_ in kept:
        score.backward()
    print("retained:", sum(first.grad is not None for first, *_ in kept))


def lazy_clones():
    original = torch.ones(1 << 18)
    clone = torch._lazy_clone(original)
    pile_up()
    print("shared:", torch._C._data_address(clone) == torch._C._data_address(original))


def modes_and_native_hooks():
    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls["function"] += 1
            return function(*args, **kwargs or {})

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            calls["operator"] += 1
            return function(*args, **kwargs or {})

    def make():
        # An unpack hook that is not written in Python.
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: [tensor.detach()], list.pop):
            hidden = step()
        sums.append(hidden.sum())
        return hidden.tanh()

    calls, sums = collections.Counter(), []
    with Functions(), Operators():
        pile_up(make)
    sum(sums).backward()
    print(calls)


def sum_up():
    print("autograd nodes made:", torch.autograd._get_sequence_nr())
    on_gpu = torch.cuda.get_rng_state().tolist()
    print(
        random.random(), torch.rand(1).item(), on_gpu, torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
    )


if __name__ == "__main__":
    # The moment of an automatic collection moves with every import, the probe's included.
    gc.disable()
    random.seed(0)
    torch.manual_seed(0)
    model = nn.Linear(64, 1024).cuda()
    atexit.register(sum_up)
    globals()[sys.argv[1]]()
