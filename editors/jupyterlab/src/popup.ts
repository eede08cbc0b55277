// The one box that explains a line. It is outside the editor, since a cell clips what overflows it.

import { element } from "../../view/src/dom";

/** In milliseconds: how long the pointer must rest before it opens, and be away before it closes. */
const [OPEN_DELAY, CLOSE_DELAY] = [300, 300];
/** In pixels. */
const MARGIN = 8;

export interface Request {
  anchor(): { left: number; top: number; bottom: number } | null;
  content(): Promise<HTMLElement[]>;
}

export class Popup {
  private readonly node = element("div", "vramlens-lab-popup jp-ThemedContainer");
  private timer = 0;
  /** Only the latest request may open it. */
  private wanted: Request | undefined;
  private focusedBefore: HTMLElement | undefined;

  constructor() {
    this.node.role = "dialog";
    this.node.ariaLabel = "vramlens";
    this.node.tabIndex = -1;
    this.node.addEventListener("pointerenter", () => {
      clearTimeout(this.timer);
    });
    this.node.addEventListener("pointerleave", this.closeSoon.bind(this));
    const closeIf = (test: (event: Event) => boolean) => (event: Event) => {
      if (test(event)) {
        this.close();
      }
    };
    const isOutside = (event: Event) => !this.node.contains(event.target as Node);
    const isEscape = (event: Event) => (event as KeyboardEvent).key === "Escape";
    document.addEventListener("pointerdown", closeIf(isOutside), true);
    document.addEventListener("wheel", closeIf(isOutside), { capture: true, passive: true });
    document.addEventListener("keydown", closeIf(isOutside), true);
    this.node.addEventListener("keydown", closeIf(isEscape));
  }

  openSoon(request: Request): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.open(request), OPEN_DELAY);
  }

  /** Unless it was opened from the keyboard. */
  closeSoon(): void {
    clearTimeout(this.timer);
    if (!this.focusedBefore) {
      this.timer = setTimeout(this.close.bind(this), CLOSE_DELAY);
    }
  }

  async openFocused(request: Request): Promise<void> {
    if (await this.open(request)) {
      this.focusedBefore = document.activeElement as HTMLElement;
      (this.node.querySelector<HTMLElement>(".vramlens-lab-button") ?? this.node).focus();
    }
  }

  close(): void {
    clearTimeout(this.timer);
    this.node.remove();
    this.focusedBefore?.focus();
    this.wanted = this.focusedBefore = undefined;
  }

  private async open(request: Request): Promise<boolean> {
    clearTimeout(this.timer);
    this.wanted = request;
    const content = await request.content();
    const anchor = request.anchor();
    if (this.wanted !== request || !anchor || content.length === 0) {
      return false;
    }
    this.node.replaceChildren(...content);
    document.body.append(this.node);
    const { style } = this.node;
    const [above, below] = [anchor.top - MARGIN, window.innerHeight - anchor.bottom - MARGIN];
    const isBelow = this.node.scrollHeight <= below || below > above;
    style.maxHeight = `${isBelow ? below : above}px`;
    style.top = `${isBelow ? anchor.bottom : anchor.top - this.node.offsetHeight}px`;
    style.left = `${Math.max(Math.min(anchor.left, window.innerWidth - this.node.offsetWidth - MARGIN), 0)}px`;
    return true;
  }
}
