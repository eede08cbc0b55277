import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import { type AttachOutcome, KernelAttachment } from "../src/kernel/attachment";
import { ACCESS_DENIED, type Kernel, type KernelOutput, type KernelStatus } from "../src/kernel/jupyterApi";
import { ANSWER_MIME, KernelRequests } from "../src/kernel/requests";

type Answer = KernelOutput[] | Error | Promise<KernelOutput[]>;

function output(mime: string, text: string): KernelOutput {
  return { items: [{ mime, data: Buffer.from(text) }] };
}

const STDERR = "application/vnd.code.notebook.stderr";
const RAN = [output(ANSWER_MIME, '{"value": {"kind": "attached"}}')];
const DENIED = Object.assign(new Error("revoked"), { name: ACCESS_DENIED });

/** Gives its answers in turn, then repeats the last. */
class ScriptedKernel implements Kernel {
  readonly language = "python";
  status: KernelStatus = "idle";
  requests = 0;
  readonly outcomes: AttachOutcome[] = [];
  private listener?: (status: KernelStatus) => unknown;
  private readonly attachment: KernelAttachment;

  constructor(private readonly answers: Answer[]) {
    const report = (outcome?: AttachOutcome) => outcome && this.outcomes.push(outcome);
    this.attachment = new KernelAttachment(this, new KernelRequests(this), "load.py", report);
  }

  onDidChangeStatus(listener: (status: KernelStatus) => unknown) {
    this.listener = listener;
    return { dispose: () => undefined };
  }

  async *executeCode(): AsyncIterable<KernelOutput> {
    const answer = await (this.answers[this.requests++] ?? this.answers.at(-1) ?? []);
    if (answer instanceof Error) {
      throw answer;
    }
    yield* answer;
  }

  async becomes(status: KernelStatus): Promise<void> {
    this.status = status;
    this.listener?.(status);
    await settle();
  }

  async isPolled(times: number): Promise<void> {
    for (let poll = 0; poll < times; poll++) {
      void this.attachment.poll();
      await settle();
    }
  }
}

describe("KernelAttachment", () => {
  it("waits for a starting kernel, then asks once", async () => {
    const kernel = new ScriptedKernel([RAN]);
    kernel.status = "starting";
    await kernel.isPolled(10);
    assert.equal(kernel.requests, 0);
    kernel.status = "busy";
    await kernel.isPolled(10);
    assert.deepEqual([kernel.requests, kernel.outcomes], [1, [{ kind: "attached" }]]);
  });

  it("asks again after an error, and after an interrupt drops the request", async () => {
    const kernel = new ScriptedKernel([new Error("no connection"), [], RAN]);
    await kernel.isPolled(10);
    assert.deepEqual([kernel.requests, kernel.outcomes], [3, [{ kind: "attached" }]]);
  });

  it("gives up on a kernel that keeps failing, with the cause", async () => {
    const kernel = new ScriptedKernel([new Error("SyntaxError")]);
    await kernel.isPolled(20);
    assert.deepEqual([kernel.requests, kernel.outcomes], [5, [{ kind: "failed", cause: "SyntaxError" }]]);
  });

  it("reports the probe's own reason, even when it arrives in pieces", async () => {
    const pieces = [output(STDERR, "vramlens: Python 3.9"), output(STDERR, " is too old\n"), ...RAN];
    const kernel = new ScriptedKernel([pieces]);
    await kernel.isPolled(10);
    assert.deepEqual([kernel.requests, kernel.outcomes], [1, [{ kind: "failed", cause: "Python 3.9 is too old" }]]);
  });

  for (const restart of ["restarting", "autorestarting"] as const) {
    it(`asks at once on ${restart}, though an earlier request is still queued`, async () => {
      const kernel = new ScriptedKernel([new Promise(() => undefined), RAN]);
      await kernel.isPolled(10);
      await kernel.becomes(restart);
      assert.deepEqual([kernel.requests, kernel.outcomes], [2, [{ kind: "attached" }]]);
    });
  }

  it("leaves a dead kernel alone, and attaches to its successor", async () => {
    const kernel = new ScriptedKernel([RAN]);
    await kernel.isPolled(1);
    await kernel.becomes("dead");
    await kernel.isPolled(10);
    assert.equal(kernel.requests, 1);
    kernel.status = "idle";
    await kernel.isPolled(10);
    assert.equal(kernel.requests, 2);
  });

  it("after a denial, asks again only when a cell has run", async () => {
    const kernel = new ScriptedKernel([DENIED, RAN]);
    await kernel.isPolled(10);
    assert.deepEqual(kernel.outcomes, [{ kind: "denied" }]);
    await kernel.becomes("busy");
    await kernel.becomes("idle");
    assert.deepEqual(kernel.outcomes, [{ kind: "denied" }, { kind: "attached" }]);
  });
});
