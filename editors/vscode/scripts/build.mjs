// Bundles the extension into out/ or, with --tests, the tests and the stand-ins into out/test/.
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import process from "node:process";
import { build } from "esbuild";

const common = {
  bundle: true,
  platform: "node",
  target: "node20",
  external: ["vscode", "playwright-core"],
  loader: { ".py": "text", ".ipynb": "text" },
};

/** Bundling strips the libraries of their licence files, which must still travel with them. */
function licencesOf(inputs) {
  const folders = new Set(inputs.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []));
  return [...folders].sort().map((folder) => {
    const licence = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    return `${folder.split("node_modules/").at(-1)}\n\n${readFileSync(`${folder}/${licence}`, "utf8")}`;
  });
}

if (process.argv.includes("--tests")) {
  rmSync("out/test", { recursive: true, force: true });
  const entryPoints = ["test/*.test.ts", "test/jupyter-stand-in/extension.ts", "test/python-stand-in/extension.ts"];
  await build({ ...common, entryPoints, outdir: "out/test" });
} else {
  const bundles = await Promise.all([
    build({ ...common, entryPoints: ["src/extension.ts"], outdir: "out", metafile: true }),
    build({ bundle: true, target: "es2022", entryPoints: ["webview/panel.ts"], outdir: "out/webview", metafile: true }),
  ]);
  const inputs = bundles.flatMap(({ metafile }) => Object.keys(metafile.inputs));
  writeFileSync("out/THIRD-PARTY-NOTICES.txt", licencesOf(inputs).join("\n\n"));
}
