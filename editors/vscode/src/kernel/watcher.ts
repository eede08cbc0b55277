import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import { describeError } from "../text";
import { Backlog } from "./backlog";
import { JUPYTER_EXTENSION, type JupyterApi, NOTEBOOK_TYPES } from "./jupyterApi";
import { type KernelState, NotebookKernel, type Surroundings } from "./notebookKernel";

const POLL_MS = 500;

function hasEnded({ success, timing }: vscode.NotebookCellExecutionSummary): boolean {
  return success !== undefined || timing !== undefined;
}

/** Finds the kernel of each open notebook by polling, since third parties get no start event. */
export class KernelWatcher implements vscode.Disposable {
  private readonly kernels = new Map<vscode.NotebookDocument, NotebookKernel>();
  private readonly announced = new WeakMap<vscode.NotebookDocument, KernelState>();
  private readonly backlogs = new WeakMap<vscode.NotebookDocument, Backlog>();
  /** Had no kernel, and have run nothing since. Jupyter sends a telemetry event each time it has none to give. */
  private readonly dormant = new WeakSet<vscode.NotebookDocument>();
  private readonly timer = setInterval(() => void this.poll(), POLL_MS);
  private readonly changed = new vscode.EventEmitter<vscode.NotebookDocument>();
  private readonly listeners: vscode.Disposable;
  private lastError = "";
  readonly onDidChangeState = this.changed.event;

  constructor(private readonly surroundings: Surroundings) {
    this.listeners = vscode.Disposable.from(
      vscode.workspace.onDidChangeNotebookDocument((change) => {
        this.followExecutions(change);
      }),
      surroundings.server.onDidStart(() => {
        this.kernels.forEach((kernel) => void kernel.relay?.resend());
      }),
    );
  }

  kernelOf(notebook: vscode.NotebookDocument): NotebookKernel | undefined {
    return this.kernels.get(notebook);
  }

  stateOf(notebook: vscode.NotebookDocument): KernelState {
    return this.kernels.get(notebook)?.state ?? { kind: "none" };
  }

  /** Shows Jupyter's list of who may use kernels, and attaches at once if that has changed. */
  async manageAccess(): Promise<void> {
    await vscode.commands.executeCommand("jupyter.manageAccessToKernels");
    for (const kernel of this.kernels.values()) {
      kernel.retryIfDenied();
    }
  }

  dispose(): void {
    clearInterval(this.timer);
    this.listeners.dispose();
    for (const notebook of this.kernels.keys()) {
      this.forget(notebook);
    }
  }

  private backlogOf(notebook: vscode.NotebookDocument): Backlog {
    const backlog = this.backlogs.get(notebook) ?? new Backlog();
    this.backlogs.set(notebook, backlog);
    return backlog;
  }

  private followExecutions({ notebook, cellChanges }: vscode.NotebookDocumentChangeEvent): void {
    for (const { cell, executionSummary } of cellChanges) {
      if (executionSummary) {
        this.dormant.delete(notebook);
        this.backlogOf(notebook).note(cell, hasEnded(executionSummary));
        if (hasEnded(executionSummary)) {
          void this.kernels.get(notebook)?.relay?.update();
        }
      }
    }
  }

  private async poll(): Promise<void> {
    for (const notebook of this.kernels.keys()) {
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
      if (NOTEBOOK_TYPES.includes(notebook.notebookType) && !this.dormant.has(notebook)) {
        await this.pollNotebook(jupyter.exports, notebook).catch((error: unknown) => {
          this.logOnce(describeError(error));
        });
      }
    }
  }

  private async pollNotebook(jupyter: JupyterApi, notebook: vscode.NotebookDocument): Promise<void> {
    // Marked first, so that a cell that starts meanwhile is not missed.
    this.dormant.add(notebook);
    const api = await jupyter.kernels.getKernel(notebook.uri);
    if (api) {
      this.dormant.delete(notebook);
    }
    if (this.kernels.get(notebook)?.api !== api) {
      this.forget(notebook);
      if (api) {
        this.kernels.set(notebook, new NotebookKernel(api, this.backlogOf(notebook), this.surroundings));
      }
    }
    this.kernels.get(notebook)?.poll();
    const state = this.stateOf(notebook);
    if (!isDeepStrictEqual(state, this.announced.get(notebook))) {
      this.announced.set(notebook, state);
      const summary = JSON.stringify(state, ["kind", "language", "version", "cause"]);
      this.surroundings.log.info(`The kernel of ${notebook.uri.path}: ${summary}`);
      this.changed.fire(notebook);
    }
  }

  private forget(notebook: vscode.NotebookDocument): void {
    this.kernels.get(notebook)?.dispose();
    this.kernels.delete(notebook);
  }

  private logOnce(error: string): void {
    if (error !== this.lastError) {
      this.lastError = error;
      this.surroundings.log.warn(`Could not ask the Jupyter extension for a kernel: ${error}`);
    }
  }
}
