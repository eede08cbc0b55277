// What is run in a notebook's kernel. The server extension supplies the Python.

import type { ISessionContext } from "@jupyterlab/apputils";
import { PageConfig } from "@jupyterlab/coreutils";
import { type Kernel, KernelMessage } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";

interface Printed {
  stdout: string;
  /** What follows `vramlens:` on standard error, or an exception. */
  failure: string | undefined;
}

/** Sends the request before it returns. Leaves no history, and cannot cancel the user's queued cells. */
async function run(kernel: Kernel.IKernelConnection, code: string): Promise<Printed> {
  const streams = { stdout: "", stderr: "" };
  const future = kernel.requestExecute({ code, silent: true, store_history: false, stop_on_error: false });
  future.onIOPub = (message) => {
    if (KernelMessage.isStreamMsg(message)) {
      streams[message.content.name] += message.content.text;
    }
  };
  const { content } = await future.done;
  if (content.status !== "ok" && content.status !== "error") {
    // It was queued behind a cell that failed.
    return run(kernel, code);
  }
  const raised = content.status === "error" ? `${content.ename}: ${content.evalue}` : undefined;
  return { stdout: streams.stdout, failure: /^vramlens: (.+)$/m.exec(streams.stderr)?.[1] ?? raised };
}

/** Attaches the probe to each kernel that a notebook gets, ahead of its first cell. */
export class Probe {
  readonly changed = new Signal<this, void>(this);
  /** Why the kernel is not measured. */
  problem: string | null = null;

  constructor(
    private readonly session: ISessionContext,
    private readonly isWanted: () => boolean,
  ) {
    session.kernelChanged.connect(this.attach.bind(this));
    session.statusChanged.connect((_, status) => {
      if (status === "restarting" || status === "autorestarting") {
        // The connection drops all that is queued just after it says so.
        queueMicrotask(this.attach.bind(this));
      }
    });
    this.attach();
  }

  /** Returns what came back, in words. */
  async release(): Promise<string> {
    const kernel = this.session.session?.kernel;
    if (!kernel) {
      return "The notebook has no kernel.";
    }
    return run(kernel, PageConfig.getOption("vramlensRelease")).then(
      ({ failure, stdout }) => failure ?? stdout.trim(),
      () => "Nothing was released: the kernel was restarted or shut down first.",
    );
  }

  attach(): void {
    const kernel = this.session.session?.kernel;
    const language = kernel && this.session.specsManager.specs?.kernelspecs[kernel.name]?.language;
    if (!kernel) {
      this.report("The notebook has no kernel.");
    } else if (language?.toLowerCase() !== "python") {
      this.report("Only Python kernels are measured.");
    } else if (!this.isWanted()) {
      this.report("Measuring is turned off in the settings, under vramlens.");
    } else {
      this.report(null);
      run(kernel, PageConfig.getOption("vramlensAttach")).then(
        ({ failure }) => {
          this.report(failure ? `This kernel is not measured: ${failure}` : null);
        },
        // The kernel has gone, and the next gets a request of its own.
        () => undefined,
      );
    }
  }

  private report(problem: string | null): void {
    this.problem = problem;
    this.changed.emit();
  }
}
