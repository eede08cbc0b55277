// The page inside the GPU Memory panel: the shared timeline, or why there is none.
import { mountTimeline } from "../../view/src/timeline";
import type { Mounted } from "../../view/src/view";
import type { FromPanel, ToPanel } from "../src/views/panelMessages";
import "./panel.css";

declare function acquireVsCodeApi(): { postMessage(message: FromPanel): void };

const extension = acquireVsCodeApi();
const notice = document.body.appendChild(document.createElement("aside"));
const text = notice.appendChild(document.createElement("p"));
const button = notice.appendChild(document.createElement("button"));
const main = document.body.appendChild(document.createElement("main"));
let shown: { process: number; timeline: Mounted } | undefined;

function mount(process: number): Mounted {
  return mountTimeline(main, {
    onReveal(target) {
      extension.postMessage({ type: "reveal", target });
    },
    onRange(range) {
      extension.postMessage({ type: "range", process, range });
    },
  });
}

function show({ view, message = "", remedy = "" }: ToPanel): void {
  notice.hidden = !message;
  text.textContent = message;
  button.hidden = !remedy;
  button.textContent = remedy;
  if (shown?.process !== view?.id) {
    shown?.timeline.dispose();
    shown = view && { process: view.id, timeline: mount(view.id) };
  }
  if (view) {
    shown?.timeline.show(view);
  }
}

notice.hidden = true;
button.addEventListener("click", () => {
  extension.postMessage({ type: "remedy" });
});
window.addEventListener("message", (event: MessageEvent<ToPanel>) => {
  show(event.data);
});
extension.postMessage({ type: "ready" });
