"""`samples.py operators|modules EVERY` runs PyTorch's samples forwards and backwards, and prints their digests."""

import gc
import hashlib
import random
import sys
import warnings
from itertools import islice

import numpy
import torch
from torch.utils._pytree import tree_leaves

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SAMPLES = 3


def digest(values):
    """With PyTorch's own accounts, which the probe must not move either."""
    found = hashlib.sha1()
    for value in tree_leaves(values):
        if isinstance(value, torch.Tensor):
            value = value.detach().to_dense().cpu().resolve_conj().resolve_neg()
            value = (value.shape, value.dtype, value.tolist())
        found.update(repr(value).encode())
    allocated = torch.cuda.max_memory_allocated() if DEVICE == "cuda" else 0
    return f"{found.hexdigest()[:12]} {torch._C._autograd._get_sequence_nr()} {allocated}"


def with_gradients(outputs, inputs):
    roots = [it for it in tree_leaves(outputs) if isinstance(it, torch.Tensor) and it.requires_grad]
    if roots:
        torch.autograd.backward(roots, [torch.ones_like(root) for root in roots])
    return outputs, [it.grad for it in tree_leaves(inputs) if isinstance(it, torch.Tensor) and it.is_leaf]


def operator(info):
    for sample in islice(info.sample_inputs(DEVICE, torch.float32, requires_grad=info.supports_autograd), SAMPLES):
        yield with_gradients(info(sample.input, *sample.args, **sample.kwargs), sample.input)


def module(info):
    for sample in islice(info.module_inputs_func(info, DEVICE, torch.float32, True, True), SAMPLES):
        made = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs).to(DEVICE)
        if sample.forward_input:
            outputs = made(*sample.forward_input.args, **sample.forward_input.kwargs)
            yield with_gradients(outputs, list(made.parameters()))


if sys.argv[1] == "operators":
    from torch.testing._internal.common_methods_invocations import op_db

    infos, run = [info for info in op_db if torch.float32 in info.supported_dtypes(DEVICE)], operator
else:
    from torch.testing._internal.common_modules import module_db

    infos, run = module_db, module

warnings.simplefilter("ignore")
# This fills what operators leave uninitialised.
torch.use_deterministic_algorithms(True, warn_only=True)
# Any import moves the moment of a collection, and with it the peak.
gc.disable()
for number, info in list(enumerate(infos))[:: int(sys.argv[2])]:
    gc.collect(0)
    for seed in (torch.manual_seed, random.seed, numpy.random.seed):
        seed(number)
    try:
        outcome = digest(list(run(info)))
    except Exception as error:
        outcome = type(error).__name__
    print(number, info.name, outcome)
