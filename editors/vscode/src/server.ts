import { execFile } from "node:child_process";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { DidChangeConfigurationNotification, LanguageClient, RevealOutputChannelOn } from "vscode-languageclient/node";
import type { Bundle } from "./bundle";
import { describeError, withoutLinks } from "./text";

const DOCUMENTS = ["file", "untitled", "vscode-notebook-cell"].map((scheme) => ({ scheme, language: "python" }));

function serverSettings() {
  return { minimumHintMiB: vscode.workspace.getConfiguration("vramlens").get<number>("minimumHintMiB", 1) };
}

/** The language server's process, and the client that talks to it. */
export class Server {
  private client: LanguageClient | undefined;
  private lastRestart = Promise.resolve();
  private restartQueued = false;

  constructor(
    private readonly bundle: Bundle,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  /** Starts the server afresh. Requests coalesce: one runs, and at most one waits. */
  restart(): Promise<void> {
    if (!this.restartQueued) {
      this.restartQueued = true;
      this.lastRestart = this.lastRestart.then(async () => {
        this.restartQueued = false;
        await this.stopClient();
        await this.startClient().catch((error: unknown) => void this.reportFailure(error));
      });
    }
    return this.lastRestart;
  }

  async stop(): Promise<void> {
    await this.lastRestart;
    await this.stopClient();
  }

  async sendSettings(): Promise<void> {
    await this.lastRestart;
    if (this.client?.isRunning()) {
      const settings = { vramlens: serverSettings() };
      await this.client.sendNotification(DidChangeConfigurationNotification.type, { settings });
    }
  }

  private async startClient(): Promise<void> {
    const configured = vscode.workspace.getConfiguration("vramlens").get<string>("serverPath", "");
    const command = configured || this.bundle.executableServer();
    // A program that cannot run fails here with its cause; the client would raise several vaguer messages.
    const { stdout: version } = await promisify(execFile)(command, ["--version"], { timeout: 30_000 });
    this.log.info(`Starting ${version.trim()} from ${command}`);
    this.client = new LanguageClient(
      "vramlens",
      "vramlens",
      { command, args: ["server"] },
      {
        documentSelector: DOCUMENTS,
        initializationOptions: serverSettings,
        outputChannel: this.log,
        revealOutputChannelOn: RevealOutputChannelOn.Never,
      },
    );
    await this.client.start();
  }

  private async stopClient(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    try {
      await client?.dispose();
    } catch (error) {
      this.log.warn(`The server did not stop cleanly: ${describeError(error)}`);
    }
  }

  private async reportFailure(error: unknown): Promise<void> {
    this.log.error(describeError(error));
    const message = `vramlens could not start its server: ${describeError(error)}. Check vramlens.serverPath.`;
    if (await vscode.window.showErrorMessage(withoutLinks(message), "Open Settings")) {
      await vscode.commands.executeCommand("workbench.action.openSettings", "vramlens.serverPath");
    }
  }
}
