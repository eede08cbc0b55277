// Goes to a line in a cell or file.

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

export async function reveal(manager: IDocumentManager, { uri, line }: Target): Promise<void> {
  const path = pathOf(uri);
  if (path === undefined) {
    const file = decodeURIComponent(new URL(uri).pathname);
    Notification.info(`${file}:${line + 1} is outside the folder that Jupyter serves.`, { autoClose: 8000 });
    return;
  }
  const widget = manager.openOrReveal(path, uri.startsWith("file:") ? "Editor" : "Notebook");
  await Promise.all([widget?.context.ready, widget?.revealed]);
  const content = widget?.content;
  const editor =
    content instanceof Notebook ? await editorOfCell(content, path, uri) : content instanceof FileEditor && content.editor;
  if (editor) {
    const text = editor.getLine(line) ?? "";
    const position = { line: Math.min(line, editor.lineCount - 1), column: text.length - text.trimStart().length };
    editor.focus();
    editor.setCursorPosition(position);
  }
}
