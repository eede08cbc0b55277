// Times since a process's first figure.

/** `2.5 s`, `4:05` or `11:04:05`, with the digits that tell it from a time `step` seconds away. */
export function clock(seconds: number, step: number): string {
  const decimals = Math.min(Math.max(Math.ceil(-Math.log10(step) - 1e-9), 0), 4);
  const rounded = Number(seconds.toFixed(decimals));
  if (rounded < 60) {
    return `${rounded} s`;
  }
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals > 0 ? decimals + 3 : 2, "0");
  return hours > 0 ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** The distances between an axis's ticks that read well on a clock. */
export const CLOCK_STEPS = [
  ...[0.0001, 0.001, 0.01, 0.1].flatMap((step) => [step, 2 * step, 5 * step]),
  ...[1, 60].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12, 24, 48, 120, 240, 720, 2400].map((hours) => hours * 3600),
];
