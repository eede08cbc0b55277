import * as vscode from "vscode";
import example from "../../../examples/leak.ipynb";

interface StoredNotebook {
  cells: { cell_type: string; source: string[] }[];
  metadata: object;
}

/** Opens it untitled, so that the user can edit it freely and no file is left behind. */
export async function openExample(): Promise<void> {
  const { cells, metadata } = JSON.parse(example) as StoredNotebook;
  const data = new vscode.NotebookData(
    cells.map(({ cell_type: type, source }) =>
      type === "code"
        ? new vscode.NotebookCellData(vscode.NotebookCellKind.Code, source.join(""), "python")
        : new vscode.NotebookCellData(vscode.NotebookCellKind.Markup, source.join(""), "markdown"),
    ),
  );
  data.metadata = { metadata, nbformat: 4, nbformat_minor: 2 };
  await vscode.window.showNotebookDocument(await vscode.workspace.openNotebookDocument("jupyter-notebook", data));
}
