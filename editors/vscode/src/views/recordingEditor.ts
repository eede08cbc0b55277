import * as vscode from "vscode";
import type { Server } from "../server";
import { describeError, nameOf } from "../text";

function errorPage(message: string): string {
  const text = message.replace(/[&<]/g, (character) => `&#${character.charCodeAt(0)};`);
  return `<!doctype html><meta http-equiv="Content-Security-Policy" content="default-src 'none'"><p role="alert">${text}`;
}

/** Shows a recording as the server's report, a page that brings its own content security policy. */
export function registerRecordingEditor(server: Server): vscode.Disposable {
  const provider: vscode.CustomReadonlyEditorProvider = {
    openCustomDocument: (uri) => ({ uri, dispose: () => undefined }),
    async resolveCustomEditor(recording, { webview }) {
      webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [] };
      webview.html = await server
        .recordingPage(recording.uri)
        .catch((error: unknown) => errorPage(`vramlens cannot show ${nameOf(recording)}: ${describeError(error)}`));
    },
  };
  return vscode.window.registerCustomEditorProvider("vramlens.recording", provider, {
    webviewOptions: { enableFindWidget: true, retainContextWhenHidden: true },
  });
}
