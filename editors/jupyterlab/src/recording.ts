// Opens a `.vramlens` recording as its report.

import { ABCWidgetFactory, type DocumentRegistry, DocumentWidget } from "@jupyterlab/docregistry";
import { Widget } from "@lumino/widgets";
import { element } from "../../view/src/dom";
import { icon } from "./panel";
import { fileUri } from "./paths";
import type { Server } from "./server";

const FILE_TYPE = "vramlens-recording";

class Report extends Widget {
  private page = "";

  constructor(
    private readonly server: Server,
    private readonly context: DocumentRegistry.Context,
  ) {
    super();
    this.addClass("vramlens-lab-report");
    server.started.connect(() => void (this.page || this.load()), this);
    context.fileChanged.connect(() => void this.load(), this);
    void this.load();
  }

  override dispose(): void {
    URL.revokeObjectURL(this.page);
    super.dispose();
  }

  private async load(): Promise<void> {
    try {
      const params = { uri: fileUri(this.context.localPath) };
      const report = await this.server.request<{ html: string }>("vramlens/recording", params);
      this.node.replaceChildren(report ? this.frame(report.html) : element("p", "", this.server.problem ?? ""));
    } catch (error) {
      this.node.replaceChildren(element("p", "", (error as Error).message));
    }
  }

  private frame(html: string): HTMLElement {
    const frame = element("iframe", "");
    frame.title = "vramlens report";
    // A recording may come from anyone, so its page gets an origin of its own, away from Jupyter's.
    frame.sandbox.add("allow-scripts");
    URL.revokeObjectURL(this.page);
    // With `srcdoc`, a link within the page would lead to Jupyter's address.
    frame.src = this.page = URL.createObjectURL(new Blob([html], { type: "text/html;charset=utf-8" }));
    return frame;
  }
}

export function registerRecordings(registry: DocumentRegistry, server: Server): void {
  class Factory extends ABCWidgetFactory<DocumentWidget<Report>> {
    protected createNewWidget(context: DocumentRegistry.Context): DocumentWidget<Report> {
      const widget = new DocumentWidget({ content: new Report(server, context), context });
      widget.title.icon = icon;
      return widget;
    }
  }
  const displayName = "vramlens Recording";
  registry.addFileType({ name: FILE_TYPE, displayName, extensions: [".vramlens"], fileFormat: "base64", icon });
  const types = { fileTypes: [FILE_TYPE], defaultFor: [FILE_TYPE] };
  registry.addWidgetFactory(new Factory({ name: displayName, modelName: "base64", readOnly: true, ...types }));
}
