"""Growth in all sorts of holders. A comment gives the rule and the holder of each finding that is due."""

import collections
import functools
import gc
import heapq
import queue
import sys

import torch
from torch import nn

device = sys.argv[1]
torch.manual_seed(0)
layer = nn.Linear(64, 1024).to(device)
model = nn.Sequential(layer, nn.Tanh())
x = torch.randn(256, 64, device=device)
STEPS = 24


@torch.no_grad()
def features():
    return layer(x)


def score():
    return model(x).sum()


def in_closures():
    later = []
    for _ in range(STEPS):
        result = features()
        later.append(lambda result=result: result.mean())  # variables-captured: later


def rows():
    whole = features()
    yield from range(len(whole))


def in_generators():
    streams = []
    for _ in range(STEPS):
        streams.append(rows())  # variables-captured: streams
        next(streams[-1])


def fail():
    partial = features()
    raise ValueError(partial.shape)


def in_exceptions():
    errors = []
    for _ in range(STEPS):
        try:
            fail()
        except ValueError as error:
            errors.append(error)  # exceptions-kept: errors


@functools.cache  # cache-keeps-objects: encode
def encode(_key):
    return features()


def in_a_cache():
    for key in range(STEPS):
        encode(key)


@functools.lru_cache(maxsize=40)  # bounded-growth: recent
def recent(_key):
    return features()


def in_a_small_cache():
    for key in range(STEPS):
        recent(key)


def remember(value, seen=[]):  # noqa: B006
    seen.append(value)  # graph-kept-in-container: seen in remember


def in_a_default_argument():
    for _ in range(STEPS):
        remember(score())


class Registry:
    everything = []  # noqa: RUF012


def in_a_class_attribute():
    for _ in range(STEPS):
        Registry.everything.append(score())  # graph-kept-in-container: Registry.everything


def in_a_hook():
    seen, other = [], nn.Linear(64, 1024).to(device)

    def record(_module, _inputs, output):
        seen.append(output)  # tensors-kept-in-container: seen

    other.register_forward_hook(record)
    for _ in range(STEPS):
        with torch.no_grad():
            other(x)


class Step:
    def __init__(self):
        self.output = features()
        self.finish = self.report  # reference-cycle: Step.output

    def report(self):
        return self.output.shape


def in_cycles():
    gc.collect()
    for _ in range(STEPS):
        Step().finish()


def by_joining():
    joined = torch.empty(0, 1024, device=device)
    for _ in range(STEPS):
        joined = torch.cat([joined, features()])  # tensor-concatenated: joined
    return joined.shape


def by_joining_each_of_several():
    parts = [torch.empty(0, 1024, device=device) for _ in range(4)]
    for _ in range(STEPS):
        whole = features()
        for index, part in enumerate(whole.chunk(4)):
            parts[index] = torch.cat([parts[index], part])  # tensor-concatenated: parts
    return len(parts)


def by_joining_in_turn():
    bank = {label: torch.empty(0, 1024, device=device) for label in range(8)}
    for step in range(3 * STEPS):
        bank[step % 8] = torch.cat([bank[step % 8], features()])  # tensor-concatenated: bank
    return len(bank)


def in_a_comprehension():
    scores = [model(x).sum() for _ in range(STEPS)]  # graph-kept-in-container: scores
    return len(scores)


def in_a_sum_of_a_generator():
    return sum(score() for _ in range(STEPS)).item()  # graph-kept-in-container: None


def in_a_preallocated_tensor():
    table = torch.zeros(STEPS, device=device)
    for step in range(STEPS):
        table[step] = score()  # graph-accumulated: table


def in_place():
    average = torch.zeros((), device=device)
    for _ in range(STEPS):
        average.mul_(0.9).add_(score())  # graph-accumulated: average


def by_way_of_another_variable():
    state = features()
    for _ in range(STEPS):
        proposal = state.tanh()
        state = proposal + 1  # graph-carried: state
        state.requires_grad_()


Link = collections.namedtuple("Link", "value earlier")


def in_a_linked_list():
    chain = None
    for _ in range(STEPS):
        chain = Link(score(), chain)  # graph-carried: chain


def in_a_queue():
    waiting = queue.Queue()
    for _ in range(STEPS):
        waiting.put(score())  # graph-kept-in-container: waiting.queue


def in_a_heap():
    best = []
    for step in range(STEPS):
        heapq.heappush(best, (step, score()))  # graph-kept-in-container: best


