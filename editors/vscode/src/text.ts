import * as path from "node:path";
import type { Uri } from "vscode";

export function describeError(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function nameOf(document: { uri: Uri }): string {
  return path.posix.basename(document.uri.path);
}

/** Notifications turn `[label](command:…)` into a link that runs the command; outside text must not. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "] (");
}
