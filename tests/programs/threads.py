"""`threads.py NAME DEVICE` makes calls on other threads or in asyncio tasks, each of which yields 2 MiB.

A comment names the holder on each line that leaks. The scenarios without one only look like leaks.
"""

import asyncio
import collections
import http.client
import http.server
import queue
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import torch

# With a real driver, PyTorch says this on each new thread.
warnings.filterwarnings("ignore", "Attempting to run cuBLAS, but there was no current CUDA context")
CALLS = 30
device = sys.argv[2]
model = torch.nn.Sequential(torch.nn.Linear(8, 1024), torch.nn.Tanh()).to(device).requires_grad_(False)
x = torch.ones(512, 8, device=device)
results = {}


def predict(_key=None):
    return model(x)


def pause():
    """Lets the test see what has been found so far."""
    print("paused", flush=True)
    sys.stdin.readline()


def run_together(*targets):
    threads = [threading.Thread(target=target) for target in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def serve(handle, then=lambda: None):
    """The main thread stays in `serve_forever` from the first request to the last."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            handle(self)
            self.send_response_only(204)
            self.end_headers()

    def ask():
        for _ in range(CALLS):
            connection = http.client.HTTPConnection(*server.server_address)
            connection.request("GET", "/")
            connection.getresponse().read()
            connection.close()
        then()
        server.shutdown()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers = []
        threading.Thread(target=ask).start()
        server.serve_forever(0.05)


def pool_submit():
    @torch.no_grad()
    def handle(key):
        results[key] = model(x)  # results

    with ThreadPoolExecutor(4) as pool:
        for key in range(CALLS):
            pool.submit(handle, key).result()
        pool.submit(pause).result()


def pool_map():
    def handle(_):
        kept.append(predict())  # kept

    kept = []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(handle, range(CALLS)))
        pool.submit(pause).result()


def pool_hands_over():
    outputs = []
    with ThreadPoolExecutor(4) as pool:
        for key in range(CALLS):
            outputs.append(pool.submit(predict, key).result())  # outputs
        pause()


def pool_joins():
    def handle(_):
        with turn:
            output = predict()
            results["all"] = torch.cat([results["all"], output])  # results['all']

    turn, results["all"] = threading.Lock(), torch.empty(0, 1024, device=device)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(handle, range(CALLS)))
        pool.submit(pause).result()


def pool_calls_model():
    scores = []
    with ThreadPoolExecutor(4) as pool:
        for _ in range(CALLS):
            scores.append(pool.submit(model, x).result())  # scores
        pause()


def thread_for_each_call():
    def handle():
        answers.append(predict())  # answers

    answers = []
    # If all overlapped, as on a real GPU, nothing would be allocated after the first store to call for a snapshot.
    for _ in range(CALLS // 3):
        run_together(*[handle] * 3)
    pause()


def calls_under_way():
    def handle(key):
        output = predict()
        if key >= 12:
            all_begun.wait()
        replies.append(output)  # replies

    replies, all_begun = [], threading.Barrier(16, pause)
    with ThreadPoolExecutor(16) as pool:
        for key in range(12):
            pool.submit(handle, key).result()
        list(pool.map(handle, range(12, 28)))


def workers_locals():
    def work():
        history = []
        for _ in range(CALLS):
            history.append(predict())  # history
            time.sleep(0.001)
        all_done.wait()

    all_done = threading.Barrier(2, pause)
    run_together(work, work)


def producer_and_consumer():
    def produce():
        for _ in range(CALLS):
            belt.put(predict())

    def consume():
        received = []
        for _ in range(CALLS):
            received.append(belt.get())  # received
        pause()

    belt = queue.Queue(1)
    run_together(produce, consume)


def http_server():
    def handle(self):
        self.server.answers.append(predict())  # self.server.answers

    serve(handle, pause)


def outliving_thread():
    def work():
        threading.main_thread().join()
        late = []
        for _ in range(CALLS):
            late.append(predict())  # late
            time.sleep(0.001)
        pause()

    threading.Thread(target=work).start()


def tasks():
    async def handle():
        first = model(x[:256])
        await asyncio.sleep(0)
        pairs.append((first, model(x[256:])))  # pairs

    async def main():
        for _ in range(CALLS // 2):
            await asyncio.gather(handle(), handle())
        pause()

    pairs = []
    asyncio.run(main(), debug=False)


def tasks_locals():
    async def work():
        own = []
        for _ in range(CALLS):
            own.append(predict())  # own
            await asyncio.sleep(0)
        pause()

    async def main():
        await asyncio.gather(work(), work())

    asyncio.run(main(), debug=False)


def task_awaits_thread():
    async def main():
        awaited = []
        for key in range(CALLS):
            awaited.append(await asyncio.to_thread(predict, key))  # awaited
        await asyncio.to_thread(pause)

    asyncio.run(main(), debug=False)


def clean_pool():
    def handle(key):
        output = predict()
        all_begun.wait()
        return key, output.sum().item()

    all_begun = threading.Barrier(CALLS)
    with ThreadPoolExecutor(CALLS) as pool:
        results.update(pool.map(handle, range(2 * CALLS)))


def clean_pool_with_backward():
    def handle(_):
        with turn:
            model(x.clone().requires_grad_()).sum().backward()
        all_begun.wait()

    turn, all_begun = threading.Lock(), threading.Barrier(15)
    with ThreadPoolExecutor(15) as pool:
        list(pool.map(handle, range(CALLS)))


def clean_epochs():
    def handle(_):
        epoch.append(predict())

    epoch = []
    with ThreadPoolExecutor(4) as pool:
        for _ in range(3):
            list(pool.map(handle, range(CALLS // 2)))
            torch.cat(epoch)
            epoch.clear()


def clean_loop_in_each_call():
    def handle(_):
        parts = []
        for _ in range(CALLS // 2):
            parts.append(predict())
        return torch.cat(parts).sum().item()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(handle, range(6)))


def clean_long_last_call():
    def handle(count):
        parts = []
        for _ in range(count):
            parts.append(predict())
        return torch.cat(parts).sum().item()

    with ThreadPoolExecutor(1) as pool:
        list(pool.map(handle, [1] * 5 + [CALLS // 2]))


def batches_beside_a_thread(sizes):
    """Between the two halves of the tenth iteration, another thread makes a tensor."""

    def make():
        others.append(torch.empty(8192, 1024, device=device))

    others = []
    for step, size in enumerate(sizes):
        batch = x.repeat(size, 1)
        first = model(batch)
        if step == 9:
            run_together(make)
        second = model(batch)
        others.clear()
        del first, second


def clean_batches_beside_a_thread():
    batches_beside_a_thread([1] * CALLS)


def large_batch_beside_a_thread():
    run_together(lambda: batches_beside_a_thread([1] * 9 + [4] + [1] * 9))
    mark_the_end()


def clean_threads():
    def work():
        for _ in range(CALLS):
            results["latest"] = predict()

    run_together(*[work] * 6)


def clean_http_server():
    def handle(self):
        self.server.answers.append(predict().sum().item())

    serve(handle)


def clean_window():
    def handle(_):
        recent.append(predict())

    recent = collections.deque(maxlen=2)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(handle, range(CALLS)))


def clean_window_after_a_burst():
    def handle(_):
        with turn:
            output = predict()
        all_begun.wait()
        recent.append(output)

    results["recent"] = recent = collections.deque(maxlen=2)
    turn, all_begun = threading.Lock(), threading.Barrier(7)
    with ThreadPoolExecutor(7) as pool:
        list(pool.map(handle, range(7)))


def clean_tasks():
    async def handle():
        chunks = []
        for _ in range(4):
            chunks.append(await asyncio.to_thread(predict))
        return torch.cat(chunks).sum().item()

    async def main():
        for _ in range(3):
            await asyncio.gather(*[handle() for _ in range(3)])

    asyncio.run(main(), debug=False)


def mark_the_end():
    """Once this leak shows, all that came before it has been judged."""
    marker = []
    for _ in range(CALLS):
        marker.append(model(x))  # marker
    pause()


globals()[sys.argv[1]]()
if sys.argv[1].startswith("clean_"):
    mark_the_end()
