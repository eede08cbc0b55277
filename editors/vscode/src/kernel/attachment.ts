import { describeError } from "../text";
import { ACCESS_DENIED, type Kernel, type KernelStatus } from "./jupyterApi";
import { type AttachAnswer, type KernelRequests, ProbeError } from "./requests";

/** A failed request cancels the cells queued behind it, so retries must end. */
const MAX_ATTEMPTS = 5;

export type AttachOutcome = AttachAnswer | { kind: "denied" } | { kind: "failed"; cause: string };

/** Progress with one process of the kernel; a restart begins another. */
interface KernelProcess {
  phase: "detached" | "attaching" | "denied" | "settled";
  attempts: number;
}

/** Keeps the probe attached to one Python kernel through its restarts. */
export class KernelAttachment {
  private process: KernelProcess = { phase: "detached", attempts: 0 };
  private readonly statusListener;

  constructor(
    private readonly kernel: Kernel,
    private readonly requests: KernelRequests,
    private readonly loader: string,
    /** Gets undefined when the process that the last outcome was about has gone. */
    private readonly report: (outcome: AttachOutcome | undefined) => void,
  ) {
    this.statusListener = kernel.onDidChangeStatus((status) => void this.follow(status));
  }

  /** To be called regularly: a kernel's start raises no event. */
  async poll(): Promise<void> {
    const { status } = this.kernel;
    if (status === "idle" || status === "busy") {
      await this.attach();
    } else if (status === "unknown" || status === "dead") {
      this.forgetProcess();
    }
  }

  /** No event tells of consent granted later. Jupyter remembers a denial, so asking again shows no dialog. */
  async retryIfDenied(): Promise<void> {
    if (this.process.phase === "denied") {
      this.process = { phase: "detached", attempts: 0 };
      await this.attach();
    }
  }

  dispose(): void {
    this.statusListener.dispose();
    this.forgetProcess();
  }

  private async follow(status: KernelStatus): Promise<void> {
    if (status === "restarting" || status === "autorestarting") {
      // Asking now puts the request ahead of the new process's first cell.
      this.forgetProcess();
      await this.attach();
    } else if (status === "terminating" || status === "dead") {
      this.forgetProcess();
    } else if (status === "idle") {
      await this.retryIfDenied();
    }
  }

  private forgetProcess(): void {
    if (this.process.phase !== "detached") {
      this.report(undefined);
    }
    this.process = { phase: "detached", attempts: 0 };
  }

  private async attach(): Promise<void> {
    const process = this.process;
    if (process.phase !== "detached") {
      return;
    }
    process.phase = "attaching";
    process.attempts += 1;
    const outcome = await this.attempt(process.attempts === MAX_ATTEMPTS);
    if (process !== this.process) {
      return;
    }
    if (outcome) {
      process.phase = outcome.kind === "denied" ? "denied" : "settled";
      this.report(outcome);
    } else {
      process.phase = "detached";
    }
  }

  /** Returns undefined if another attempt is due. */
  private async attempt(isLast: boolean): Promise<AttachOutcome | undefined> {
    let cause = "the kernel did not answer the request to attach";
    try {
      const outcome = await this.requests.attach(this.loader);
      if (outcome) {
        return outcome;
      }
    } catch (error) {
      if (error instanceof Error && error.name === ACCESS_DENIED) {
        return { kind: "denied" };
      }
      if (error instanceof ProbeError) {
        return { kind: "failed", cause: error.message };
      }
      cause = describeError(error);
    }
    return isLast ? { kind: "failed", cause } : undefined;
  }
}
