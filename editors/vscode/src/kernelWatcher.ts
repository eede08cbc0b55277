import * as vscode from "vscode";
import type { AttachOutcome } from "./attachCode";
import { JUPYTER_EXTENSION, type JupyterApi } from "./jupyterApi";
import { type AttachRequest, KernelAttachment } from "./kernelAttachment";
import { describeError } from "./text";

const POLL_MS = 500;
const NOTEBOOK_TYPES = ["jupyter-notebook", "interactive"];

/** Finds the Python kernel of each open notebook by polling, since third parties get no start event. */
export class KernelWatcher implements vscode.Disposable {
  private readonly attachments = new Map<vscode.NotebookDocument, KernelAttachment>();
  private readonly timer = setInterval(() => void this.poll(), POLL_MS);
  private lastError = "";

  constructor(
    private readonly request: AttachRequest,
    private readonly log: vscode.LogOutputChannel,
    private readonly report: (notebook: vscode.Uri, outcome: AttachOutcome) => void,
  ) {}

  dispose(): void {
    clearInterval(this.timer);
    for (const notebook of this.attachments.keys()) {
      this.forget(notebook);
    }
  }

  private async poll(): Promise<void> {
    for (const notebook of this.attachments.keys()) {
      if (notebook.isClosed) {
        this.forget(notebook);
      }
    }
    // Until the Jupyter extension is active there is no kernel to find.
    const jupyter = vscode.extensions.getExtension<JupyterApi>(JUPYTER_EXTENSION);
    if (!jupyter?.isActive) {
      return;
    }
    for (const notebook of vscode.workspace.notebookDocuments) {
      if (NOTEBOOK_TYPES.includes(notebook.notebookType)) {
        await this.pollNotebook(jupyter.exports, notebook).catch((error: unknown) => {
          this.logOnce(describeError(error));
        });
      }
    }
  }

  private async pollNotebook(jupyter: JupyterApi, notebook: vscode.NotebookDocument): Promise<void> {
    const kernel = await jupyter.kernels.getKernel(notebook.uri);
    if (this.attachments.get(notebook)?.kernel !== kernel) {
      this.forget(notebook);
      if (kernel?.language.toLowerCase() === "python") {
        const report = this.report.bind(undefined, notebook.uri);
        this.attachments.set(notebook, new KernelAttachment(kernel, this.request, report));
      }
    }
    // Not awaited: the request may wait for hours behind this notebook's cells.
    void this.attachments.get(notebook)?.poll();
  }

  private forget(notebook: vscode.NotebookDocument): void {
    this.attachments.get(notebook)?.dispose();
    this.attachments.delete(notebook);
  }

  private logOnce(error: string): void {
    if (error !== this.lastError) {
      this.lastError = error;
      this.log.warn(`Could not ask the Jupyter extension for a kernel: ${error}`);
    }
  }
}
