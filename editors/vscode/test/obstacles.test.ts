import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { BUNDLE_LINK, STARTUP_ENTRY } from "../src/kernel/startupEntries";
import { eventually } from "./support/eventually";
import { Notebook, writeNotebook } from "./support/notebook";
import { Panel } from "./support/panel";
import { type Stage, scenario } from "./support/scenario";
import { expectText } from "./support/workbench";

const SETTING = "jupyter.runStartupCommands";
const OWN_ENTRY = "rows = 4096";

const ALLOCATE = "block = torch.empty(rows, 4096)";
const GATED_CELL = `import os, time, torch
${ALLOCATE}
while not os.path.exists("gate"):
    time.sleep(0.05)`;
const PRETEND_OLD = "import sys; sys.version_info = (3, 9, 18)";

const stage: Stage = {
  name: "obstacles",
  settings: { [SETTING]: [OWN_ENTRY], "security.workspace.trust.enabled": true },
  prepare(server) {
    writeNotebook(path.join(server.workspace, "first.ipynb"), ["total = 1 + 1"]);
    writeNotebook(path.join(server.workspace, "cold.ipynb"), [GATED_CELL], { language: "python", startsEarly: true });
    writeNotebook(path.join(server.workspace, "r.ipynb"), ["total = 2 + 2"], { language: "R" });
    writeNotebook(path.join(server.workspace, "julia.ipynb"), ["total = 3 + 3"], { language: "julia" });
    writeNotebook(path.join(server.workspace, "old.ipynb"), [PRETEND_OLD]);
    // Found ahead of any driver that the machine has.
    fs.writeFileSync(path.join(server.home, "libnvidia-ml.so.1"), "");
    Object.assign(server.env, { LD_LIBRARY_PATH: server.home, KERNEL_LD_PRELOAD: "", CUDA_VISIBLE_DEVICES: "" });
    delete server.env.VRAMLENS_SIM_DIR;
  },
};

