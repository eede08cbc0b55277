// One window serves all these chapters, since starting VS Code costs more than most of them.
import * as fs from "node:fs";
import * as path from "node:path";
import { editAllDay, findTheLargest } from "./chapters/editing";
import { findTheLeak, fixTheLeak, openExample, restartKernel, surviveChanges } from "./chapters/example";
import { lateKernel } from "./chapters/late";
import { outOfMemory } from "./chapters/outOfMemory";
import { explorePanel } from "./chapters/panel";
import { remoteKernel } from "./chapters/remote";
import { runScript } from "./chapters/script";
import { type Stage, scenario } from "./support/scenario";

const stage: Stage = {
  name: "measuring",
  prepare(server) {
    // Some installers drop file modes.
    fs.chmodSync(path.join(server.extensionFolder, "bundled/bin/vramlens"), 0o644);
  },
};

scenario("from the first run on", stage, async (scene) => {
  const example = await openExample(scene);
  await findTheLeak(scene, example);
  await explorePanel(scene, example);
  await surviveChanges(scene, example);
  await fixTheLeak(scene, example);
  await outOfMemory(scene);
  await restartKernel(scene, example);
  await editAllDay(scene);
  await findTheLargest(scene);
  await runScript(scene);
  await remoteKernel(scene);
  await lateKernel(scene);
});
