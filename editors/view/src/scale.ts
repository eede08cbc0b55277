// Which sizes a plot's height spans.

import { top } from "./layers";
import type { Point } from "./view";

export const SCALES = { process: "Fit this process", capacity: "Whole device", tensors: "Magnify tensors" };
export type Scale = keyof typeof SCALES;

const SMALLEST_SPAN = 4096;

export function span(scale: Scale, points: Point[], capacity: number | null): [number, number] {
  const highest = (of: (point: Point) => number) => points.reduce((most, point) => Math.max(most, of(point)), 0);
  if (scale === "tensors") {
    const high = highest((point) => point.tensors);
    const low = points.reduce((least, point) => Math.min(least, point.tensors), high);
    const margin = Math.max((high - low) / 10, high / 2000, SMALLEST_SPAN);
    return [Math.max(low - margin, 0), high + margin];
  }
  const own = highest((point) => top(point, "outside"));
  const all = highest((point) => top(point, "others"));
  const device = Math.max(capacity ?? 0, all);
  // Other processes and the capacity are shown whole only while that leaves this process half of the height.
  const shown = scale === "capacity" ? device : ([device, all].find((bytes) => bytes <= 2 * own) ?? own);
  return [0, Math.max(shown * 1.04, SMALLEST_SPAN)];
}
