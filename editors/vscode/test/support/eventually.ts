import { setTimeout as sleep } from "node:timers/promises";

/** Only a failing test waits this long. */
export const PATIENCE_MS = 60_000;
/** How long a gesture has to show its effect, before it is made again. */
export const GESTURE_MS = 4000;

/** Repeats the check until it stops throwing, and throws its last error if it never does. */
export async function eventually<T>(check: () => T | Promise<T>, patience = PATIENCE_MS): Promise<T> {
  const deadline = Date.now() + patience;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) {
        throw error;
      }
    }
    await sleep(100);
  }
}
