import * as vscode from "vscode";
import { ACCESS_DENIED } from "../../src/kernel/jupyterApi";

let allowed: Thenable<boolean> | undefined;

export function askForConsent(): Thenable<boolean> {
  allowed = vscode.window
    .showInformationMessage("Grant kernel access to vramlens?", { modal: true }, "Allow", "Deny")
    .then((choice) => choice === "Allow");
  return allowed;
}

/** Asks on first use and remembers the answer. */
export async function requireConsent(): Promise<void> {
  if (!(await (allowed ?? askForConsent()))) {
    throw Object.assign(new Error("No access to the kernel"), { name: ACCESS_DENIED });
  }
}
