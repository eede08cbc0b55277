import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { BUNDLE_LINK, STARTUP_ENTRY } from "../src/startupEntries";
import { eventually } from "./support/eventually";
import { Notebook, writeNotebook } from "./support/notebook";
import { type Stage, scenario } from "./support/scenario";

const SETTING = "jupyter.runStartupCommands";
const OWN_ENTRY = "rows = 4096";

const ALLOCATE = "block = torch.empty(rows, 4096, device=device)";
const GATED_CELL = `import os, time, torch
device = "cuda" if torch.cuda.is_available() else "cpu"
${ALLOCATE}
while not os.path.exists("gate"):
    time.sleep(0.05)`;

const stage: Stage = {
  name: "startup",
  settings: { [SETTING]: [OWN_ENTRY] },
  prepare(server) {
    writeNotebook(path.join(server.workspace, "first.ipynb"), ["total = 1 + 1"]);
    writeNotebook(path.join(server.workspace, "cold.ipynb"), [GATED_CELL]);
  },
};

scenario("denied consent and the startup command", stage, async ({ server, workbench, step }) => {
  const link = path.join(server.home, BUNDLE_LINK);
  const expectSetting = (entries: string[]) =>
    eventually(() => {
      assert.deepEqual(server.readSettings()[SETTING], entries);
    });
  const first = await Notebook.open(workbench, "first.ipynb");

  await step("says once that access was denied", async () => {
    await first.runAll();
    await workbench.answerDialog("Deny");
    await first.expectFinished("total", 1);
    await workbench.expectNotifications(/cannot measure memory without access to the kernel/);
    await workbench.runCommand("Notifications: Clear All Notifications");

    await first.runAll();
    await first.expectFinished("total", 2);
    await workbench.runCommand("Jupyter: Restart Kernel");
    await first.runAll();
    await first.expectFinished("total", 1);
    await workbench.expectNotifications();
  });

  await step("attaches when access is granted later, and adds the startup command in one click", async () => {
    await workbench.runCommand("Jupyter: Manage Access To Jupyter Kernels");
    await workbench.answerDialog("Allow");
    await first.runAll();
    await workbench.expectNotifications(/add a kernel startup command/);
    await workbench.answerNotification("Add Startup Command");
    await expectSetting([OWN_ENTRY, STARTUP_ENTRY]);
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

  await step("measures a cold Run All while its first cell still runs, even without consent", async () => {
    const cold = await Notebook.open(workbench, "cold.ipynb");
    await cold.runAll();
    await workbench.answerDialog("Deny");
    await cold.expectHint(ALLOCATE, /^\+64 MiB/);
    assert.ok(await cold.isRunning(ALLOCATE));
    await workbench.screenshot("running");
    fs.writeFileSync(path.join(server.workspace, "gate"), "");
    await cold.expectFinished(ALLOCATE, 1);
    await workbench.expectNotifications();
  });

  await step("removes the startup command and nothing else", async () => {
    await workbench.runCommand("vramlens: Remove Kernel Startup Command");
    await expectSetting([OWN_ENTRY]);
    await eventually(() => {
      assert.equal(fs.lstatSync(link, { throwIfNoEntry: false }), undefined);
    });
  });
});
