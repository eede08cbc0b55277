/** Returns a function that asks for `job` to run: soon, never twice at once, and with a pause between runs. */
export function paced(job: () => Promise<void>, pause = 200): () => void {
  let state: "idle" | "running" | "wanted again" = "idle";
  const run = () => {
    state = "running";
    // A hidden page gets no frames, and so asks the server for nothing.
    requestAnimationFrame(() => void job().finally(() => setTimeout(rest, pause)));
  };
  const rest = () => {
    if (state === "wanted again") {
      run();
    } else {
      state = "idle";
    }
  };
  return () => {
    if (state === "idle") {
      run();
    } else {
      state = "wanted again";
    }
  };
}
