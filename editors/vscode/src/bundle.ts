import * as fs from "node:fs";
import * as path from "node:path";

/** The script that attaches the probe, relative to the bundle. */
export const LOADER = "vramlens/_bootstrap/load.py";

/** The unpacked wheel that ships inside the extension. */
export class Bundle {
  readonly folder: string;
  readonly loader: string;

  constructor(extensionFolder: string) {
    this.folder = path.join(extensionFolder, "bundled");
    this.loader = path.join(this.folder, LOADER);
  }

  /** Some ways of installing an extension drop file modes, so this restores the server's. */
  executableServer(): string {
    const server = path.join(this.folder, "bin", "vramlens");
    try {
      fs.accessSync(server, fs.constants.X_OK);
    } catch {
      fs.chmodSync(server, 0o755);
    }
    return server;
  }

  /** Points the symbolic link at this bundle in one step, since a kernel may be starting through it. */
  linkFrom(link: string): void {
    const draft = `${link}.${process.pid}`;
    fs.mkdirSync(path.dirname(link), { recursive: true });
    fs.rmSync(draft, { force: true });
    fs.symlinkSync(this.folder, draft);
    fs.renameSync(draft, link);
  }
}
