import assert from "node:assert/strict";
import * as path from "node:path";
import { Notebook, writeNotebook } from "../support/notebook";
import { Panel } from "../support/panel";
import type { Scene } from "../support/scenario";
import { expectText } from "../support/workbench";

const KEY = "[x](command:a)<img>$(bug)";
const KEEP = `kept = {"${KEY}": torch.empty(2**27, device="cuda")}`;
const SHOW = "Scores(torch.empty";
const TOO_MUCH = "return torch.empty(3 * 2**30";
const CELLS = [
  "import torch\nclass Scores(list): __repr__ = object.__repr__",
  `${KEEP}\n${SHOW}(2**28, device="cuda") for _ in range(2))`,
  `def attend():\n    keys = torch.empty(2**30, device="cuda")\n    ${TOO_MUCH}, device="cuda")\nattend()`,
  "import gc\ngarbage = gc.collect()",
];

/** A second notebook, beside the example's live kernel. */
export async function outOfMemory({ server, workbench, step, picture }: Scene): Promise<void> {
  const panel = new Panel(workbench);
  writeNotebook(path.join(server.workspace, "oom.ipynb"), CELLS);
  const notebook = await Notebook.open(workbench, "oom.ipynb");

  await step("shows none of the first notebook's figures for a second", async () => {
    await expectText(workbench.status, /^GPU: run a cell$/);
    await expectText(panel.find("aside"), /^Run a cell of oom\.ipynb/);
    await notebook.expectNone(panel.holders);
  });

  await step("explains an OOM, and lists this kernel's holders alone", async () => {
    await notebook.runAll();
    await notebook.expectHint(TOO_MUCH, /^✖ no room for 12 GiB$/);
    await notebook.expectHint(SHOW, /^⚠ keeps 2 GiB$/);
    await expectText(panel.holders, /^[^|]*4 GiB[^|]*\| Out\[2\][^|]*2 GiB[^|]*\| kept[^|]*512 MiB[^|]*$/);
    await expectText(panel.heading, /Other processes ≈1\.\d GiB/i);
    await picture("oom");
  });

  await step("shows a name and a line as text", async () => {
    const kept = panel.holders.last();
    assert.ok((await kept.innerText()).includes(KEY));
    // Markup would leave the tooltip without its brackets, tag or icon name.
    const literally = new RegExp(KEEP.replace(/\W/g, "\\$&"));
    const tooltip = workbench.page.locator(".workbench-hover");
    await workbench.raise(() => kept.locator(".monaco-icon-label").hover(), tooltip, literally);
    assert.equal(await tooltip.or(kept).locator("a[data-href], img, .codicon-bug").count(), 0);
    await picture("holder");
  });

  await step("releases unused memory after saying what goes, and reports what came back", async () => {
    await notebook.openQuickFixes(SHOW, /Release unused memory/);
    await workbench.page.keyboard.press("Enter");
    await expectText(workbench.dialog, /oom\.ipynb.*Out\[2\].*2 GiB.*%debug.*Your variables/);
    await picture("release");
    await workbench.answerDialog("Release");
    // Nothing before this has needed access to a kernel.
    await workbench.answerDialog("Allow");
    await notebook.expectNone(notebook.warnings);
    await workbench.expectNotifications(/: 6 GiB on cuda:0 freed\. .* cache gave back 6 GiB on cuda:0\.$/);
    await expectText(panel.holders, /^kept[^|]*512 MiB[^|]*$/);
    await expectText(panel.heading, /Tensors 512 MiB/i);
    await picture("released");
    await workbench.clearNotifications();
  });

  await step("leaves the kernel able to collect its garbage", async () => {
    await notebook.runCell("gc.collect()");
    await notebook.expectFinished("gc.collect()", 4);
  });
}
