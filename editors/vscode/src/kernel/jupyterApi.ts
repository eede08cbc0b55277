// The part of the Jupyter extension's stable API that vramlens uses. Reading a proposed property throws for
// third parties, so these objects must never be copied, spread or logged.
import type { CancellationToken, Uri } from "vscode";

export const JUPYTER_EXTENSION = "ms-toolsai.jupyter";
export const NOTEBOOK_TYPES = ["jupyter-notebook", "interactive"];

/** The name of the error that `executeCode` throws without the user's consent. */
export const ACCESS_DENIED = "vscode.jupyter.apiAccessRevoked";

export type KernelStatus =
  "unknown" | "starting" | "idle" | "busy" | "terminating" | "restarting" | "autorestarting" | "dead";

export interface KernelOutput {
  readonly items: readonly { readonly mime: string; readonly data: Uint8Array }[];
}

export interface Kernel {
  readonly language: string;
  readonly status: KernelStatus;
  onDidChangeStatus(listener: (status: KernelStatus) => unknown): { dispose(): unknown };
  /** Waits behind queued cells. Ends without output or error if an interrupt or restart empties the queue. */
  executeCode(code: string, token: CancellationToken): AsyncIterable<KernelOutput>;
}

export interface JupyterApi {
  readonly kernels: { getKernel(notebook: Uri): Thenable<Kernel | undefined> };
}
