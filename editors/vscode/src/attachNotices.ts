import * as path from "node:path";
import * as vscode from "vscode";
import type { AttachOutcome } from "./attachCode";
import type { StartupCommand } from "./startupCommand";
import { withoutLinks } from "./text";

const OFFER_MADE = "startupCommandOffered";
const ADD_STARTUP_COMMAND = { title: "Add Startup Command", command: "vramlens.addStartupCommand" };
const MANAGE_ACCESS = { title: "Manage Access", command: "jupyter.manageAccessToKernels" };

/** Tells the user how attaching went. No message is shown twice in one window. */
export class AttachNotices {
  private readonly shown = new Set<string>();

  constructor(
    private readonly startupCommand: StartupCommand,
    private readonly globalState: vscode.Memento,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  report(notebook: vscode.Uri, outcome: AttachOutcome): void {
    const name = path.posix.basename(notebook.path);
    this.log.info(`Attaching to the kernel of ${name}: ${outcome.kind === "failed" ? outcome.cause : outcome.kind}`);
    switch (outcome.kind) {
      case "attached":
        void this.offerStartupCommand();
        break;
      case "denied":
        // The startup command attaches without this consent, so with it nothing is amiss.
        if (!this.startupCommand.isPresent()) {
          void this.warn(
            "vramlens cannot measure memory without access to the kernel. Allow access, then run your cells again.",
            MANAGE_ACCESS,
          );
        }
        break;
      case "remote":
        void this.warn(`vramlens cannot measure ${name}: its kernel runs on another machine or in another container.`);
        break;
      case "failed":
        void this.warn(`vramlens cannot measure ${name}: ${outcome.cause}`);
        break;
    }
  }

  private async offerStartupCommand(): Promise<void> {
    if (this.startupCommand.isPresent() || this.globalState.get<boolean>(OFFER_MADE, false)) {
      return;
    }
    void this.globalState.update(OFFER_MADE, true);
    const choice = await vscode.window.showInformationMessage(
      "vramlens is measuring from now on. To measure new kernels from their first cell, add a kernel startup command.",
      ADD_STARTUP_COMMAND,
    );
    if (choice) {
      await vscode.commands.executeCommand(choice.command);
    }
  }

  private async warn(message: string, ...remedies: vscode.Command[]): Promise<void> {
    if (this.shown.has(message)) {
      return;
    }
    this.shown.add(message);
    const choice = await vscode.window.showWarningMessage(withoutLinks(message), ...remedies);
    if (choice) {
      await vscode.commands.executeCommand(choice.command);
    }
  }
}
