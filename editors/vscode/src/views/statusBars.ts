import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { Cell } from "../../../view/src/view";
import type { Figures } from "../figures";
import { NOTEBOOK_TYPES } from "../kernel/jupyterApi";
import { nameOf } from "../text";
import { breakdown, headline } from "./usage";

const SHOW_PANEL = "vramlens.showPanel";

/** Used and total memory, or why nothing is measured. Its text renders icons, so the user's goes in the tooltip. */
export function registerWindowStatus(figures: Figures): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("memory", vscode.StatusBarAlignment.Right, 101);
  item.name = "GPU Memory";
  item.command = SHOW_PANEL;
  const listener = figures.onDidChange(() => {
    const { subject, view, obstacle } = figures.reading;
    if (!subject) {
      item.hide();
      return;
    }
    const text = view ? headline(view) : `GPU: ${obstacle.label}`;
    const paragraphs = view ? [nameOf(subject), ...breakdown(view), ...view.notes] : [];
    item.text = `$(${obstacle?.isFault ? "warning" : "graph-line"}) ${text}`;
    item.tooltip = [...paragraphs, obstacle?.message].filter(Boolean).join("\n\n");
    item.accessibilityInformation = { label: `${text}. Show GPU Memory`, role: "button" };
    item.show();
  });
  return vscode.Disposable.from(item, listener);
}

function cellItem({ summary, detail }: Cell): vscode.NotebookCellStatusBarItem {
  const item = new vscode.NotebookCellStatusBarItem(
    `$(graph-line) ${summary}`,
    vscode.NotebookCellStatusBarAlignment.Left,
  );
  item.tooltip = detail;
  item.command = SHOW_PANEL;
  item.accessibilityInformation = { label: detail, role: "button" };
  return item;
}

/** Each cell's change and peak. */
export function registerCellStatus(figures: Figures): vscode.Disposable {
  const changed = new vscode.EventEmitter<void>();
  let cells = figures.cells;
  const provider: vscode.NotebookCellStatusBarItemProvider = {
    onDidChangeCellStatusBarItems: changed.event,
    provideCellStatusBarItems({ document }) {
      const cell = cells.find(({ uri }) => uri === document.uri.toString());
      return cell && cellItem(cell);
    },
  };
  return vscode.Disposable.from(
    ...NOTEBOOK_TYPES.map((type) => vscode.notebooks.registerNotebookCellStatusBarItemProvider(type, provider)),
    figures.onDidChange(() => {
      if (!isDeepStrictEqual(cells, figures.cells)) {
        cells = figures.cells;
        changed.fire();
      }
    }),
  );
}
