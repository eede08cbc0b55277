import * as vscode from "vscode";
import { attachCode } from "./attachCode";
import { AttachNotices } from "./attachNotices";
import { Bundle } from "./bundle";
import { KernelWatcher } from "./kernelWatcher";
import { Server } from "./server";
import { StartupCommand } from "./startupCommand";

let server: Server | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  if (process.platform !== "linux") {
    explainUnsupportedPlatform(context);
    return;
  }

  const log = vscode.window.createOutputChannel("vramlens", { log: true });
  const bundle = new Bundle(context.extensionPath);
  const startupCommand = new StartupCommand(bundle, log);
  const notices = new AttachNotices(startupCommand, context.globalState, log);
  const attachRequest = { code: attachCode(bundle.loader), token: new vscode.CancellationTokenSource().token };
  server = new Server(bundle, log);

  context.subscriptions.push(
    log,
    new KernelWatcher(attachRequest, log, notices.report.bind(notices)),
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
