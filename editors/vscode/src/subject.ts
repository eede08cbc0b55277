import * as vscode from "vscode";
import { NOTEBOOK_TYPES } from "./kernel/jupyterApi";

export const RECORDING_EDITOR = "vramlens.recording";

/** The notebook or script whose figures the window shows. */
export type Subject = vscode.NotebookDocument | vscode.TextDocument;

export function isNotebook(subject: Subject): subject is vscode.NotebookDocument {
  return "notebookType" in subject;
}

/** The active one. While something else has the focus, such as the log or a README, the last stays. */
export function currentSubject(last: Subject | undefined): Subject | undefined {
  const text = vscode.window.activeTextEditor?.document;
  const notebook = vscode.window.activeNotebookEditor?.notebook;
  if (text?.languageId === "python" && text.uri.scheme === "file") {
    return text;
  }
  if (notebook && NOTEBOOK_TYPES.includes(notebook.notebookType)) {
    return notebook;
  }
  // Beside a recording, another process's figures would pass for its own.
  const tab = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  const isRecording = tab instanceof vscode.TabInputCustom && tab.viewType === RECORDING_EDITOR;
  return last && isOpen(last) && !isRecording ? last : undefined;
}

/** VS Code keeps a document for a while after its last tab has closed. */
function isOpen(subject: Subject): boolean {
  const inputs = vscode.window.tabGroups.all.flatMap((group) => group.tabs.map((tab) => tab.input));
  return inputs.some(
    (input) =>
      (input instanceof vscode.TabInputText || input instanceof vscode.TabInputNotebook) &&
      input.uri.toString() === subject.uri.toString(),
  );
}
