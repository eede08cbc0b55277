// The Python that attaches the probe to a running kernel, and the meaning of what it prints.

export type AttachOutcome =
  { kind: "attached" } | { kind: "denied" } | { kind: "remote" } | { kind: "failed"; cause: string };

const LOADER_RAN = "vramlens-loader-ran";
const LOADER_MISSING = "vramlens-loader-missing";

/** An ASCII literal on one line, whatever the text holds. */
function pythonString(text: string): string {
  const escape = (character: string) => `\\U${(character.codePointAt(0) ?? 0).toString(16).padStart(8, "0")}`;
  return `"${text.replace(/[^ -~]|["\\]/gu, escape)}"`;
}

/** Binds no name, yields no `Out` value and does not raise: an error would cancel the user's queued cells. */
export function attachCode(loader: string): string {
  const path = pythonString(loader);
  return [
    `if __import__("os").path.isfile(${path}):`,
    `    __import__("runpy").run_path(${path}, run_name="vramlens_attach") and None`,
    `    __import__("builtins").print("${LOADER_RAN}")`,
    `else:`,
    `    __import__("builtins").print("${LOADER_MISSING}")`,
  ].join("\n");
}

/** Returns undefined if there is no sign that the code ran. */
export function readOutcome(stdout: string, stderr: string): AttachOutcome | undefined {
  const cause = /^vramlens: (.+)$/m.exec(stderr)?.[1];
  if (cause !== undefined) {
    return { kind: "failed", cause };
  }
  if (stdout.includes(LOADER_MISSING)) {
    return { kind: "remote" };
  }
  return stdout.includes(LOADER_RAN) ? { kind: "attached" } : undefined;
}
