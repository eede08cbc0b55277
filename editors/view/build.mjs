// Builds the standalone entry into the Python package.
import { readFileSync } from "node:fs";
import { build } from "esbuild";

await build({
  entryPoints: [
    { in: "src/standalone.ts", out: "view" },
    { in: "src/view.css", out: "view" },
  ],
  outdir: "../../probe/python/vramlens/_view",
  bundle: true,
  minify: true,
  target: "es2022",
  // The script is copied into each report, so uPlot's licence must be in it.
  footer: { js: `/*! Includes uPlot.\n${readFileSync("node_modules/uplot/LICENSE", "utf8")}*/` },
});
