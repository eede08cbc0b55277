import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { setImmediate as settle, setTimeout as sleep } from "node:timers/promises";
import { Backlog } from "../src/kernel/backlog";
import type { Kernel, KernelOutput, KernelStatus } from "../src/kernel/jupyterApi";
import { KernelRequests } from "../src/kernel/requests";

/** Has that many cells queued, and counts the requests that reach it. */
class QueuedKernel implements Kernel {
  readonly language = "python";
  readonly backlog = new Backlog();
  readonly cells: object[];
  requests = 0;
  listener: ((status: KernelStatus) => unknown) | undefined;

  constructor(
    cellCount: number,
    public status: KernelStatus = "busy",
  ) {
    this.cells = Array.from({ length: cellCount }, () => ({}));
    for (const cell of this.cells) {
      this.backlog.note(cell, false);
    }
  }

  onDidChangeStatus(listener: (status: KernelStatus) => unknown) {
    this.listener = listener;
    return { dispose: () => (this.listener = undefined) };
  }

  async *executeCode(): AsyncIterable<KernelOutput> {
    this.requests += 1;
    yield await settle({ items: [] });
  }

  ask(): Promise<unknown> {
    return new KernelRequests({ executeCode: (code, token) => this.backlog.executeCode(this, code, token) }).release();
  }
}

describe("Backlog", () => {
  it("lets a request join a short queue, or go ahead of a restarting kernel's cells", async () => {
    for (const kernel of [new QueuedKernel(3), new QueuedKernel(30, "restarting")]) {
      void kernel.ask();
      await settle();
      assert.equal(kernel.requests, 1);
    }
  });

  it("holds a request until most cells have run", async () => {
    const kernel = new QueuedKernel(30);
    const asked = kernel.ask();
    await sleep(700);
    assert.equal(kernel.requests, 0);
    for (const cell of kernel.cells.slice(3)) {
      kernel.backlog.note(cell, true);
    }
    await asked;
    assert.deepEqual([kernel.requests, kernel.listener], [1, undefined]);
  });

  it("takes the cells for cancelled if the kernel stays idle", async () => {
    const kernel = new QueuedKernel(30, "idle");
    await kernel.ask();
    assert.equal(kernel.requests, 1);
  });

  it("drops a held request on a restart", async () => {
    const kernel = new QueuedKernel(30);
    const asked = kernel.ask();
    await settle();
    kernel.listener?.("restarting");
    kernel.listener?.("idle");
    await asked;
    assert.equal(kernel.requests, 0);
  });
});
