// One finding with its fixes, as the popup and the panel show it.

import type { Diagnostic } from "vscode-languageserver-protocol";
import { button, element } from "../../view/src/dom";
import type { Target } from "../../view/src/view";
import type { Fixes } from "./fixes";

export interface FindingHost {
  fixes: Fixes;
  reveal(target: Target): void;
}

export function severityOf({ severity }: Diagnostic): string {
  return severity === 1 ? "error" : severity === 2 ? "warning" : "information";
}

/** Messages put code between backticks. */
function withCode(message: Diagnostic["message"]): (Node | string)[] {
  const text = typeof message === "string" ? message : message.value;
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", "", part) : part));
}

export async function findingCard(uri: string, diagnostic: Diagnostic, host: FindingHost): Promise<HTMLElement> {
  const link = (target: Target, text: string) => button("vramlens-lab-link", text, host.reveal.bind(host, target));
  const { line } = diagnostic.range.start;
  const related = (diagnostic.relatedInformation ?? []).map(({ location, message }) => {
    const place = link({ uri: location.uri, line: location.range.start.line }, "");
    place.append(...withCode(message));
    return element("li", "", place);
  });
  const fixes = (await host.fixes.of(uri, diagnostic)).map(({ title, isPreferred }) => {
    const apply = () => void host.fixes.apply(uri, diagnostic, title);
    const fix = button(`vramlens-lab-button ${isPreferred ? "vramlens-lab-preferred" : ""}`, "", apply);
    fix.append(...withCode(title));
    return fix;
  });
  return element(
    "div",
    `vramlens-lab-finding vramlens-lab-${severityOf(diagnostic)}`,
    element("div", "", ...withCode(diagnostic.message), " ", link({ uri, line }, `${diagnostic.code ?? ""}`)),
    element("ul", "", ...related),
    element("div", "vramlens-lab-buttons", ...fixes),
  );
}
