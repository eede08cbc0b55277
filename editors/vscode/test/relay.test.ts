import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import { Relay } from "../src/kernel/relay";

/** A relay whose kernel answers `all` or `news`, after whatever `mishap` does. */
function setUp(opening?: string) {
  const state = { received: [] as (string | null)[], mishap: (): unknown => true };
  const kernel = {
    async relay(fromStart: boolean) {
      const { mishap } = state;
      state.mishap = () => true;
      await settle();
      return mishap() === undefined ? undefined : fromStart ? "all" : "news";
    },
  };
  const server = {
    relay(_kernel: string, entries: string | null) {
      state.received.push(entries);
      return Promise.resolve();
    },
  };
  return { state, relay: new Relay(kernel, server, { warn: () => undefined }, opening) };
}

describe("Relay", () => {
  it("sends what came with the attach, then news, with one request for many cells", async () => {
    const { state, relay } = setUp("opening");
    await relay.update();
    await Promise.all([relay.update(), relay.update(), relay.update()]);
    assert.deepEqual(state.received, ["opening", "news"]);
  });

  const mishaps: Record<string, () => unknown> = { dropped: () => undefined, failed: () => assert.fail() };
  for (const [name, mishap] of Object.entries(mishaps)) {
    it(`starts over after a ${name} request`, async () => {
      const { state, relay } = setUp();
      await relay.update();
      state.mishap = mishap;
      await relay.update();
      await relay.update();
      assert.deepEqual(state.received, ["all", "all"]);
    });
  }

  it("keeps news meant for the old server from a new one", async () => {
    const { state, relay } = setUp();
    await relay.update();
    state.mishap = () => relay.resend();
    await relay.update();
    await relay.update();
    assert.deepEqual(state.received, ["all", "all"]);
  });

  it("sends nothing after the end", async () => {
    const { state, relay } = setUp();
    state.mishap = () => {
      relay.end();
      return true;
    };
    await relay.update();
    assert.deepEqual(state.received, [null]);
  });
});
