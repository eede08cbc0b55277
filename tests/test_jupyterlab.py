"""JupyterLab and Notebook 7 in Chromium, with the installed wheel and jupyterlab-lsp beside it."""

import http.client
import re
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

pytest.importorskip("playwright")
pytest.importorskip("jupyterlab")

from playwright.sync_api import expect
from support import machine
from support.browser import new_page, screenshot
from support.editor import eventually
from support.jupyter import TOKEN, Jupyter, NotebookPage, command

MARKUP = "<script>document.title='ran'</script><img src=x>"
CELLS = {
    "model": """\
import torch
from torch import nn

encoder = nn.Sequential(nn.Embedding(100_000, 512), nn.LayerNorm(512), nn.GELU(), nn.Flatten())
model = nn.Sequential(encoder, nn.Linear(128 * 512, 20)).cuda()
batches = [torch.randint(100_000, (32, 128)) for _ in range(40)]""",
    "evaluate": """\
model.eval()
losses = []
for x in batches:
    out = model(x.cuda())
    loss = out.square().mean()
    losses.append(loss)
print("evaluated", len(losses))""",
    "markup": f'kept = {{"{MARKUP}": torch.empty(64 << 20, device="cuda")}}',
}
ENDLESS = """\
import time
grown = []
while True:
    grown.append(torch.empty(1 << 18, device="cuda"))
    time.sleep(0.1)"""

