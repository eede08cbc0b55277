import { setTimeout as sleep } from "node:timers/promises";
import type { CancellationToken } from "vscode";
import type { Kernel, KernelOutput, KernelStatus } from "./jupyterApi";

/**
 * When a cell fails, the Jupyter extension doubles a waiting request for each cell that it cancels. Behind a long
 * Run All, that stalls every extension or loses the request.
 */
const MOST_CELLS_AHEAD = 5;
const QUIET_MS = 300;

function isAlive(status: KernelStatus): boolean {
  return status === "idle" || status === "busy";
}

/** The cells of one notebook that may be waiting to run. A cancelled cell looks like a queued one, so it overcounts. */
export class Backlog {
  private readonly cells = new Set<object>();
  private changes = 0;

  note(cell: object, hasEnded: boolean): void {
    this.changes += 1;
    if (hasEnded) {
      this.cells.delete(cell);
    } else {
      this.cells.add(cell);
    }
  }

  /** As the kernel's own, but the request joins its queue only once that is short. */
  async *executeCode(kernel: Kernel, code: string, token: CancellationToken): AsyncIterable<KernelOutput> {
    // A restart empties the queue.
    if (!isAlive(kernel.status) || (await this.shortens(kernel))) {
      yield* kernel.executeCode(code, token);
    }
  }

  /** False if the kernel's process ends first. */
  private async shortens(kernel: Kernel): Promise<boolean> {
    const process = { hasEnded: false };
    const listener = kernel.onDidChangeStatus((status) => (process.hasEnded ||= !isAlive(status)));
    while (this.cells.size > MOST_CELLS_AHEAD && !process.hasEnded) {
      const [changes, status] = [this.changes, kernel.status];
      await sleep(QUIET_MS);
      // A kernel is idle between two cells as well, but only for a moment.
      if (status === "idle" && kernel.status === "idle" && changes === this.changes) {
        this.cells.clear();
      }
    }
    listener.dispose();
    return !process.hasEnded;
  }
}
