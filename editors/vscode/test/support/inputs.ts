// What the tests take from their surroundings. They run in editors/vscode, as `npm test` arranges.
import * as fs from "node:fs";
import * as path from "node:path";

export const REPOSITORY = path.resolve("../..");
export const ARTIFACTS = path.join(REPOSITORY, "tests/artifacts");

/** Whether to take every screenshot, sharp and in each theme. Otherwise only failures leave one. */
export const TAKES_PICTURES = Boolean(process.env.PICTURES);

function required(variable: string, meaning: string): string {
  const value = process.env[variable];
  if (!value) {
    throw new Error(`Set ${variable} to ${meaning}.`);
  }
  return path.resolve(value);
}

export function kernelPython(): string {
  return required("KERNEL_PYTHON", "a Python that has torch and ipykernel, but not vramlens");
}

export function codeServerPrefix(): string {
  return required("CODE_SERVER_PREFIX", "the folder that holds bin/code-server");
}

export function chromiumPath(): string {
  const onPath = (process.env.PATH ?? "")
    .split(path.delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => path.join(folder, name)))
    .find((candidate) => fs.existsSync(candidate));
  return process.env.CHROMIUM ?? onPath ?? required("CHROMIUM", "a Chromium executable, or put one on PATH");
}

export function vsixPath(): string {
  const { version } = JSON.parse(fs.readFileSync("package.json", "utf8")) as { version: string };
  const vsix = path.join(REPOSITORY, `dist/vramlens-${version}-linux-${process.arch}.vsix`);
  if (!fs.existsSync(vsix)) {
    throw new Error(`${vsix} is missing. Run "make vsix" at the root of the repository.`);
  }
  return vsix;
}