scenario("obstacles, and the startup command", stage, async ({ server, workbench, step, picture }) => {
  const link = path.join(server.home, BUNDLE_LINK);
  const expectSetting = (entries: string[]) =>
    eventually(() => {
      assert.deepEqual(server.readSettings()[SETTING], entries);
    });
  const panel = new Panel(workbench);

  await step("explains Restricted Mode, and leads to its remedy", async () => {
    await workbench.openFile("first.ipynb");
    await expectText(workbench.status, /^GPU: workspace not trusted$/);
    await workbench.expectNotifications(/cannot measure memory in Restricted Mode/);
    await workbench.status.click();
    await expectText(panel.find("aside p"), /Trust this workspace/);
    await picture("untrusted");
    await workbench.clearNotifications();
    await panel.find("aside button").click();
    await workbench.page.locator(".workspace-trust-editor").getByRole("button", { name: "Trust", exact: true }).click();
    await workbench.answerDialog("No");
    await workbench.openFile("first.ipynb");
    await expectText(workbench.status, /^GPU: run a cell$/);
    assert.deepEqual(server.readSettings()[SETTING], [OWN_ENTRY]);
  });
  const first = await Notebook.active(workbench, "first.ipynb");
  const expectGap = async () => {
    await expectText(first.gap("total"), /^Not measured \| Add Startup Command$/);
    await expectText(workbench.status, /^GPU: not measured$/);
    await workbench.expectNotifications(/^1 cell of first\.ipynb ran before vramlens attached, and was not measured/);
  };

  await step("says of each kernel that its cells were not measured, if both questions got a no", async () => {
    await first.runAll();
    await workbench.answerDialog("Deny");
    await expectGap();
    await picture("not-measured");
    await workbench.clearNotifications();

    await workbench.runCommand("Jupyter: Restart Kernel");
    await first.expectNone(first.gap("total"));
    await first.runAll();
    await expectGap();
    await workbench.clearNotifications();
  });

  await step("adds the startup command in one click, and leads to the cells' figures", async () => {
    await Notebook.open(workbench, "cold.ipynb");
    await Notebook.open(workbench, "first.ipynb");
    await first.gap("total").getByText("Add Startup Command").click();
    await expectSetting([OWN_ENTRY, STARTUP_ENTRY]);
    await expectText(first.gap("total"), /^Not measured \| Manage Access$/);
    await first.gap("total").getByText("Manage Access").click();
    await workbench.answerDialog("Allow");
    await expectText(panel.find("aside"), /^1 cell .* not measured\. Run it again.* Run Unmeasured Cells$/);
    await picture("attached-late");
    await first.gap("total").getByText("Run Unmeasured Cells").click();
    await first.expectFinished("total", 2);
    await first.expectNone(first.gap("total"));
    await workbench.clearNotifications();
  });

  await step("measures the first cell, while it runs, of a kernel that had started before the yes", async () => {
    const cold = await Notebook.open(workbench, "cold.ipynb");
    await cold.runAll();
    await cold.expectHint(ALLOCATE, /^\+64 MiB/);
    assert.ok(await cold.isRunning(ALLOCATE));
    await expectText(workbench.status, /^CPU 64 MiB$/);
    await workbench.runCommand("vramlens: Refresh Holders");
    await expectText(panel.holders, /^block.*64 MiB/);
    await picture("running");
    fs.writeFileSync(path.join(server.workspace, "gate"), "");
    await cold.expectFinished(ALLOCATE, 1);
  });

  await step("says once that the driver is missing", async () => {
    await workbench.expectNotifications(/no NVIDIA driver was found.*nvidia-smi/);
    await workbench.clearNotifications();
  });

  await step("points the startup command at its own folder after an upgrade", async () => {
    fs.rmSync(link);
    fs.symlinkSync(path.join(server.home, "vramlens-0.0.1/bundled"), link);
    await workbench.reload();
    await Notebook.open(workbench, "first.ipynb");
    await eventually(() => {
      assert.equal(fs.readlinkSync(link), path.join(server.extensionFolder, "bundled"));
    });
  });

  await step("removes the startup command and nothing else", async () => {
    await workbench.runCommand("vramlens: Remove Kernel Startup Command");
    await expectSetting([OWN_ENTRY]);
    await eventually(() => {
      assert.equal(fs.lstatSync(link, { throwIfNoEntry: false }), undefined);
    });
    await workbench.expectNotifications(/has no startup command/);
    await workbench.clearNotifications();
  });

  await step("says that a kernel is not Python, until asked not to", async () => {
    await (await Notebook.open(workbench, "r.ipynb")).runAll();
    await expectText(workbench.status, /^GPU: not Python$/);
    await workbench.expectNotifications(/^vramlens cannot measure r\.ipynb: its kernel runs R\. Choose a Python/);
    await picture("not-python");
    await workbench.answerNotification("Don't Show Again");
    await (await Notebook.open(workbench, "julia.ipynb")).runAll();
    await expectText(panel.find("aside p"), /its kernel runs julia/);
    await workbench.expectNotifications();
  });

  await step("says that a Python is too old", async () => {
    await (await Notebook.open(workbench, "old.ipynb")).runAll();
    await workbench.answerDialog("Allow");
    await expectText(workbench.status, /^GPU: Python too old$/);
    await workbench.expectNotifications(/old\.ipynb: its kernel runs Python 3\.9\. Choose 3\.10 or later/);
    await expectText(panel.find("aside button"), /^Select Kernel$/);
    await workbench.clearNotifications();
  });

  await step("names the cause when the probe cannot load", async () => {
    fs.rmSync(path.join(server.extensionFolder, "bundled/vramlens/_probe.abi3.so"));
    await workbench.runCommand("Jupyter: Restart Kernel");
    await workbench.expectNotifications(/^vramlens cannot measure old\.ipynb: .*_probe/);
  });
});
