// The cursor on a plot, moved by the pointer or the keyboard, and its tooltip.

import type { Picture } from "./chart";
import { element } from "./dom";
import { describe, destination, markersOf, type Moment, momentAt } from "./moment";
import type { Range, Target } from "./view";

export interface Actions {
  reveal(target: Target): void;
  zoom(range: Range | null): void;
  /** The cursor has come or gone. */
  onInspecting(): void;
}

export const KEYS =
  "Drag to zoom, click to go to the line. Keys: ← → Page Up, Page Down, Home and End move, " +
  "F and Shift+F step through findings, Enter goes to the line, + and − zoom, 0 resets.";

/** In pixels: how far the pointer reaches for a point and for a marker, and may slip during a click. */
const [POINT_REACH, MARKER_REACH, SLIP] = [3, 7, 4];

export class Inspector {
  private readonly line = element("div", "vramlens-cursor");
  private readonly tooltip = element("div", "vramlens-tooltip");
  /** The pointer's position is kept as a part of the width, so that it is still right after a zoom. */
  private cursor: { part: number } | { time: number } | null = null;
  private pressedAt = 0;

  constructor(
    private readonly box: HTMLElement,
    private readonly area: HTMLElement,
    private readonly picture: () => Picture,
    private readonly actions: Actions,
  ) {
    this.line.hidden = this.tooltip.hidden = true;
    this.tooltip.role = "status";
    area.append(this.line);
    box.append(this.tooltip);
    const point = (event: PointerEvent) => {
      const { left, width } = area.getBoundingClientRect();
      this.move({ part: (event.clientX - left) / width });
    };
    const leave = () => {
      this.move(null);
    };
    area.addEventListener("pointermove", point);
    area.addEventListener("pointerleave", leave);
    area.addEventListener("pointerdown", (event) => {
      this.pressedAt = event.clientX;
      point(event);
    });
    area.addEventListener("pointerup", (event) => {
      if (event.button === 0 && Math.abs(event.clientX - this.pressedAt) < SLIP) {
        this.reveal();
      }
    });
    box.addEventListener("blur", leave);
    box.addEventListener("keydown", (event) => {
      const action = event.ctrlKey || event.metaKey || event.altKey ? undefined : this.actionOf(event.key);
      if (action) {
        event.preventDefault();
        event.stopPropagation();
        action();
      }
    });
  }

  get active(): boolean {
    return this.cursor !== null;
  }

  draw(): void {
    const moment = this.moment();
    this.line.hidden = this.tooltip.hidden = !moment;
    if (!moment) {
      return;
    }
    const { view, device, range } = this.picture();
    const step = this.secondsPerPixel();
    const content = describe(view, device, moment, step);
    // A screen reader would read it out again at each update.
    if (content.map((part) => part.textContent).join("") !== this.tooltip.textContent) {
      this.tooltip.replaceChildren(...content);
    }
    this.area.classList.toggle("vramlens-leads", Boolean(destination(view, moment)?.target));
    const x = (moment.time - range[0]) / step;
    this.line.style.left = `${x}px`;
    this.placeTooltip(this.area.offsetLeft + x);
  }

  /** Beside the cursor; under the plot where that is narrow; and over the legend too where it is short. */
  private placeTooltip(x: number): void {
    const { offsetWidth: width, offsetHeight: height, style } = this.tooltip;
    const box = this.box.getBoundingClientRect();
    const beside = [x + 12, x - 12 - width].find((left) => left >= 0 && left + width <= box.width);
    const under = beside === undefined && box.bottom + height <= window.innerHeight;
    style.left = `${beside ?? 0}px`;
    style.top = `${under ? box.height : Math.max(Math.min(20, box.height - height), -box.top)}px`;
  }

  private move(cursor: typeof this.cursor): void {
    const wasActive = this.active;
    this.cursor = cursor;
    if (wasActive !== this.active) {
      this.actions.onInspecting();
    }
    this.draw();
  }

  private secondsPerPixel(): number {
    const [from, to] = this.picture().range;
    return (to - from) / Math.max(this.area.clientWidth, 1);
  }

  private moment(): Moment | undefined {
    const { view, device, range } = this.picture();
    const step = this.secondsPerPixel();
    if (this.cursor && "part" in this.cursor) {
      const time = range[0] + this.cursor.part * (range[1] - range[0]);
      return momentAt(view, device, time, POINT_REACH * step, MARKER_REACH * step);
    }
    return this.cursor ? momentAt(view, device, this.cursor.time, 0, 0) : undefined;
  }

  private reveal(): void {
    const moment = this.moment();
    const target = moment && destination(this.picture().view, moment)?.target;
    if (target) {
      this.actions.reveal(target);
    }
  }

  private actionOf(key: string): (() => void) | undefined {
    const { view, device, range } = this.picture();
    const [from, to] = range;
    const now = this.moment()?.time;
    const points = device.points.map((point) => point.time);
    const findings = markersOf(view, device).map((marker) => marker.time);
    const after = (times: number[]) => times.filter((time) => (now === undefined ? time >= from : time > now));
    const before = (times: number[]) => times.filter((time) => (now === undefined ? time <= to : time < now));
    const centre = now ?? (from + to) / 2;
    const go = (wanted: number) => () => {
      if (Number.isFinite(wanted)) {
        const time = Math.min(Math.max(wanted, 0), view.duration);
        if (time < from || time > to) {
          this.actions.zoom([time - (to - from) / 2, time + (to - from) / 2]);
        }
        this.move({ time });
      }
    };
    const zoom = (factor: number) => () => {
      this.actions.zoom([centre - (centre - from) * factor, centre + (to - centre) * factor]);
    };
    const actions: Record<string, () => void> = {
      ArrowRight: go(Math.min(...after(points))),
      ArrowLeft: go(Math.max(...before(points))),
      PageDown: go(centre + (to - from) / 10),
      PageUp: go(centre - (to - from) / 10),
      Home: go(from),
      End: go(to),
      f: go(Math.min(...after(findings))),
      F: go(Math.max(...before(findings))),
      "+": zoom(0.5),
      "=": zoom(0.5),
      "-": zoom(2),
      "0": this.actions.zoom.bind(this.actions, null),
      Enter: this.reveal.bind(this),
      Escape: this.move.bind(this, null),
    };
    return actions[key];
  }
}
