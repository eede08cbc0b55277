import * as vscode from "vscode";
import type { Server } from "../server";
import { RECORDING_EDITOR } from "../subject";
import { describeError, nameOf } from "../text";

function errorPage(message: string): string {
  const text = message.replace(/[&<]/g, (character) => `&#${character.charCodeAt(0)};`);
  return `<!doctype html><meta http-equiv="Content-Security-Policy" content="default-src 'none'"><p role="alert">${text}`;
}

/** Left alone, the page would follow the system's colour scheme. */
function inCurrentTheme(page: string): string {
  const { kind } = vscode.window.activeColorTheme;
  const isDark = kind === vscode.ColorThemeKind.Dark || kind === vscode.ColorThemeKind.HighContrast;
  return page.replace('content="light dark"', `content="${isDark ? "dark" : "light"}"`);
}

/** Shows a recording as the server's report, a page that brings its own content security policy. */
export function registerRecordingEditor(server: Server): vscode.Disposable {
  const provider: vscode.CustomReadonlyEditorProvider = {
    openCustomDocument: (uri) => ({ uri, dispose: () => undefined }),
    async resolveCustomEditor(recording, panel) {
      const { webview } = panel;
      const page = server
        .recordingPage(recording.uri)
        .catch((error: unknown) => errorPage(`vramlens cannot show ${nameOf(recording)}: ${describeError(error)}`));
      const show = async () => {
        webview.html = inCurrentTheme(await page);
      };
      const listener = vscode.window.onDidChangeActiveColorTheme(show);
      panel.onDidDispose(() => void listener.dispose());
      webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [] };
      await show();
    },
  };
  return vscode.window.registerCustomEditorProvider(RECORDING_EDITOR, provider, {
    webviewOptions: { enableFindWidget: true, retainContextWhenHidden: true },
  });
}
