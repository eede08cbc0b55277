// For pages with no server behind them, the HTML report and cell outputs. A page may run this many times.

import { mountTimeline } from "./timeline";
import type { Target, View } from "./view";

const REVEALED = "vramlens-revealed";

function onReveal(target: Target): void {
  for (const earlier of document.querySelectorAll(`.${REVEALED}`)) {
    earlier.classList.remove(REVEALED);
  }
  const line = document.getElementById(target.uri.replace(/^#/, ""));
  line?.classList.add(REVEALED);
  line?.scrollIntoView({ block: "center" });
}

for (const parent of document.querySelectorAll<HTMLElement>("[data-vramlens-view]")) {
  if (!parent.querySelector(".vramlens-timeline")) {
    const view = JSON.parse(parent.dataset.vramlensView ?? "") as View;
    // What was there stands in for the plot where scripts do not run.
    parent.replaceChildren();
    mountTimeline(parent, { onReveal, onRange: () => undefined }).show(view);
  }
}
