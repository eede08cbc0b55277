import { it } from "node:test";
import { CodeServer } from "./codeServer";
import { Workbench } from "./workbench";

export interface Scene {
  readonly server: CodeServer;
  readonly workbench: Workbench;
  /** A subtest that leaves a screenshot if it fails. Steps build on each other, so a failure ends the scenario. */
  readonly step: (title: string, body: () => Promise<void>) => Promise<void>;
}

export interface Stage {
  /** Names the logs and screenshots. */
  readonly name: string;
  readonly settings?: Record<string, unknown>;
  /** Writes files before VS Code starts. */
  readonly prepare: (server: CodeServer) => void;
}

/** A test in a fresh installation of VS Code. */
export function scenario(title: string, stage: Stage, play: (scene: Scene) => Promise<void>): void {
  it(title, async (test) => {
    const server = new CodeServer(stage.name, stage.settings);
    let workbench: Workbench | undefined;
    let failed = false;
    const step: Scene["step"] = (stepTitle, body) =>
      test.test(stepTitle, { skip: failed && "an earlier step failed" }, async () => {
        try {
          await body();
        } catch (error) {
          failed = true;
          await workbench?.screenshot(`${stage.name}-failure`);
          throw error;
        }
      });
    try {
      stage.prepare(server);
      workbench = await Workbench.open(await server.start());
      await play({ server, workbench, step });
    } finally {
      await workbench?.close();
      await server.stop();
    }
  });
}
