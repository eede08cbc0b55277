// Stands in for Microsoft's Jupyter extension, of which no package registry has a current build.
import * as vscode from "vscode";
import type { JupyterApi } from "../../src/kernel/jupyterApi";
import { askForConsent } from "./consent";
import { NotebookKernel, refuseProposedApi } from "./kernel";

export function activate(context: vscode.ExtensionContext): JupyterApi {
  const kernels = new Map<string, NotebookKernel>();
  const controller = vscode.notebooks.createNotebookController("stand-in", "jupyter-notebook", "Python 3");
  controller.supportedLanguages = ["python"];
  controller.supportsExecutionOrder = true;
  controller.executeHandler = async (cells, notebook) => {
    const kernel = kernels.get(notebook.uri.toString()) ?? new NotebookKernel(notebook);
    kernels.set(notebook.uri.toString(), kernel);
    await Promise.all(cells.map((cell) => kernel.runCell(cell, controller.createNotebookCellExecution(cell))));
  };

  // The tests wait for this item: a notebook opened before the extensions have loaded shows as raw JSON.
  const ready = vscode.window.createStatusBarItem("ready");
  ready.text = "Jupyter";
  ready.show();

  context.subscriptions.push(
    controller,
    ready,
    vscode.commands.registerCommand("jupyter.manageAccessToKernels", askForConsent),
    vscode.commands.registerCommand("jupyter.restartkernel", () => {
      kernels.get(vscode.window.activeNotebookEditor?.notebook.uri.toString() ?? "")?.restart();
    }),
  );

  const api = {
    getKernel: (notebook: vscode.Uri) => Promise.resolve(kernels.get(notebook.toString())?.api),
    get onDidStart() {
      return refuseProposedApi();
    },
  };
  return { kernels: api };
}
