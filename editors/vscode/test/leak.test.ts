import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { eventually } from "./support/eventually";
import { REPOSITORY } from "./support/inputs";
import { Notebook } from "./support/notebook";
import { type Stage, scenario } from "./support/scenario";

const IMPORTS = "import torch";
const MODEL = "model = nn.Sequential";
const FORWARD = "out = model(x)";
const LEAK = "losses.append(loss)";
const FIXED = "losses.append(loss.detach())";

// Under the simulated GPU, a kernel that fell back to CPU tensors must not pass.
const DEVICE = process.env.SIMGPU_DIR ? /cuda:0/ : /cuda:0|cpu/i;

const stage: Stage = {
  name: "leak",
  prepare(server) {
    fs.copyFileSync(path.join(REPOSITORY, "examples/leak.ipynb"), path.join(server.workspace, "leak.ipynb"));
    // Some installers drop file modes.
    fs.chmodSync(path.join(server.extensionFolder, "bundled/bin/vramlens"), 0o644);
  },
};

scenario("the example notebook, on first use", stage, async ({ server, workbench, step }) => {
  await workbench.runCommand("View: Toggle Primary Side Bar Visibility");
  const notebook = await Notebook.open(workbench, "leak.ipynb");

  await step("attaches to a running kernel once allowed, and offers the startup command", async () => {
    await notebook.runCell(IMPORTS);
    await workbench.answerDialog("Allow");
    await workbench.expectNotifications(/add a kernel startup command/);
    await workbench.runCommand("Notifications: Clear All Notifications");
  });

  await step("shows what each line took", async () => {
    await notebook.runAll();
    await notebook.expectFinished(LEAK, 4);
    await notebook.expectHint(MODEL, /^\+[\d.]+ MiB/);
    await notebook.expectHint(FORWARD, /^\+\d\d MiB/);
  });

  await step("warns on the line that keeps the graphs", async () => {
    await notebook.expectOnlyWarningOn(LEAK);
    await notebook.expectHint(LEAK, /^⚠ keeps 24 MiB per iteration$/);
    assert.match(await notebook.hover(LEAK), /losses.* keeps the autograd graph/);
    await workbench.screenshot("warning");
    await workbench.page.keyboard.press("Escape");
  });

  await step("explains a figure in a hover", async () => {
    await eventually(async () => {
      const hover = await notebook.hover(FORWARD);
      assert.match(hover, DEVICE);
      // 40 graphs of 24 MiB are still alive.
      assert.match(hover, /9\d\d MiB/);
    });
    await workbench.screenshot("hover");
    await workbench.page.keyboard.press("Escape");
  });

  await step("hides hints below vramlens.minimumHintMiB", async () => {
    server.setWorkspaceSettings({ "vramlens.minimumHintMiB": 4096 });
    await notebook.expectHint(FORWARD, /^$/);
    server.setWorkspaceSettings({});
    await notebook.expectHint(FORWARD, /^\+\d\d MiB/);
  });

  await step("recovers its figures when the server restarts", async () => {
    server.setWorkspaceSettings({ "vramlens.serverPath": path.join(server.home, "no-such-server") });
    await workbench.expectNotifications(/could not start its server: .*no-such-server/);
    await notebook.expectNone(notebook.warnings);
    await workbench.runCommand("Notifications: Clear All Notifications");
    server.setWorkspaceSettings({});
    await notebook.expectOnlyWarningOn(LEAK);
    await notebook.expectHint(FORWARD, /^\+\d\d MiB/);
  });

  await step("keeps figures and warning with a cell that moves", async () => {
    await notebook.click(FORWARD);
    await workbench.runCommand("Notebook: Move Cell Up");
    await notebook.expectAbove(FORWARD, MODEL);
    await notebook.expectHint(FORWARD, /^\+\d\d MiB/);
    await notebook.expectHint(MODEL, /^\+[\d.]+ MiB/);
    await notebook.expectOnlyWarningOn(LEAK);
    await workbench.screenshot("moved");
    await workbench.runCommand("Notebook: Move Cell Down");
    await notebook.expectAbove(MODEL, FORWARD);
    await notebook.expectOnlyWarningOn(LEAK);
  });

  await step("applies the quick fix", async () => {
    await notebook.openQuickFixes(LEAK, "loss.detach()");
    await workbench.screenshot("quick-fix");
    await workbench.page.keyboard.press("Enter");
    await eventually(async () => {
      assert.equal(await notebook.line(FIXED).count(), 1);
    });
  });

  await step("has no warning once the fixed cell has run", async () => {
    await notebook.runCell(FIXED);
    await notebook.expectFinished(FIXED, 5);
    // Only the new run frees the old graphs, and each new one with the next loss.
    await notebook.expectHint("losses = []", /^−9\d\d MiB/);
    await notebook.expectHint("loss = criterion", /^−24 MiB/);
    await notebook.expectNone(notebook.warnings);
    await notebook.expectHint(FIXED, /^$/);
    await workbench.screenshot("fixed");
  });

  await step("clears the figures on a restart, and measures the new kernel", async () => {
    await workbench.runCommand("Jupyter: Restart Kernel");
    await notebook.expectNone(notebook.hints);
    await notebook.runAll();
    await notebook.expectFinished(FIXED, 3);
    await notebook.expectHint(MODEL, /^\+[\d.]+ MiB/);
    await notebook.expectHint(FORWARD, /^\+\d\d MiB/);
    await notebook.expectNone(notebook.warnings);
    await workbench.expectNotifications();
  });

  await step("names the cause when the probe cannot load", async () => {
    fs.rmSync(path.join(server.extensionFolder, "bundled/vramlens/_probe.abi3.so"));
    await workbench.runCommand("Jupyter: Restart Kernel");
    await workbench.expectNotifications(/^vramlens cannot measure leak\.ipynb: .*_probe/);
  });
});
