// One finding with its fixes, as the popup and the panel show it.

import type { Diagnostic } from "vscode-languageserver-protocol";
import { button, element, withCode } from "../../view/src/dom";
import type { Target } from "../../view/src/view";
import type { Fixes } from "./fixes";

const PREFERRED = "vramlens-lab-preferred";

export interface FindingHost {
  fixes: Fixes;
  reveal(target: Target): void;
}

export function severityOf({ severity }: Diagnostic): string {
  return severity === 1 ? "error" : severity === 2 ? "warning" : "information";
}

function link(target: Target, text: string, host: FindingHost): HTMLElement {
  const made = button("vramlens-lab-link", "", host.reveal.bind(host, target));
  made.append(...withCode(text));
  return made;
}

async function fixButtons(uri: string, diagnostic: Diagnostic, { fixes }: FindingHost): Promise<HTMLElement[]> {
  return (await fixes.of(uri, diagnostic)).map(({ title, isPreferred }) => {
    const className = isPreferred ? `vramlens-lab-button ${PREFERRED}` : "vramlens-lab-button";
    return button(className, title, () => void fixes.apply(uri, diagnostic, title));
  });
}

function card(diagnostic: Diagnostic, actions: HTMLElement[]): HTMLElement {
  const rule = element("span", "vramlens-lab-rule", `${diagnostic.code ?? ""}`);
  const message = element("div", "", ...withCode(diagnostic.message as string), " ", rule);
  return element("div", `vramlens-lab-finding vramlens-lab-${severityOf(diagnostic)}`, message, ...actions);
}

/** For beside its line: with the lines that it involves, and every fix. */
export async function findingCard(uri: string, diagnostic: Diagnostic, host: FindingHost): Promise<HTMLElement> {
  const related = (diagnostic.relatedInformation ?? []).map(({ location, message }) =>
    link({ uri: location.uri, line: location.range.start.line }, message, host),
  );
  return card(diagnostic, [...related, ...(await fixButtons(uri, diagnostic, host))]);
}

/** For a list: with the way to its line, and the best fix. */
export async function findingSummary(uri: string, diagnostic: Diagnostic, host: FindingHost): Promise<HTMLElement> {
  const best = (await fixButtons(uri, diagnostic, host)).filter((fix) => fix.classList.contains(PREFERRED));
  return card(diagnostic, [link({ uri, line: diagnostic.range.start.line }, "Go to the line", host), ...best]);
}
