// Goes to a line in a cell or file.

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { Notification } from "@jupyterlab/apputils";
import type { CodeEditor } from "@jupyterlab/codeeditor";
import type { IDocumentManager } from "@jupyterlab/docmanager";
import { FileEditor } from "@jupyterlab/fileeditor";
import { Notebook } from "@jupyterlab/notebook";
import type { Target } from "../../view/src/view";
import { cellUri, pathOf } from "./paths";

async function editorOfCell(notebook: Notebook, path: string, uri: string): Promise<CodeEditor.IEditor | null> {
  const cell = notebook.widgets.find(({ model }) => cellUri(path, model.id) === uri);
  if (!cell) {
    return null;
  }
  notebook.activeCellIndex = notebook.widgets.indexOf(cell);
  cell.inputHidden = false;
  await notebook.scrollToCell(cell);
  await cell.ready;
  return cell.editor;
}

export async function reveal(shell: JupyterFrontEnd.IShell, manager: IDocumentManager, target: Target): Promise<void> {
  const { uri, line } = target;
  const path = pathOf(uri);
  if (path === undefined) {
    const file = decodeURIComponent(new URL(uri).pathname);
    Notification.info(`${file}:${line + 1} is outside the folder that Jupyter serves.`, { autoClose: 8000 });
    return;
  }
  const kind = uri.startsWith("file:") ? "Editor" : "Notebook";
  // Notebook 7 moves whatever `openOrReveal` is given to a new browser tab, even the page's own document.
  const widget = manager.findWidget(path, kind) ?? manager.open(path, kind);
  if (!widget || widget.isDisposed) {
    return;
  }
  shell.activateById(widget.id);
  await Promise.all([widget.context.ready, widget.revealed]);
  const { content } = widget;
  const ofFile = content instanceof FileEditor ? content.editor : null;
  const editor = content instanceof Notebook ? await editorOfCell(content, path, uri) : ofFile;
  if (editor) {
    const text = editor.getLine(line) ?? "";
    const position = { line: Math.min(line, editor.lineCount - 1), column: text.length - text.trimStart().length };
    editor.focus();
    editor.setCursorPosition(position);
  }
}
