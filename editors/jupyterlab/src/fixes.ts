// Fetches and applies quick fixes.

import { Notification } from "@jupyterlab/apputils";
import type { CodeAction, Diagnostic, Position } from "vscode-languageserver-protocol";
import type { Documents } from "./documents";
import type { Server } from "./server";

/** A position past the end of its line, or of the text, means that end. */
export function offsetOf(text: string, { line, character }: Position): number {
  const lines = text.split("\n");
  const start = lines.slice(0, line).reduce((sum, before) => sum + before.length + 1, 0);
  return Math.min(start + Math.min(character, lines[line]?.length ?? 0), text.length);
}

export class Fixes {
  constructor(
    private readonly server: Server,
    private readonly documents: Documents,
  ) {}

  async of(uri: string, diagnostic: Diagnostic): Promise<CodeAction[]> {
    const params = { textDocument: { uri }, range: diagnostic.range, context: { diagnostics: [diagnostic] } };
    const actions = await this.server.request<CodeAction[]>("textDocument/codeAction", params);
    return (actions ?? []).filter((action) => action.diagnostics?.some(({ code }) => code === diagnostic.code));
  }

  /** Asks for the edits afresh: a button may be older than the text. */
  async apply(uri: string, diagnostic: Diagnostic, title: string): Promise<void> {
    const { revision } = this.documents;
    const changes = (await this.of(uri, diagnostic)).find((action) => action.title === title)?.edit?.changes;
    if (!changes || revision !== this.documents.revision) {
      Notification.warning("vramlens: the code has changed, so the fix was not applied.", { autoClose: 5000 });
      return;
    }
    for (const [edited, edits] of Object.entries(changes)) {
      const shared = this.documents.modelOf(edited)?.sharedModel;
      const text = shared?.getSource() ?? "";
      const lastFirst = edits
        .map(({ range, newText }) => ({ from: offsetOf(text, range.start), to: offsetOf(text, range.end), newText }))
        .sort((one, other) => one.from - other.from)
        .reverse();
      shared?.transact(() => {
        for (const { from, to, newText } of lastFirst) {
          shared.updateSource(from, to, newText);
        }
      });
    }
  }
}
