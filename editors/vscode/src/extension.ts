import * as vscode from "vscode";
import { Bundle } from "./bundle";
import { openExample } from "./example";
import { Figures } from "./figures";
import { StartupCommand } from "./kernel/startupCommand";
import { KernelWatcher } from "./kernel/watcher";
import { Notices } from "./notices";
import { registerRelease } from "./release";
import { registerRunFile } from "./runFile";
import { Server } from "./server";
import { registerHoldersTree } from "./views/holdersTree";
import { registerRecordingEditor } from "./views/recordingEditor";
import { registerCellStatus, registerWindowStatus } from "./views/statusBars";
import { registerTimelinePanel } from "./views/timelinePanel";

let server: Server | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  if (process.platform !== "linux") {
    explainUnsupportedPlatform(context);
    return;
  }

  const log = vscode.window.createOutputChannel("vramlens", { log: true });
  const bundle = new Bundle(context.extensionPath);
  const startupCommand = new StartupCommand(bundle, log);
  const notices = new Notices(startupCommand, context.globalState);
  server = new Server(bundle, log);
  const kernels = new KernelWatcher({ loader: bundle.loader, server, log });
  const figures = new Figures(server, kernels);

  context.subscriptions.push(
    log,
    kernels,
    figures,
    kernels.onDidChangeState((notebook) => {
      const state = kernels.stateOf(notebook);
      notices.followKernel(notebook, state);
      if (state.kind === "attached" || state.kind === "relayed") {
        // Completes a step of the walkthrough.
        void vscode.commands.executeCommand("setContext", "vramlens.hasAttached", true);
      }
    }),
    figures.onDidChange(() => {
      notices.followReading(figures.reading);
    }),
    registerWindowStatus(figures),
    registerCellStatus(figures),
    registerTimelinePanel(figures, server, context.extensionUri),
    registerHoldersTree(figures, server),
    registerRecordingEditor(server),
    registerRelease(figures, kernels),
    registerRunFile(server, figures),
    vscode.commands.registerCommand("vramlens.openExample", openExample),
    vscode.commands.registerCommand("vramlens.openWalkthrough", () =>
      vscode.commands.executeCommand("workbench.action.openWalkthrough", `${context.extension.id}#start`),
    ),
    vscode.commands.registerCommand("vramlens.showLog", () => {
      log.show();
    }),
    vscode.commands.registerCommand("vramlens.manageAccess", () => kernels.manageAccess()),
    vscode.commands.registerCommand("vramlens.addStartupCommand", () => startupCommand.add()),
    vscode.commands.registerCommand("vramlens.removeStartupCommand", () => startupCommand.remove()),
    vscode.commands.registerCommand("vramlens.restartServer", () => server?.restart()),
    vscode.workspace.onDidGrantWorkspaceTrust(() => server?.restart()),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration("jupyter.runStartupCommands")) {
        startupCommand.refreshLink();
      }
      if (change.affectsConfiguration("vramlens.serverPath")) {
        await server?.restart();
      } else if (change.affectsConfiguration("vramlens")) {
        await server?.sendSettings();
      }
    }),
  );

  startupCommand.refreshLink();
  await server.restart();
}

export async function deactivate(): Promise<void> {
  await server?.stop();
}

function explainUnsupportedPlatform(context: vscode.ExtensionContext): void {
  const explain = () =>
    void vscode.window.showWarningMessage(
      "vramlens runs only on Linux. Open the notebook on a Linux host through Remote-SSH, WSL or a container.",
    );
  const manifest = context.extension.packageJSON as { contributes: { commands: { command: string }[] } };
  for (const { command } of manifest.contributes.commands) {
    context.subscriptions.push(vscode.commands.registerCommand(command, explain));
  }
  explain();
}
