"""`threaded.py FIRST COUNT` writes a threaded training program for each of those seeds, and runs it.

Each thread has its own model and random numbers, so a program prints the same however its threads take turns.
"""

import random
import runpy
import sys
from pathlib import Path
from textwrap import indent

HEAD = """\
import asyncio, concurrent.futures, copy, gc, queue, threading, weakref
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
handed, everyones = queue.SimpleQueue(), []

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.extra = x.detach() + 1
        ctx.save_for_backward(x)
        return x * 2
    @staticmethod
    def backward(ctx, grad):
        return grad * 2

def build(numbers, depth):
    model = nn.Sequential(*[nn.Linear(32, 32) for _ in range(depth)])
    for p in model.parameters():
        p.data = torch.randn(p.shape, generator=numbers) / 8
    return model.to(DEVICE)
"""
BATCHES = [
    "for step in range({steps}):\n    x = torch.randn(8, 32, generator=numbers).to(DEVICE)",
    "for step, x in enumerate(torch.randn(8, 32, generator=numbers).to(DEVICE) for _ in range({steps})):\n    pass",
    "data = torch.randn({steps} * 8, 32, generator=numbers)\n"
    "for step, x in enumerate(torch.utils.data.DataLoader(data, 8, pin_memory=DEVICE == 'cuda', generator=numbers)):\n"
    "    x = x.to(DEVICE)",
]
FORWARDS = [
    "out = model(x)",
    "out = Scale.apply(model(x))",
    "out = checkpoint(model, x, use_reentrant=False, preserve_rng_state=False)",
    "out = model(x)\nview = out[:4]\nview.mul_(0.5)",
    "with torch.autograd.graph.saved_tensors_hooks(lambda it: [it.detach()], lambda it: it[0]):\n    out = model(x)",
]
BACKWARDS = [
    "loss.backward()",
    "loss.backward(retain_graph=True)",
    "out.retain_grad()\nloss.backward()",
    "out.register_hook(lambda grad: grad * 0.5)\nloss.backward()",
    "for p, grad in zip(model.parameters(), torch.autograd.grad(loss, list(model.parameters()), create_graph=True)):\n"
    "    p.grad = grad",
]
CHORES = [
    "kept.append(loss)",
    "kept.append(out[0])",
    "kept.append(torch.empty(1 << 17, device=DEVICE))",
    "everyones.append(model(x))",
    "table[step % 5] = model(x).sum()",
    "total += model(x).sum()",
    "kept.append(lambda out=out: out)",
    "knot = [model(x)]\nknot.append(knot)",
    "handed.put(model(x))\nhanded.get()",
    "nn.utils.clip_grad_norm_(model.parameters(), 1.0)",
    "[p.grad.norm() for p in model.parameters()]",
    "twin = build(numbers, 2)",
    "kept.append(weakref.ref(out))",
    "gc.collect(step % 2)",
    "del kept[: len(kept) // 2]",
    "try:\n    model(x[:, :3])\nexcept RuntimeError as error:\n    table['error'] = error",
    "model[0].weight.data = model[0].weight.data.clone()",
    "x.untyped_storage().nbytes(), torch.empty(4, device=DEVICE).resize_(1 << 16)",
]
CLEARS = ["optimizer.zero_grad()", "model.zero_grad()", "for p in model.parameters():\n    p.grad = None"]
OPTIMIZERS = ["SGD(model.parameters(), lr=0.01, momentum=0.9)", "Adam(model.parameters())", "AdamW(model.parameters())"]
LAUNCHES = [
    "threads = [threading.Thread(target=trainer) for trainer in trainers]\n"
    "[thread.start() for thread in threads]\n[thread.join() for thread in threads]",
    "with concurrent.futures.ThreadPoolExecutor() as pool:\n"
    "    futures = [pool.submit(trainer) for trainer in trainers[1:]]\n"
    "    trainers[0]()\n    [future.result() for future in futures]",
    "async def main():\n    await asyncio.gather(*map(asyncio.to_thread, trainers))\nasyncio.run(main())",
]


def trainer(number, choose):
    chores = choose.sample(CHORES, choose.randint(1, 5))
    step = [choose.choice(FORWARDS), "loss = out.square().mean()", choose.choice(BACKWARDS), *chores]
    step += ["optimizer.step()", choose.choice(CLEARS)]
    body = [
        f"numbers, kept, table = torch.Generator().manual_seed({choose.randrange(1000)}), [], {{}}",
        f"model, total = build(numbers, {choose.randint(2, 12)}), torch.zeros((), device=DEVICE)",
        f"optimizer = torch.optim.{choose.choice(OPTIMIZERS)}",
        choose.choice(BATCHES).format(steps=choose.randint(10, 30)),
        indent("\n".join(step), "    "),
        f"results[{number}] = (step, len(kept), total.item(), sum(p.sum().item() for p in model.parameters()))",
    ]
    return f"def train{number}():\n" + indent("\n".join(body), "    ")


def program(seed):
    choose = random.Random(seed)
    numbers = range(choose.randint(2, 4))
    names = ", ".join(f"train{number}" for number in numbers)
    parts = [HEAD, *(trainer(number, choose) for number in numbers), f"trainers, results = [{names}], {{}}"]
    parts += [choose.choice(LAUNCHES), f"print({seed}, [results[number] for number in {numbers}])\n"]
    return "\n\n".join(parts)


if __name__ == "__main__":
    import torch._dynamo  # noqa: F401  Optimizers import it, and two threads must not do so at once.

    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        path = Path(f"seed{seed}.py").resolve()
        path.write_text(program(seed))
        runpy.run_path(str(path), run_name="__main__")
