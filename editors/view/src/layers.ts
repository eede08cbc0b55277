// The parts of a device's memory, as the plot, its legend and its tooltip name them.

import { element } from "./dom";
import type { DeviceView, Layers } from "./view";

/** From the bottom of the stack. */
export const LAYERS = ["tensors", "cache", "outside", "others"] as const;
export type Layer = (typeof LAYERS)[number];

const NAMES = { tensors: "tensors", cache: "cache", outside: "outside PyTorch", others: "other processes" };

/** Where `layer` ends, on top of those below it. */
export function top(layers: Layers, layer: Layer): number {
  return LAYERS.slice(0, LAYERS.indexOf(layer) + 1).reduce((sum, each) => sum + (layers[each] ?? 0), 0);
}

/** A swatch, name and figure for each layer that is measured. */
export function figures(device: DeviceView, layers: Layers, format: (bytes: number) => string): HTMLElement[] {
  return LAYERS.flatMap((layer) => {
    const bytes = layers[layer];
    if (bytes === null || (device.id === "cpu" && layer !== "tensors")) {
      return [];
    }
    const sampled = device.estimated || layer === "outside" || layer === "others";
    const figure = element("b", "", `${sampled ? "≈" : ""}${format(bytes)}`);
    const swatch = element("i", `vramlens-swatch vramlens-${layer}`);
    return element("span", "vramlens-figure", swatch, `${NAMES[layer]} `, figure);
  });
}