def in_two_lists_at_once():
    totals, means = [], []
    for _ in range(STEPS):
        hidden = model(x)
        totals.append(hidden.sum())  # graph-kept-in-container: totals
        means.append(hidden.mean())


def in_a_window():
    window = collections.deque(maxlen=100)
    for _ in range(STEPS):
        window.append(features())  # bounded-growth: window


def in_a_ring(capacity=50):
    ring = []
    for step in range(STEPS):
        if len(ring) < capacity:
            ring.append(features())  # bounded-growth: ring
        else:
            ring[step % capacity] = features()


def in_a_memo_that_fills_up():
    known = {}
    for step in range(3 * STEPS):
        key = min(step, STEPS)
        if key not in known:
            known[key] = features()  # bounded-growth: known
        score()


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.state = features().requires_grad_()

    def forward(self):
        state = self.state.tanh()
        self.state = state  # graph-carried: self.state


def in_a_modules_state():
    cell = Cell()
    for _ in range(STEPS):
        cell()


class Average:
    sum = count = 0

    def update(self, value):
        self.sum += value  # graph-accumulated: meter.sum
        self.count += 1
        self.mean = self.sum / self.count


def in_a_meter():
    meter = Average()
    for _ in range(8):
        meter.update(score())
    return f"{meter.mean:.1f}"


def in_a_first_epoch():
    history = []
    for _epoch in range(1):
        for _ in range(STEPS):
            history.append(features())  # tensors-kept-in-container: history
    return history[0]


def is_made_anew_each_epoch():
    for _epoch in range(3):
        outputs = []
        for _ in range(STEPS):
            outputs.append(features())


def is_flushed_now_and_then():
    pending = []
    flush = pending.clear
    for step in range(3 * STEPS):
        pending.append(features())
        if step % STEPS == STEPS - 1:
            flush()


def is_the_end_of_a_pipeline():
    pending, latest = collections.deque(), collections.deque(maxlen=2)
    for _ in range(STEPS):
        pending.append(features())
        if len(pending) > 4:
            latest.append(pending.popleft())
    return latest


def is_joined_in_turn_and_cut():
    queues = [torch.empty(0, 1024, device=device) for _ in range(4)]
    for step in range(3 * STEPS):
        queues[step % 4] = torch.cat([queues[step % 4][-256:], features()])


def is_joined_in_turn_and_flushed():
    shards = {}
    for step in range(9 * STEPS):
        if step % (3 * STEPS) == 0:
            shards = dict.fromkeys(range(4), x.new_empty(0, 1024))
        shards[step % 4] = torch.cat([shards[step % 4], features()])


def is_a_window_on_longer_and_longer_batches():
    newest = []
    drop = newest.pop
    with torch.no_grad():
        for extra in range(3 * STEPS):
            newest.append(layer(x.repeat(8, 1)[: 512 + 16 * extra]))
            if extra >= 4:
                drop(0)


def is_a_decoders_past():
    past = torch.empty(0, 1024, device=device)
    for _ in range(STEPS):
        past = torch.cat([past, features()])
        past.mean(0)


def is_differentiated_as_a_whole():
    torch.stack([score() for _ in range(8)]).sum().backward()


def has_batches_sorted_by_length():
    with torch.no_grad():
        for extra in range(STEPS):
            layer(x.repeat(8, 1)[: 1024 + 32 * extra])


# In no loop, which would make all that the functions keep short-lived.
in_closures()
in_generators()
in_exceptions()
gc.collect()
in_a_cache()
in_a_small_cache()
in_a_default_argument()
in_a_class_attribute()
in_a_hook()
in_cycles()
gc.collect()
by_joining()
by_joining_in_turn()
by_joining_each_of_several()
in_a_comprehension()
in_a_sum_of_a_generator()
in_a_preallocated_tensor()
in_place()
by_way_of_another_variable()
in_a_linked_list()
in_a_queue()
in_a_heap()
in_two_lists_at_once()
in_a_window()
in_a_ring()
in_a_memo_that_fills_up()
in_a_modules_state()
in_a_meter()
in_a_first_epoch()
is_made_anew_each_epoch()
is_flushed_now_and_then()
end_of_pipeline = is_the_end_of_a_pipeline()
is_joined_in_turn_and_cut()
is_joined_in_turn_and_flushed()
is_a_window_on_longer_and_longer_batches()
is_a_decoders_past()
is_differentiated_as_a_whole()
has_batches_sorted_by_length()
