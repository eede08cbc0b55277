import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Bundle } from "../bundle";
import { JUPYTER_EXTENSION } from "./jupyterApi";
import {
  BUNDLE_LINK,
  hasStartupEntry,
  type StartupSetting,
  withoutStartupEntry,
  withStartupEntry,
} from "./startupEntries";
import { describeError } from "../text";

const SETTING = "jupyter.runStartupCommands";

function readSetting(): StartupSetting {
  return vscode.workspace.getConfiguration().get(SETTING);
}

async function writeSetting(entries: string[]): Promise<void> {
  const value = entries.length > 0 ? entries : undefined;
  await vscode.workspace.getConfiguration().update(SETTING, value, vscode.ConfigurationTarget.Global);
}

/** The opt-in that attaches the probe as a kernel starts, before its first cell. */
export class StartupCommand {
  private readonly link = path.join(os.homedir(), BUNDLE_LINK);

  constructor(
    private readonly bundle: Bundle,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  isPresent(): boolean {
    return hasStartupEntry(readSetting());
  }

  async add(): Promise<void> {
    if (!vscode.extensions.getExtension(JUPYTER_EXTENSION)) {
      void vscode.window.showWarningMessage(`Install the Jupyter extension (${JUPYTER_EXTENSION}) first.`);
      return;
    }
    this.bundle.linkFrom(this.link);
    await writeSetting(withStartupEntry(readSetting()));
    void vscode.window.showInformationMessage("vramlens will measure new kernels from their first cell.");
  }

  async remove(): Promise<void> {
    if (this.isPresent()) {
      await writeSetting(withoutStartupEntry(readSetting()));
    }
    fs.rmSync(this.link, { force: true });
    void vscode.window.showInformationMessage(`vramlens has no startup command in ${SETTING} now.`);
  }

  /** Needed after an upgrade, and on a host that has only received the setting. */
  refreshLink(): void {
    try {
      if (this.isPresent()) {
        this.bundle.linkFrom(this.link);
      }
    } catch (error) {
      this.log.warn(`The startup command will not find the probe: ${describeError(error)}`);
    }
  }
}
