// Sizes in binary units.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"] as const;

function inUnit(bytes: number): [number, string] {
  let [value, unit] = [bytes, 0];
  while (Math.round(value) >= 1024 && unit + 1 < UNITS.length) {
    [value, unit] = [value / 1024, unit + 1];
  }
  return [value, UNITS[unit] ?? ""];
}

/** A whole number, or one decimal below 10: `418 MiB`, `3.8 GiB`. The same as protocol/src/size.rs. */
export function size(bytes: number): string {
  const [value, unit] = inUnit(bytes);
  return `${value < 10 ? Math.round(value * 10) / 10 : Math.round(value)} ${unit}`;
}

/** With the digits that tell it from a size `step` bytes away: `40.19 GiB`. */
export function fineSize(bytes: number, step = bytes / 500): string {
  const [value, unit] = inUnit(bytes);
  const decimals = bytes === 0 ? 0 : Math.ceil(-Math.log10((step * value) / bytes));
  return `${Number(value.toFixed(Math.min(Math.max(decimals, 2), 6)))} ${unit}`;
}
