// Writes the VSIX for this machine's platform to dist/ at the root of the repository.
import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import process from "node:process";
import { createVSIX } from "@vscode/vsce";

function fail(reason) {
  process.stderr.write(`Cannot package the extension: ${reason}\n`);
  process.exit(1);
}

if (process.platform !== "linux") {
  fail("vramlens supports only Linux.");
}
for (const part of ["bundled/bin/vramlens", "bundled/vramlens/_bootstrap/load.py"]) {
  if (!existsSync(part)) {
    fail(`${part} is missing. Run "make vsix" at the root of the repository.`);
  }
}

const { version } = JSON.parse(readFileSync("package.json", "utf8"));
const target = `linux-${process.arch}`;
mkdirSync("../../dist", { recursive: true });
// vsce takes no file from outside the extension's folder.
copyFileSync("../../LICENSE", "LICENSE");
try {
  await createVSIX({
    packagePath: `../../dist/vramlens-${version}-${target}.vsix`,
    target,
    dependencies: false,
    allowMissingRepository: true,
    // The Marketplace shows only pictures that are on the web. A release says where this folder is.
    baseContentUrl: process.env.README_BASE_URL,
    rewriteRelativeLinks: process.env.README_BASE_URL !== undefined,
  });
} finally {
  rmSync("LICENSE");
}