HELPER = """\
import torch
model, kept = torch.nn.PReLU().cuda(), []
def remember(count, size):
    for _ in range(count):
        kept.append(model(torch.empty(size << 17, device="cuda")))
"""
EDITED = """\
import ctypes, torch, helper
from time import sleep
a = torch.empty(10 << 18, device="cuda")
out = a.repeat(len(a) >> 18)
b = torch.empty(20 << 18, device="cuda")
a = a[: 1 << 20]
out = a.repeat(len(a) >> 18)
sleep(0.2); ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), 64 << 20); sleep(0.3)
helper.remember(20, 2)"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    jupyter = Jupyter(folder, machine.simulated_gpu(folder))
    yield jupyter
    jupyter.close()


@pytest.fixture
def page(browser):
    """Jupyter's own scripts raise errors as they start, so only the extension's fail a test."""
    page, errors = new_page(browser), []
    page.emulate_media(color_scheme="null")
    page.on("pageerror", lambda error: errors.append(error.stack or ""))
    yield page
    page.context.close()
    assert not [stack for stack in errors if "/vramlens-jupyterlab/" in stack]


def test_only_those_who_may_run_code_reach_the_server(jupyter):
    address = urlsplit(jupyter.url)

    def get(path, headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("GET", address.path + path, headers=headers)
        answer = connection.getresponse()
        connection.close()
        return answer

    def handshake(**headers):
        upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        return get("vramlens/lsp", {**upgrade, "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==", **headers}).status

    token = {"Authorization": f"token {TOKEN}"}
    cookie = get("api/me", token).getheader("Set-Cookie").split(";")[0]
    assert handshake() == handshake(Authorization="token wrong") == 403
    assert handshake(**token, **{"X-Reader": "yes"}) == 403
    assert handshake(Cookie=cookie, Origin="http://elsewhere.invalid") == 403
    assert handshake(**token) == handshake(Cookie=cookie, Origin=f"http://{address.netloc}") == 101
    eventually(jupyter.language_servers, [])


def test_a_day_in_jupyterlab(jupyter, page):
    """One page serves all the steps, since loading it and importing torch take most of the time."""
    jupyter.write_notebook("leak.ipynb", CELLS)
    (jupyter.root / "helper.py").write_text(HELPER)
    page.set_viewport_size({"width": 1400, "height": 900})
    page.goto(f"{jupyter.url}lab/tree/leak.ipynb?token={TOKEN}")
    notebook = NotebookPage(page, "leak.ipynb")
    assert page.evaluate("jupyterapp.isPluginActivated('@jupyter-lsp/jupyterlab-lsp:plugin')")
    a_cold_run_gets_hints_and_a_warning(notebook)
    the_panel_has_the_timeline_and_holders(notebook)
    the_peak_is_marked_and_divided(notebook)
    a_fix_ends_the_leak(notebook)
    a_running_cell_is_live_and_leaves_a_zoom_alone(notebook)
    figures_outlive_the_page_and_the_server(page, jupyter)
    a_copy_has_figures_of_its_own_also_after_a_restart(page, jupyter)
    a_script_is_annotated_and_its_recording_opens(page, jupyter)
    figures_follow_their_statements(page, jupyter)
    a_module_shows_the_notebook_that_one_came_from(page)
    assert page.title() != "ran"


def a_cold_run_gets_hints_and_a_warning(notebook):
    page = notebook.page
    expect(notebook.underline("losses.append")).to_be_visible()
    command(page, "notebook:run-all-cells")
    expect(notebook.hint("model = nn")).to_contain_text("+201 MiB")
    expect(notebook.hint("kept =")).to_contain_text("+256 MiB")
    notebook.usage.click()
    notebook.point_at(notebook.hint("model = nn"), r"Still alive from this line\s+201 MiB")
    screenshot(page, "lab-hint")
    notebook.point_at(notebook.underline("losses.append"), r"losses.* MiB")
    screenshot(page, "lab-warning")


def the_panel_has_the_timeline_and_holders(notebook):
    page, panel = notebook.page, notebook.panel
    holder = panel.locator(".vramlens-holders").get_by_role("row").filter(has_text="kept")
    expect(holder).to_contain_text("256 MiB")
    holder.get_by_role("button").click()
    expect(page.locator(".cm-focused")).to_contain_text(MARKUP)

    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(panel.locator(".vramlens-timeline")).to_contain_class("vramlens-dark")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)
    plot = panel.get_by_role("application").first
    plot.press("f")
    expect(plot).to_contain_text(re.compile(r"line 6: .*losses"))
    screenshot(page, "lab-dark")
    plot.press("Enter")
    expect(page.locator(".cm-focused")).to_contain_text("model.eval()")


def the_peak_is_marked_and_divided(notebook):
    page, peak = notebook.page, notebook.panel.locator(".vramlens-peak")
    notebook.point_at(notebook.line("kept =").get_by_text("▲ highest"), r"Peak on cuda:0[\s\S]*activations")
    expect(peak.get_by_role("button", name="Embedding")).to_contain_text("MiB")
    peak.scroll_into_view_if_needed()
    screenshot(page, "lab-peak")
    peak.get_by_role("button", name="Source lines").click()
    peak.locator(".vramlens-box", has_text="out = model").click()
    expect(page.locator(".cm-focused")).to_contain_text("model.eval()")


def a_fix_ends_the_leak(notebook):
    page = notebook.page
    notebook.line("losses.append").click()
    page.keyboard.press("Control+.")
    expect(notebook.popup.locator(".vramlens-lab-preferred")).to_be_focused()
    page.keyboard.press("Enter")
    expect(notebook.line("with torch.no_grad():")).to_be_visible()
    page.keyboard.press("Control+z")
    expect(notebook.line("with torch.no_grad():")).to_have_count(0)

    notebook.point_at(notebook.underline("losses.append"), "no_grad")
    notebook.popup.get_by_role("button", name="no_grad").dblclick()
    expect(notebook.line("with torch.no_grad():")).to_have_count(1)
    expect(page.locator(".cm-focused")).to_contain_text("model.eval()")
    expect(page.locator(".Toastify__toast")).to_have_count(0)
    page.keyboard.press("Control+Enter")
    expect(notebook.hint("out = model")).to_contain_text("MiB")
    expect(
        notebook.panel.locator(".vramlens-holders").get_by_role("row").filter(has_text="saved activations")
    ).to_have_count(0)
    expect(notebook.underlines).to_have_count(0)

    notebook.panel.get_by_role("button", name="Release unused").click()
    page.get_by_role("button", name="Release", exact=True).click()
    expect(page.locator(".jp-Dialog")).to_contain_text(re.compile(r"cache gave back [\d.]+ .iB on cuda:0"))
    page.get_by_role("button", name="Ok", exact=True).click()


def a_running_cell_is_live_and_leaves_a_zoom_alone(notebook):
    """The cell is left running."""
    page, panel = notebook.page, notebook.panel
    notebook.line("model.eval()").click()
    command(page, "notebook:insert-cell-below")
    notebook.node.locator(".cm-content", has_not_text=re.compile(r"\w")).click()
    page.keyboard.insert_text(ENDLESS)
    page.keyboard.press("Control+Enter")
    expect(notebook.hint("grown.append")).to_contain_text("1 MiB")

    plot, legend = panel.get_by_role("application"), panel.locator(".vramlens-timeline .vramlens-heading")
    for key in ["Home", "+", "End"]:
        plot.press(key)
    moment = plot.get_by_role("status").locator("b").first
    time = moment.text_content()
    expect(legend).not_to_have_text(legend.text_content())
    plot.press("End")
    expect(moment).to_have_text(time)


def figures_outlive_the_page_and_the_server(page, jupyter):
    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    page.reload()
    notebook = NotebookPage(page, "leak.ipynb")
    expect(notebook.hint("model = nn")).to_contain_text("+201 MiB")
    [server] = eventually(jupyter.language_servers, lambda servers: len(servers) == 1)
    server.kill()
    eventually(jupyter.language_servers, lambda servers: servers not in ([], [server]))
    # Only the new server can know where this line has gone.
    notebook.line("import torch").click()
    page.keyboard.press("Enter")
    expect(notebook.panel).to_contain_text("In[1], line 6")
    notebook.point_at(notebook.hint("model = nn"), "201 MiB")
    command(page, "notebook:interrupt-kernel")


def a_copy_has_figures_of_its_own_also_after_a_restart(page, jupyter):
    jupyter.write_notebook("copy.ipynb", {**CELLS, "model": "import torch\nx = torch.empty(1 << 20, device='cuda')"})
    command(page, "docmanager:open", path="copy.ipynb")
    notebook = NotebookPage(page, "copy.ipynb")
    expect(notebook.underline("losses.append")).to_be_visible()
    expect(notebook.hint("kept =")).to_have_count(0)

    # Jupyter can lose its connection to a kernel that is restarted while it starts.
    page.wait_for_function("jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus == 'idle'")
    command(page, "notebook:restart-run-all")
    page.locator(".jp-Dialog").get_by_role("button", name="Confirm Kernel Restart").click()
    expect(notebook.hint("x = torch")).to_contain_text("+4 MiB")
    expect(notebook.hint("kept =")).to_have_count(0)
    command(page, "docmanager:open", path="leak.ipynb")
    expect(NotebookPage(page, "leak.ipynb").hint("model = nn")).to_contain_text("+201 MiB")


def a_script_is_annotated_and_its_recording_opens(page, jupyter):
    (jupyter.root / "train.py").write_text(f"import torch\n{CELLS['markup']}\n")
    (jupyter.root / "broken.vramlens").write_text("not a recording")
    command(page, "docmanager:open", path="train.py")
    run = [machine.vramlens(), "run", "--python", sys.executable, "--record", "job.vramlens", "train.py"]
    subprocess.run(run, cwd=jupyter.root, env=jupyter.env, check=True, capture_output=True)
    expect(page.locator(".jp-FileEditor .vramlens-lab-hint").first).to_contain_text("+256 MiB")

    command(page, "docmanager:open", path="job.vramlens")
    report = page.frame_locator(".vramlens-lab-report iframe")
    expect(report.locator("body")).to_contain_text(MARKUP)
    expect(report.locator("canvas").first).to_be_visible()
    assert report.locator("body").evaluate("() => [window.origin, document.title == 'ran']") == ["null", False]
    screenshot(page, "lab-recording")
    command(page, "docmanager:open", path="broken.vramlens")
    expect(page.locator(".vramlens-lab-report > p")).to_contain_text("broken.vramlens")


def new_cell(notebook, text):
    page = notebook.page
    notebook.node.locator(".cm-content").first.click()
    command(page, "notebook:insert-cell-above")
    notebook.node.locator(".cm-content", has_not_text=re.compile(r"\w")).click()
    page.keyboard.insert_text(text)


def figures_follow_their_statements(page, jupyter):
    command(page, "docmanager:open", path="copy.ipynb")
    notebook = NotebookPage(page, "copy.ipynb")
    new_cell(notebook, EDITED)
    page.keyboard.press("Control+Enter")

    def has_hints(**expected):
        lines = {"a": "a = torch.empty(10", "b": "20 << 18", "outside": "cudaMalloc", "leak": "helper.remember"}
        usual = {"a": r"\+10 MiB", "b": r"\+20 MiB", "outside": r"≈\+64 MiB outside", "leak": "⚠ keeps 2 MiB"}
        for name, line in lines.items():
            expect(notebook.hint(line)).to_have_text(re.compile(usual[name]))
        expect(notebook.hint("out = a")).to_have_text([re.compile(hint) for hint in expected["out"]])

    def at_start_of(text, *keys):
        notebook.line(text).first.click(position={"x": 20, "y": 5})
        for key in ("Home", *keys):
            page.keyboard.press(key)

    has_hints(out=[r"^\+100 MiB", r"^\+16 MiB"])
    expect(notebook.panel).to_contain_text("In helper.py:5: kept")
    at_start_of("20 << 18")
    command(page, "notebook:split-cell-at-cursor")
    expect(notebook.node.locator(".cm-content").first).not_to_contain_text("20 << 18")
    has_hints(out=[r"^\+100 MiB", r"^\+16 MiB"])
    command(page, "notebook:move-cell-up")
    has_hints(out=[r"^\+16 MiB", r"^\+100 MiB"])
    command(page, "notebook:move-cell-down")
    command(page, "notebook:merge-cell-above")
    expect(notebook.node.locator(".cm-content").first).to_contain_text(re.compile("import ctypes.*helper.remember"))
    has_hints(out=[r"^\+100 MiB", r"^\+16 MiB"])
    at_start_of("out = a", "Shift+ArrowDown", "Delete")
    has_hints(out=[r"^\+16 MiB"])
    at_start_of("20 << 18", "End", "ArrowLeft", ",", "Enter", "End", " ", "#")
    at_start_of("a = a[", "Shift+Alt+ArrowDown")
    has_hints(out=[r"^\+16 MiB"])

    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    page.set_viewport_size({"width": 1000, "height": 900})
    page.reload()
    notebook = NotebookPage(page, "copy.ipynb")
    has_hints(out=[])
    expect(notebook.hint("cudaMalloc")).to_be_in_viewport(ratio=1)
    screenshot(page, "lab-narrow")
    page.set_viewport_size({"width": 1400, "height": 900})


def a_module_shows_the_notebook_that_one_came_from(page):
    command(page, "docmanager:open", path="leak.ipynb")
    notebook = NotebookPage(page, "leak.ipynb")
    new_cell(notebook, "import helper\nhelper.remember(20, 5)")
    page.keyboard.press("Control+Enter")
    expect(notebook.hint("helper.remember")).to_contain_text("5 MiB")
    hints = page.locator(".jp-FileEditor:visible .vramlens-lab-hint", has_not_text="▲")
    for name, size in (("copy.ipynb", 2), ("leak.ipynb", 5)):
        command(page, "docmanager:open", path=name)
        expect(NotebookPage(page, name).panel.locator("h2")).to_contain_text(name)
        notebook.panel.get_by_role("button", name="helper.py:5").first.click()
        expect(hints).to_have_text([f"figures of {name}", f"⚠ keeps {size} MiB per iteration"])
    screenshot(page, "lab-module")
    notebook.panel.get_by_role("row").filter(has_text="256 MiB").get_by_role("button").first.click()
    expect(page.locator(".cm-focused")).to_contain_text(MARKUP)


def test_a_day_with_a_kernel_elsewhere(jupyter, page):
    (jupyter.root / "helper.py").write_text(HELPER)
    endless = ENDLESS.replace('torch.empty(1 << 18, device="cuda")', 'model(torch.empty(1 << 17, device="cuda"))')
    cells = {"first": "%%vramlens\nfrom helper import *\nremember(3, 8)", "endless": endless}
    jupyter.write_notebook("apart.ipynb", cells, kernel="apart")
    page.set_viewport_size({"width": 1400, "height": 1400})
    page.goto(f"{jupyter.url}lab/workspaces/apart/tree/apart.ipynb?token={TOKEN}")
    its_figures_are_live(NotebookPage(page, "apart.ipynb"))
    a_saved_plot_follows_the_theme(page)
    the_largest_value_is_found(NotebookPage(page, "apart.ipynb"))


def the_largest_value_is_found(notebook):
    page = notebook.page
    notebook.usage.click()
    new_cell(notebook, "import torch\nrows = 40\nhuge = torch.empty(rows, 1 << 28, device='cuda')")
    page.keyboard.press("Control+Enter")
    search = notebook.panel.get_by_role("button", name="Find the largest value that fits for rows")
    search.click()
    page.locator(".Toastify__toast", has_text="run 1").get_by_role("button", name="Cancel").click()
    expect(page.locator(".Toastify__toast")).to_have_count(0)
    search.click()
    offer = page.get_by_role("button", name="Set rows to 15")
    offer.wait_for(timeout=180_000)
    screenshot(page, "lab-largest")
    offer.click()
    expect(notebook.line("rows = 15")).to_be_visible()


def its_figures_are_live(notebook):
    page = notebook.page
    command(page, "notebook:run-all-cells")
    expect(notebook.hint("remember(3")).to_contain_text("+24 MiB")
    expect(notebook.hint("grown.append")).to_contain_text("⚠ keeps 1 MiB")
    expect(notebook.node.locator(".jp-InputPrompt").last).to_contain_text("*")
    expect(notebook.node.locator(".jp-OutputArea-child")).to_have_count(1)
    command(page, "notebook:interrupt-kernel")


def a_saved_plot_follows_the_theme(page):
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    page.reload()
    views = NotebookPage(page, "apart.ipynb").node.locator(".jp-OutputArea .vramlens-view")
    expect(views).to_contain_class(["vramlens-dark"] * 2)
    command(page, "docmanager:open", path="helper.py")
    command(page, "apputils:change-theme", theme="JupyterLab Light")
    expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "true")
    command(page, "docmanager:open", path="apart.ipynb")
    expect(views.and_(page.locator(".vramlens-dark"))).to_have_count(0)
    screenshot(page, "lab-saved-plot")


def test_a_leak_ends_in_an_oom_and_the_kernel_outlives_release_and_a_collection(jupyter, page):
    collect = "import gc\ngc.collect()\nprint('collected', len(losses))"
    too_much = 'torch.empty(1 << 40, device="cuda")'
    cells = {"model": CELLS["model"], "evaluate": CELLS["evaluate"], "oom": too_much, "collect": collect}
    jupyter.write_notebook("oom.ipynb", cells)
    page.set_viewport_size({"width": 1400, "height": 1200})
    page.goto(f"{jupyter.url}lab/tree/oom.ipynb?token={TOKEN}&reset")
    notebook = NotebookPage(page, "oom.ipynb")
    expect(notebook.underline("losses.append")).to_be_visible()
    command(page, "notebook:run-all-cells")
    expect(notebook.hint("1 << 40")).to_contain_text("no room for 4 TiB")
    notebook.usage.click()
    notebook.panel.get_by_role("button", name="Release unused").click()
    page.get_by_role("button", name="Release", exact=True).click()
    expect(page.locator(".jp-Dialog")).to_contain_text("Dropped the output history")
    page.get_by_role("button", name="Ok", exact=True).click()
    notebook.line("gc.collect()").click()
    page.keyboard.press("Control+Enter")
    expect(notebook.node.locator(".jp-OutputArea-output").last).to_contain_text("collected 40")
    screenshot(page, "lab-oom")


def test_notebook_7_has_the_same(jupyter, page):
    jupyter.write_notebook("seven.ipynb", CELLS)
    page.goto(f"{jupyter.url}notebooks/seven.ipynb?token={TOKEN}")
    notebook = NotebookPage(page, "seven.ipynb")
    command(page, "notebook:run-all-cells")
    expect(notebook.hint("model = nn")).to_contain_text("+201 MiB")
    notebook.usage.click()
    expect(notebook.panel.locator(".vramlens-holders").get_by_role("row").filter(has_text="kept")).to_contain_text(
        "256 MiB"
    )
    screenshot(page, "notebook-7")
    notebook.panel.get_by_role("button", name="Go to the line").click()
    expect(page.locator(".cm-focused")).to_contain_text("model.eval()")
    page.keyboard.press("Control+.")
    expect(notebook.popup).to_contain_text("keeps the autograd graph")
    notebook.panel.get_by_role("button", name="no_grad").click()
    expect(notebook.line("with torch.no_grad():")).to_be_visible()
