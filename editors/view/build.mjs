// Builds the standalone entry into the Python package, or into the folder given.
import { readFileSync } from "node:fs";
import process from "node:process";
import { build } from "esbuild";

await build({
  entryPoints: [
    { in: "src/standalone.ts", out: "view" },
    { in: "src/view.css", out: "view" },
  ],
  outdir: process.argv[2] ?? "../../probe/python/vramlens/_view",
  bundle: true,
  minify: true,
  target: "es2022",
  // The script is copied into each report, so uPlot's licence must be in it.
  footer: { js: `/*! Includes uPlot.\n${readFileSync("node_modules/uplot/LICENSE", "utf8")}*/` },
});
