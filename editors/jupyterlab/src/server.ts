// The language server, behind Jupyter's websocket: one JSON-RPC message in each frame.

import { Notification } from "@jupyterlab/apputils";
import { PageConfig, URLExt } from "@jupyterlab/coreutils";
import type { ServerConnection } from "@jupyterlab/services";
import { Signal } from "@lumino/signaling";
import type { Diagnostic, PublishDiagnosticsParams, ShowMessageParams } from "vscode-languageserver-protocol";

interface Message {
  id?: number | string;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { message: string };
}

/** In milliseconds. */
const [FIRST_RETRY, LONGEST_RETRY] = [250, 10_000];

export class Server {
  /** A new server has started, and knows of no document. */
  readonly started = new Signal<this, void>(this);
  /** Hints, diagnostics, views or `problem` may have changed. */
  readonly changed = new Signal<this, void>(this);
  readonly diagnostics = new Map<string, Diagnostic[]>();
  /** Why there is no server just now. */
  problem: string | null = "Starting the vramlens server…";

  private socket: WebSocket | undefined;
  private readonly waiting = new Map<Message["id"], (answer: Message) => void>();
  private lastId = 0;
  private retry = FIRST_RETRY;

  constructor(private readonly jupyter: ServerConnection.ISettings) {}

  connect(): void {
    if (!PageConfig.getOption("vramlensRoot")) {
      this.problem = "The vramlens server extension is not running. Restart Jupyter after installing vramlens.";
      this.changed.emit();
      return;
    }
    const { wsUrl, token, appendToken } = this.jupyter;
    const query = appendToken && token ? URLExt.objectToQueryString({ token }) : "";
    const socket = (this.socket = new this.jupyter.WebSocket(URLExt.join(wsUrl, "vramlens/lsp") + query));
    socket.onopen = this.initialize.bind(this);
    socket.onmessage = (event: MessageEvent<string>) => {
      this.receive(JSON.parse(event.data) as Message);
    };
    socket.onclose = (event) => {
      this.lose(event.reason || "Jupyter refused the connection to vramlens, or cannot be reached.");
    };
  }

  /** Dropped while there is no server: the next is told everything afresh. */
  notify(method: string, params: unknown): void {
    if (!this.problem) {
      this.send({ method, params });
    }
  }

  /** Null while there is no server. */
  async request<Result>(method: string, params: unknown): Promise<Result | null> {
    const answer = this.problem ? {} : await this.ask(method, params);
    if (answer.error) {
      throw new Error(answer.error.message);
    }
    return (answer.result ?? null) as Result | null;
  }

  private send(message: Message): void {
    this.socket?.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
  }

  private ask(method: string, params: unknown): Promise<Message> {
    return new Promise((resolve) => {
      this.waiting.set(++this.lastId, resolve);
      this.send({ id: this.lastId, method, params });
    });
  }

  private async initialize(): Promise<void> {
    const capabilities = {
      workspace: { inlayHint: { refreshSupport: true } },
      textDocument: { inlayHint: { resolveSupport: { properties: ["tooltip"] } } },
    };
    if ((await this.ask("initialize", { capabilities, initializationOptions: { views: true } })).result) {
      this.problem = null;
      this.notify("initialized", {});
      this.started.emit();
      this.changed.emit();
    }
  }

  private receive(message: Message): void {
    const { id, method, params } = message;
    if (method === undefined) {
      this.waiting.get(id)?.(message);
      this.waiting.delete(id);
      return;
    }
    if (id !== undefined) {
      this.send({ id, result: null });
    }
    if (method === "textDocument/publishDiagnostics") {
      const { uri, diagnostics } = params as PublishDiagnosticsParams;
      this.diagnostics.set(uri, diagnostics);
    } else if (method === "window/showMessage") {
      Notification.warning((params as ShowMessageParams).message, { autoClose: false });
    }
    this.changed.emit();
  }

  private lose(cause: string): void {
    this.problem = `${cause} Trying again…`;
    for (const resolve of this.waiting.values()) {
      resolve({});
    }
    this.waiting.clear();
    this.diagnostics.clear();
    this.changed.emit();
    // Never reset, so that a server that dies of what it is sent is not restarted in a tight loop.
    setTimeout(this.connect.bind(this), this.retry);
    this.retry = Math.min(2 * this.retry, LONGEST_RETRY);
  }
}
