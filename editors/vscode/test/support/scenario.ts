import { it } from "node:test";
import { CodeServer } from "./codeServer";
import { TAKES_PICTURES } from "./inputs";
import { Workbench } from "./workbench";

const THEMES = {
  dark: { setting: "Dark Modern", className: "vs-dark" },
  light: { setting: "Light Modern", className: "vs" },
  contrast: { setting: "Default High Contrast", className: "hc-black" },
  "contrast-light": { setting: "Default High Contrast Light", className: "hc-light" },
};
type Theme = keyof typeof THEMES;

/** Webviews hear of a new theme after the window has. */
const REPAINT_MS = 700;

export interface Scene {
  readonly server: CodeServer;
  readonly workbench: Workbench;
  /** A subtest that leaves a screenshot if it fails. Steps build on each other, so a failure ends the scenario. */
  readonly step: (title: string, body: () => Promise<void>) => Promise<void>;
  readonly setTheme: (theme: Theme) => Promise<void>;
  /** Screenshots in dark, light and any other themes named, if pictures are wanted. */
  readonly picture: (name: string, ...otherThemes: Theme[]) => Promise<void>;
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
    const step: Scene["step"] = async (stepTitle, body) => {
      const outcome = { passed: false };
      await test.test(stepTitle, async () => {
        await body();
        outcome.passed = true;
      });
      if (!outcome.passed) {
        await workbench?.screenshot(`${stage.name}-failure`);
        throw new Error(`Stopped after the step that failed: ${stepTitle}`);
      }
    };
    try {
      stage.prepare(server);
      const opened = (workbench = await Workbench.open(await server.start()));
      const setTheme: Scene["setTheme"] = async (theme) => {
        server.setWorkspaceSettings({ "workbench.colorTheme": THEMES[theme].setting });
        await opened.page.locator(`.monaco-workbench.${THEMES[theme].className}`).waitFor();
      };
      const picture: Scene["picture"] = async (name, ...otherThemes) => {
        for (const theme of TAKES_PICTURES ? (["light", ...otherThemes, "dark"] as const) : []) {
          await setTheme(theme);
          await opened.page.waitForTimeout(REPAINT_MS);
          await opened.screenshot(`${name}-${theme}`);
        }
      };
      await play({ server, workbench: opened, step, setTheme, picture });
    } finally {
      await workbench?.close();
      await server.stop();
    }
  });
}
