"""Cells do the same with the probe as without. One kernel serves all: each test loads the probe and unloads it."""

import os

import pytest
from support.listener import Listener
from support.machine import any_gpu

pytestmark = pytest.mark.gpu

SETUP = """\
import asyncio, gc, os, random, signal, torch, weakref
model = torch.nn.Linear(64, 1024).cuda()
async def step():
    await asyncio.sleep(0)
    return model(torch.ones(256, 64, device="cuda"))
model(torch.ones(256, 64, device="cuda"));"""
AWAITS = """\
random.seed(0), torch.manual_seed(0), torch.cuda.reset_peak_memory_stats()
piled = []
for _ in range(16):
    piled.append(await step())
last = weakref.ref(piled[-1])
del piled
print(last(), random.random(), torch.rand(1).item(), torch.cuda.max_memory_allocated())"""
PLAIN = AWAITS.replace("await step()", "model(torch.ones(256, 64, device='cuda'))")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    pytest.importorskip("ipykernel")
    from support.kernel import Kernel

    folder = tmp_path_factory.mktemp("kernel")
    # The debugger is switched off in a kernel that pytest's variable is set in.
    env = {name: value for name, value in any_gpu(folder).items() if name != "PYTEST_CURRENT_TEST"}
    kernel = Kernel(env, folder)
    assert kernel.output(SETUP, "setup") == ""
    yield kernel
    kernel.close()


def probed(kernel, work):
    """What `work` returns while the probe is loaded, and the probe's listener."""
    listener = Listener()
    assert kernel.output(f"os.environ['VRAMLENS_RUNNER'] = {listener.address!r}\n%load_ext vramlens") == ""
    try:
        return work(), listener
    finally:
        assert kernel.output("%unload_ext vramlens") == ""


def test_top_level_await_before_during_and_after_loading_twice(kernel):
    def load_again_and_run():
        assert kernel.output("__import__('vramlens').attach(get_ipython())") == ""
        return kernel.output(AWAITS, "cell")

    hooks = "print([len(hooks) for hooks in get_ipython().events.callbacks.values()], len(gc.callbacks))"
    alone, hooks_before = kernel.output(AWAITS, "cell"), kernel.output(hooks)
    assert alone.startswith("None 0.844")
    printed, listener = probed(kernel, load_again_and_run)
    assert printed == alone
    assert "piled" in listener.holders_found_while_running()
    assert (kernel.output(AWAITS, "cell"), kernel.output(hooks)) == (alone, hooks_before)


def test_ctrl_c_during_a_cells_last_snapshot_fails_the_cell_and_so_stops_those_queued(kernel):
    source = """\
from vramlens import _probe
def interrupted(namespace, end_run=_probe.end_run):
    _probe.end_run = end_run
    end_run(namespace)
    signal.raise_signal(signal.SIGINT)
_probe.end_run = interrupted"""

    def run():
        kernel.start(source, "cell")
        return kernel.client.get_shell_msg(timeout=120)["content"], kernel.output("print('next')", "next")

    (reply, printed), _ = probed(kernel, run)
    assert (reply["status"], reply["ename"], printed) == ("error", "KeyboardInterrupt", "next\n")


def test_an_error_in_following_cells_is_told_once(kernel):
    def run():
        kernel.output("get_ipython().displayhook.__class__ = Changed")
        printed = [kernel.output("print('ran')", "cell") for _ in range(2)]
        kernel.output("get_ipython().displayhook.__class__ = Changed.__base__\n%reload_ext vramlens")
        return *printed, kernel.output("x = torch.ones(9); print(__import__('vramlens').allocated_bytes())", "cell")

    kernel.output("class Changed(type(get_ipython().displayhook)): prompt_count = None")
    (first, second, afresh), listener = probed(kernel, run)
    (message,) = set(first.splitlines()) - {"ran"}
    assert message.startswith("vramlens: the probe switched itself off after an internal error (could not follow")
    assert second == "ran\n"
    assert "'cpu': 36" in afresh
    assert listener.messages("update")[-1]["status"]["failure"] in message


