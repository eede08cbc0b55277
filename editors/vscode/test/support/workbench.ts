import assert from "node:assert/strict";
import * as path from "node:path";
import { type Browser, chromium, type Locator, type Page } from "playwright-core";
import { PATIENCE_MS } from "./eventually";
import { ARTIFACTS, chromiumPath } from "./inputs";

/** The editor draws spaces as non-breaking ones, and pads hints with hair spaces. */
export function plainSpaces(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}

async function waitForExtensions(page: Page): Promise<void> {
  await page.locator(".statusbar-item", { hasText: "Jupyter" }).waitFor();
}

/** A VS Code window in Chromium, worked as a user would. */
export class Workbench {
  private constructor(
    private readonly browser: Browser,
    readonly page: Page,
  ) {}

  static async open(address: string): Promise<Workbench> {
    // The browser has no use for a simulated GPU that the kernel may be given.
    const env = { ...process.env, LD_PRELOAD: "" };
    const browser = await chromium.launch({ executablePath: chromiumPath(), env, args: ["--disable-gpu"] });
    try {
      const page = await browser.newPage({ viewport: { width: 1100, height: 830 }, deviceScaleFactor: 2 });
      page.setDefaultTimeout(PATIENCE_MS);
      await page.goto(address);
      await waitForExtensions(page);
      return new Workbench(browser, page);
    } catch (error) {
      await browser.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    await this.browser.close();
  }

  /** Starts the extensions afresh. Unsaved outputs are dropped first, or the browser would ask about them. */
  async reload(): Promise<void> {
    await this.runCommand("View: Revert and Close Editor");
    await Promise.all([this.page.waitForEvent("load"), this.runCommand("Developer: Reload Window")]);
    await waitForExtensions(this.page);
  }

  async runCommand(title: string): Promise<void> {
    await this.pick("F1", `>${title}`, title);
  }

  async openFile(name: string): Promise<void> {
    await this.pick("Control+P", name, name);
  }

  async answerDialog(button: string): Promise<void> {
    await this.page.locator(".monaco-dialog-box").getByRole("button", { name: button }).click();
  }

  async answerNotification(button: string): Promise<void> {
    await this.inNotificationCentre((centre) => centre.getByRole("button", { name: button }).click());
  }

  /** Reads the notification centre, which unlike the toasts lets nothing expire. */
  async expectNotifications(...expected: RegExp[]): Promise<void> {
    if (expected.length > 0) {
      // Not polled for: VS Code can list a notification twice if it arrives while the centre opens or closes.
      await this.page.locator(".statusbar .codicon-bell-dot").waitFor();
    }
    const messages = await this.inNotificationCentre((centre) =>
      centre.locator(".notification-list-item-message").allTextContents(),
    );
    assert.equal(messages.length, expected.length, `Notifications: ${JSON.stringify(messages)}`);
    expected.forEach((pattern, index) => {
      assert.match(plainSpaces(messages[index] ?? ""), pattern);
    });
  }

  async screenshot(name: string): Promise<void> {
    await this.page.screenshot({ path: path.join(ARTIFACTS, `vscode-${name}.png`), animations: "disabled" });
  }

  private async pick(key: string, query: string, label: string): Promise<void> {
    const picker = this.page.locator(".quick-input-widget");
    await this.page.keyboard.press(key);
    await picker.locator("input[type=text]").fill(query);
    await picker.locator(".label-name").getByText(label, { exact: true }).first().click();
    // Left where it is, the pointer would raise the tooltip of whatever lay under the list.
    await this.page.mouse.move(800, 15);
  }

  private async inNotificationCentre<T>(use: (centre: Locator) => Promise<T>): Promise<T> {
    const centre = this.page.locator(".notifications-center.visible");
    await this.runCommand("Notifications: Show Notifications");
    await centre.waitFor();
    const result = await use(centre);
    await this.page.keyboard.press("Escape");
    return result;
  }
}
