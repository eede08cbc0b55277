// The text of the kernel startup command, and its place among the user's own in `jupyter.runStartupCommands`.
import { LOADER } from "../bundle";

/**
 * A symbolic link to the bundle, relative to the home folder. The setting is shared by every host that the user
 * connects to, and the extension's folder changes with each version, so the command can name neither.
 */
export const BUNDLE_LINK = ".local/share/vramlens/vscode";

/**
 * Jupyter joins all entries into one cell and sends it to kernels of any language. A single call with a string
 * also parses in R and Julia, so it cannot keep the entries before it from running. It holds no backslash or
 * dollar sign, which Jupyter would rewrite. Resolving the link ties a kernel to one version of the probe.
 */
export const STARTUP_ENTRY =
  `exec("import os, runpy; ` +
  `loader = os.path.realpath(os.path.expanduser('~/${BUNDLE_LINK}/${LOADER}')); ` +
  `os.path.isfile(loader) and runpy.run_path(loader, run_name='vramlens_attach')", dict())`;

/** Jupyter accepts one string in place of the list. */
export type StartupSetting = string | readonly string[] | null | undefined;

function entriesOf(setting: StartupSetting): readonly string[] {
  if (!setting) {
    return [];
  }
  return typeof setting === "string" ? [setting] : setting;
}

export function hasStartupEntry(setting: StartupSetting): boolean {
  return entriesOf(setting).includes(STARTUP_ENTRY);
}

export function withoutStartupEntry(setting: StartupSetting): string[] {
  return entriesOf(setting).filter((entry) => entry !== STARTUP_ENTRY);
}

/** It goes last: a cell magic or a `__future__` import among the user's entries must stay first. */
export function withStartupEntry(setting: StartupSetting): string[] {
  return [...withoutStartupEntry(setting), STARTUP_ENTRY];
}
