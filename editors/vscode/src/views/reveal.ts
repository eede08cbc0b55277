import * as vscode from "vscode";
import type { Target } from "../../../view/src/view";

/** Goes to a line of a script or of a cell. It takes the focus, since a cell shows no cursor without it. */
export async function reveal({ uri, line }: Target): Promise<void> {
  await vscode.commands.executeCommand("vscode.open", vscode.Uri.parse(uri), {
    selection: new vscode.Range(line, 0, line, 0),
  });
}
