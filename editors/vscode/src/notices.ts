import * as vscode from "vscode";
import type { Reading } from "./figures";
import type { KernelState } from "./kernel/notebookKernel";
import type { StartupCommand } from "./kernel/startupCommand";
import { ADD_STARTUP_COMMAND, kernelObstacle, NO_JUPYTER, type Obstacle, UNTRUSTED } from "./obstacles";
import { isNotebook } from "./subject";
import { nameOf, withoutLinks } from "./text";

const OFFER_MADE = "startupCommandOffered";
const SILENCE: vscode.MessageItem = { title: "Don't Show Again" };

export async function runCommand(command: vscode.Command | undefined): Promise<void> {
  if (command) {
    await vscode.commands.executeCommand(command.command, ...((command.arguments ?? []) as unknown[]));
  }
}

/** Shows an obstacle with its remedy. Returns whichever of `others` was chosen instead. */
export async function explain(
  { message, remedy, isFault }: Obstacle,
  ...others: vscode.MessageItem[]
): Promise<vscode.MessageItem | undefined> {
  const [text, buttons] = [withoutLinks(message), remedy ? [remedy, ...others] : others];
  const choice = await (isFault
    ? vscode.window.showWarningMessage(text, ...buttons)
    : vscode.window.showInformationMessage(text, ...buttons));
  if (choice !== remedy) {
    return choice;
  }
  await runCommand(remedy);
  return undefined;
}

/** The notifications that nobody asked for. None is shown twice in one window. */
export class Notices {
  private readonly shown = new Set<string>();

  constructor(
    private readonly startupCommand: StartupCommand,
    private readonly globalState: vscode.Memento,
  ) {}

  followKernel(notebook: vscode.NotebookDocument, state: KernelState): void {
    if (state.kind === "attached") {
      this.offerStartupCommand();
    } else if (state.kind !== "denied" || !this.startupCommand.isPresent()) {
      // The startup command attaches without consent, so with it a denial is no fault.
      void this.warn(kernelObstacle(nameOf(notebook), state));
    }
  }

  followReading({ subject, view, obstacle }: Reading): void {
    const stopsNotebook = subject && isNotebook(subject) && (obstacle === UNTRUSTED || obstacle === NO_JUPYTER);
    if (obstacle && (view || stopsNotebook)) {
      void this.warn(obstacle);
    }
  }

  private offerStartupCommand(): void {
    if (this.startupCommand.isPresent() || this.globalState.get<boolean>(OFFER_MADE, false)) {
      return;
    }
    void this.globalState.update(OFFER_MADE, true);
    const message =
      "vramlens is measuring from now on. To measure new kernels from their first cell, add a kernel startup command.";
    void explain({ label: "attached late", message, remedy: ADD_STARTUP_COMMAND });
  }

  private async warn(obstacle: Obstacle): Promise<void> {
    const silenced = `silenced: ${obstacle.label}`;
    if (!obstacle.isFault || this.shown.has(obstacle.message) || this.globalState.get<boolean>(silenced, false)) {
      return;
    }
    this.shown.add(obstacle.message);
    if (await explain(obstacle, SILENCE)) {
      await this.globalState.update(silenced, true);
    }
  }
}
