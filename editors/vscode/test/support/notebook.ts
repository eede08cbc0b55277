import assert from "node:assert/strict";
import * as fs from "node:fs";
import type { Locator } from "playwright-core";
import { eventually } from "./eventually";
import { plainSpaces, type Workbench } from "./workbench";

export function writeNotebook(file: string, sources: string[]): void {
  const cells = sources.map((source, index) => ({
    cell_type: "code",
    id: `cell-${index}`,
    execution_count: null,
    metadata: {},
    outputs: [],
    source,
  }));
  const metadata = { language_info: { name: "python" } };
  fs.writeFileSync(file, JSON.stringify({ cells, metadata, nbformat: 4, nbformat_minor: 5 }));
}

/** What the visible notebook editor renders. Lines and cells are named by some of their code. */
export class Notebook {
  private readonly editor: Locator;

  private constructor(private readonly workbench: Workbench) {
    this.editor = workbench.page.locator(".notebookOverlay:visible");
  }

  static async open(workbench: Workbench, name: string): Promise<Notebook> {
    await workbench.openFile(name);
    await workbench.page.locator(".tab.active", { hasText: name }).waitFor();
    const notebook = new Notebook(workbench);
    await notebook.editor.locator(".view-line").first().waitFor();
    await notebook.editor.locator(".kernel-label", { hasText: "Python 3" }).waitFor();
    return notebook;
  }

  get warnings(): Locator {
    return this.editor.locator(".squiggly-warning");
  }

  /** Every inlay hint, on whatever line. */
  get hints(): Locator {
    return this.editor.locator(".view-line [class*=dyn-rule]");
  }

  line(code: string): Locator {
    return this.editor.locator(".view-line", { hasText: code });
  }

  async expectHint(code: string, pattern: RegExp): Promise<void> {
    await eventually(async () => {
      const hint = plainSpaces((await this.line(code).locator("[class*=dyn-rule]").allTextContents()).join(""));
      assert.match(hint, pattern, `The hint beside "${code}" is "${hint}", not ${pattern.source}`);
    });
  }

  async expectNone(things: Locator): Promise<void> {
    await eventually(async () => {
      assert.deepEqual(await things.allTextContents(), []);
    });
  }

  /** A squiggle is drawn in a layer of its own, so only its position ties it to a line. */
  async expectOnlyWarningOn(code: string): Promise<void> {
    await eventually(async () => {
      assert.equal(await this.warnings.count(), 1);
      assert.ok(Math.abs((await middleOf(this.warnings)) - (await middleOf(this.line(code)))) < 5);
    });
  }

  async expectAbove(upperCode: string, lowerCode: string): Promise<void> {
    await eventually(async () => {
      assert.ok((await middleOf(this.line(upperCode))) < (await middleOf(this.line(lowerCode))));
    });
  }

  async click(code: string): Promise<void> {
    await this.line(code).click({ position: { x: 60, y: 8 } });
  }

  /** Returns the hover's text. */
  async hover(code: string): Promise<string> {
    await this.click(code);
    await this.workbench.runCommand("Show or Focus Hover");
    const hover = this.workbench.page.locator(".monaco-resizable-hover .monaco-hover:visible");
    return plainSpaces(await hover.innerText());
  }

  /** Opens the quick fix menu and waits for an entry with that text. */
  async openQuickFixes(code: string, title: string): Promise<void> {
    await this.click(code);
    await this.workbench.page.keyboard.press("Control+.");
    await this.workbench.page.locator(".action-widget .monaco-list-row.action", { hasText: title }).first().waitFor();
  }

  async runCell(code: string): Promise<void> {
    await this.click(code);
    await this.cell(code).locator(".run-button-container .codicon-notebook-execute").click();
  }

  async runAll(): Promise<void> {
    await this.editor.getByRole("button", { name: "Run All" }).click();
  }

  /** Waits until the cell has succeeded as the kernel's nth. */
  async expectFinished(code: string, nth: number): Promise<void> {
    await this.cell(code)
      .locator(".execution-count-label", { hasText: `[${nth}]` })
      .waitFor();
    await this.cell(code).locator(".codicon-notebook-state-success").waitFor();
  }

  async isRunning(code: string): Promise<boolean> {
    return this.cell(code).locator(".codicon-notebook-state-executing").isVisible();
  }

  private cell(code: string): Locator {
    const line = this.workbench.page.locator(".view-line", { hasText: code });
    return this.editor.locator(".code-cell-row", { has: line });
  }
}

async function middleOf(element: Locator): Promise<number> {
  const box = await element.boundingBox();
  assert.ok(box);
  return box.y + box.height / 2;
}
