export function describeError(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Notifications turn `[label](command:…)` into a link that runs the command; outside text must not. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "] (");
}