def test_cells_that_subshells_run_side_by_side_each_show_their_leak(kernel):
    pytest.importorskip("ipykernel.subshell_manager")
    client = kernel.client
    leak = "{0} = []\nfor _ in range(16):\n    {0}.append(model(torch.ones(256, 64, device='cuda')))\n"

    def run():
        kernel.output("import threading; ended = threading.Event()")
        client.control_channel.send(client.session.msg("create_subshell_request", {}))
        subshell = client.control_channel.get_msg(timeout=120)["content"]["subshell_id"]

        def start_beside(code):
            request = client.session.msg("execute_request", {"code": code, "silent": False, "store_history": True})
            request["header"]["subshell_id"] = subshell
            client.shell_channel.send(request)
            return request["header"]["msg_id"]

        outer = kernel.start(f"print('begun', flush=True); ended.wait()\n{leak.format('outer')}")
        while client.get_iopub_msg(timeout=120)["msg_type"] != "stream":
            pass
        inner, _ = start_beside(leak.format("inner")), start_beside("ended.set()")
        shown, idle = {}, 0
        while idle < 3:
            message = client.get_iopub_msg(timeout=120)
            idle += message["content"].get("execution_state") == "idle"
            if message["msg_type"] == "display_data":
                shown[message["parent_header"]["msg_id"]] = message["content"]["data"]["text/plain"]
        for _ in range(3):
            kernel.finish()
        return shown.get(outer, ""), shown.get(inner, "")

    (outer, inner), _ = probed(kernel, run)
    assert "`outer` keeps" in outer
    assert "`inner` keeps" in inner
    assert "`outer`" not in inner


def test_a_function_from_a_cell_that_colab_named_before_the_probe_came_is_the_users(kernel):
    rename = "get_ipython().compile.get_code_name = lambda raw, code, number: f'/tmp/ipython-input-{number}.py'"
    kernel.output(rename)
    try:
        kernel.output("def fill(kept):\n    for _ in range(16):\n        kept.append(model(x))", "earlier")
        leak = "x, filled = torch.ones(256, 64, device='cuda'), []\nfill(filled)"
        ((_, shown),), _ = probed(kernel, lambda: kernel.outputs(leak, "cell"))
    finally:
        kernel.output("del get_ipython().compile.get_code_name")
    assert "], line 3: 16 MiB of it was allocated here" in shown["data"]["text/plain"]


def test_the_notebook_debugger_stops_steps_and_reads_as_without(kernel):
    client = kernel.client

    def ask(command, **arguments):
        request = {"type": "request", "seq": next(numbers), "command": command, "arguments": arguments}
        client.control_channel.send(client.session.msg("debug_request", request))
        reply = client.control_channel.get_msg(timeout=120)["content"]
        assert reply["success"], reply
        return reply.get("body")

    def stop():
        while (message := client.get_iopub_msg(timeout=120)["content"]).get("event") != "stopped":
            pass
        thread = message["body"]["threadId"]
        frame = ask("stackTrace", threadId=thread)["stackFrames"][0]
        return thread, (frame["line"], ask("evaluate", expression="len(piled)", frameId=frame["id"])["result"])

    def debug():
        kernel.start(PLAIN, "cell")
        thread, first = stop()
        ask("next", threadId=thread)
        thread, second = stop()
        ask("continue", threadId=thread)
        kernel.finish()
        return first, second, kernel.output("print(last(), torch.cuda.max_memory_allocated())")

    numbers = iter(range(1, 100))
    ask("initialize", adapterID="python", linesStartAt1=True, columnsStartAt1=True, pathFormat="path")
    ask("attach")
    path = ask("dumpCell", code=PLAIN)["sourcePath"]
    ask("setBreakpoints", source={"path": path}, breakpoints=[{"line": 5}])
    ask("configurationDone")
    alone = debug()
    assert alone[:2] == ((5, "16"), (6, "16"))
    seen, listener = probed(kernel, debug)
    assert seen == alone
    assert "piled" in listener.holders_found_while_running()
    os.unlink(path)
