// Runs the Python that the extension sends in real IPython, against a loader that only reports how it was run.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import { after, describe, it } from "node:test";
import { attachCode, readOutcome } from "../src/attachCode";
import { Bundle } from "../src/bundle";
import { BUNDLE_LINK, STARTUP_ENTRY, withoutStartupEntry, withStartupEntry } from "../src/startupEntries";
import { kernelPython } from "./support/inputs";

const RUN_CELL = `
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(ast_node_interactivity="all")
names = set(shell.user_ns)
result = shell.run_cell(sys.stdin.read())
result.raise_error()
assert result.result is None, result.result
assert set(shell.user_ns) == names, set(shell.user_ns) - names
`;

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "vramlens-code-"));
after(() => {
  fs.rmSync(scratch, { recursive: true });
});

/** Fails if the code raises, has a value or leaves a name behind. */
function runCell(code: string, home = scratch): { stdout: string; stderr: string } {
  const env = { ...process.env, HOME: home };
  const { status, stdout, stderr } = spawnSync(kernelPython(), ["-c", RUN_CELL], {
    input: code,
    env,
    encoding: "utf8",
  });
  assert.equal(status, 0, stdout + stderr);
  return { stdout, stderr };
}

function bundleWithLoader(folder: string, source: string): Bundle {
  const bundle = new Bundle(path.join(scratch, folder));
  fs.mkdirSync(path.dirname(bundle.loader), { recursive: true });
  fs.writeFileSync(bundle.loader, source);
  return bundle;
}

describe("the late attach", () => {
  it("runs the loader from any path", () => {
    const bundle = bundleWithLoader(`it's "odd" \\new\n\${HOME} é\u2028😀`, "print(__name__)");
    const { stdout, stderr } = runCell(attachCode(bundle.loader));
    assert.match(stdout, /^vramlens_attach$/m);
    assert.deepEqual(readOutcome(stdout, stderr), { kind: "attached" });
  });

  it("recognises a kernel that cannot see the extension's files", () => {
    const { stdout, stderr } = runCell(attachCode(path.join(scratch, "elsewhere/load.py")));
    assert.deepEqual(readOutcome(stdout, stderr), { kind: "remote" });
  });
});

describe("the startup command", () => {
  it("runs the loader of the version linked last, and is silent once that is uninstalled", () => {
    const home = path.join(scratch, "o'home");
    const source = "print(__name__, __file__)";
    const upgraded = bundleWithLoader("0.2.0", source);
    bundleWithLoader("0.1.0", source).linkFrom(path.join(home, BUNDLE_LINK));
    upgraded.linkFrom(path.join(home, BUNDLE_LINK));
    assert.equal(runCell(STARTUP_ENTRY, home).stdout, `vramlens_attach ${fs.realpathSync(upgraded.loader)}\n`);

    fs.rmSync(upgraded.folder, { recursive: true });
    assert.deepEqual(runCell(STARTUP_ENTRY, home), { stdout: "", stderr: "" });
  });

  it("is silent on a machine that never had vramlens", () => {
    assert.deepEqual(runCell(STARTUP_ENTRY), { stdout: "", stderr: "" });
  });

  it("holds nothing that Jupyter rewrites", () => {
    assert.doesNotMatch(STARTUP_ENTRY, /[\\$\n]/);
  });

  it("is added once, after the user's entries in either form", () => {
    assert.deepEqual(withStartupEntry(""), [STARTUP_ENTRY]);
    assert.deepEqual(withStartupEntry("a\\nb"), ["a\\nb", STARTUP_ENTRY]);
    assert.deepEqual(withStartupEntry(["a", STARTUP_ENTRY, "b"]), ["a", "b", STARTUP_ENTRY]);
  });

  it("is removed without the user's own mention of vramlens", () => {
    assert.deepEqual(withoutStartupEntry(["%load_ext vramlens", STARTUP_ENTRY]), ["%load_ext vramlens"]);
  });
});
