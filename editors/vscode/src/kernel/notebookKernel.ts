import type { LogOutputChannel } from "vscode";
import type { Server } from "../server";
import { type AttachOutcome, KernelAttachment } from "./attachment";
import type { Backlog } from "./backlog";
import type { Kernel } from "./jupyterApi";
import { Relay } from "./relay";
import { KernelRequests } from "./requests";

export type KernelState = AttachOutcome | { kind: "none" | "queued" } | { kind: "notPython"; language: string };

export interface Surroundings {
  readonly loader: string;
  readonly server: Server;
  readonly log: LogOutputChannel;
}

/** One notebook's kernel: whether it is measured, and the way that its figures take. */
export class NotebookKernel {
  private readonly attachment: KernelAttachment | undefined;
  private readonly requests: KernelRequests;
  private outcome: AttachOutcome | undefined;
  /** Only while the process is out of the server's reach. */
  relay: Relay | undefined;

  constructor(
    readonly api: Kernel,
    backlog: Backlog,
    { loader, server, log }: Surroundings,
  ) {
    this.requests = new KernelRequests({ executeCode: (code, token) => backlog.executeCode(api, code, token) });
    if (api.language.toLowerCase() === "python") {
      this.attachment = new KernelAttachment(api, this.requests, loader, (outcome) => {
        this.outcome = outcome;
        this.relay?.end();
        this.relay = outcome?.kind === "relayed" ? new Relay(this.requests, server, log, outcome.entries) : undefined;
        void this.relay?.update();
      });
    }
  }

  get state(): KernelState {
    if (!this.attachment) {
      return { kind: "notPython", language: this.api.language };
    }
    return this.outcome ?? { kind: this.api.status === "busy" ? "queued" : "none" };
  }

  poll(): void {
    // Not awaited: the request may wait for hours behind this notebook's cells.
    void this.attachment?.poll();
  }

  retryIfDenied(): void {
    void this.attachment?.retryIfDenied();
  }

  /** Returns what came back, or undefined if the request was dropped. */
  async release(): Promise<string | undefined> {
    const report = await this.requests.release();
    void this.relay?.update();
    return report;
  }

  dispose(): void {
    this.attachment?.dispose();
  }
}
