// Keeps the language server's copy of each open Python notebook and file up to date.

import type { CodeEditor } from "@jupyterlab/codeeditor";
import type { DocumentRegistry } from "@jupyterlab/docregistry";
import type { INotebookModel } from "@jupyterlab/notebook";
import { Signal } from "@lumino/signaling";
import { cellUri, fileUri } from "./paths";
import type { Server } from "./server";

export type NotebookContext = DocumentRegistry.IContext<INotebookModel>;

/** A file or notebook as the server is told of it. */
interface Description {
  /** By URI, in order. */
  texts: Map<string, CodeEditor.IModel>;
  open: [method: string, params: unknown];
  close: [method: string, params: unknown];
  change(uri: string, text: string): [method: string, params: unknown];
}

// The server does not read versions.
const version = 0;
const CODE_CELL = 2;

const item = (uri: string, model: CodeEditor.IModel) => ({
  uri,
  version,
  languageId: "python",
  text: model.sharedModel.getSource(),
});

function describeFile({ path, model }: DocumentRegistry.CodeContext): Description | undefined {
  const uri = fileUri(path);
  if (!path.endsWith(".py")) {
    return undefined;
  }
  return {
    texts: new Map([[uri, model]]),
    open: ["textDocument/didOpen", { textDocument: item(uri, model) }],
    close: ["textDocument/didClose", { textDocument: { uri } }],
    change: (_, text) => ["textDocument/didChange", { textDocument: { uri, version }, contentChanges: [{ text }] }],
  };
}

function describeNotebook({ path, model, sessionContext }: NotebookContext): Description | undefined {
  if (!["python", ""].includes(model.defaultKernelLanguage.toLowerCase())) {
    return undefined;
  }
  const texts = new Map(
    [...model.cells].filter((cell) => cell.type === "code").map((cell) => [cellUri(path, cell.id), cell]),
  );
  const notebook = { uri: fileUri(path), version };
  const cells = [...texts].map(([document, { id }]) => ({ kind: CODE_CELL, document, metadata: { id } }));
  // A copy of a notebook has the same cell ids, so only the kernel tells whose figures are whose.
  const metadata = { kernelId: sessionContext.session?.kernel?.id ?? null };
  const cellTextDocuments = [...texts].map(([uri, cell]) => item(uri, cell));
  const notebookDocument = { ...notebook, notebookType: "jupyter-notebook", metadata, cells };
  return {
    texts,
    open: ["notebookDocument/didOpen", { notebookDocument, cellTextDocuments }],
    // The server closes a notebook's cells with it.
    close: ["notebookDocument/didClose", { notebookDocument: notebook, cellTextDocuments: [] }],
    change: (uri, text) => {
      const textContent = [{ document: { uri, version }, changes: [{ text }] }];
      return ["notebookDocument/didChange", { notebookDocument: notebook, change: { cells: { textContent } } }];
    },
  };
}

export class Documents {
  /** A text, or which texts are open, has changed. */
  readonly edited = new Signal<this, void>(this);
  /** Counts those changes. */
  revision = 0;
  /** Several views of one document share a context. */
  private readonly open = new Map<DocumentRegistry.Context, Description | undefined>();
  private readonly uris = new WeakMap<CodeEditor.IModel, string>();

  constructor(private readonly server: Server) {}

  followFile(context: DocumentRegistry.CodeContext): void {
    this.follow(context, () => describeFile(context), []);
  }

  followNotebook(context: NotebookContext): void {
    const { model, sessionContext } = context;
    const changes = [model.cells.changed, model.metadataChanged, sessionContext.kernelChanged];
    this.follow(context, () => describeNotebook(context), changes);
  }

  uriOf(model: CodeEditor.IModel): string | undefined {
    return this.uris.get(model);
  }

  modelOf(uri: string): CodeEditor.IModel | undefined {
    return [...this.open.values()].map((document) => document?.texts.get(uri)).find(Boolean);
  }

  urisIn(context: DocumentRegistry.Context): string[] {
    return [...(this.open.get(context)?.texts.keys() ?? [])];
  }

  /** After any of `changes`, which are rare, the document is closed and opened afresh. */
  private follow(
    context: DocumentRegistry.Context,
    describe: () => Description | undefined,
    changes: { connect(slot: () => void, receiver: unknown): boolean }[],
  ): void {
    if (this.open.has(context)) {
      return;
    }
    this.open.set(context, undefined);
    const receiver = {};
    let isDue = false;
    // Loading a notebook or pasting cells makes many changes at once.
    const reopenSoon = () => {
      if (!isDue) {
        isDue = true;
        void context.ready.then(() => {
          isDue = false;
          this.replace(context, context.isDisposed ? undefined : describe());
        });
      }
    };
    for (const change of [...changes, context.pathChanged, this.server.started]) {
      change.connect(reopenSoon, receiver);
    }
    context.disposed.connect(() => {
      Signal.disconnectReceiver(receiver);
      this.replace(context, undefined);
    });
    reopenSoon();
  }

  private replace(context: DocumentRegistry.Context, next: Description | undefined): void {
    const before = this.open.get(context);
    if (before) {
      Signal.disconnectReceiver(before);
      this.server.notify(...before.close);
      for (const model of before.texts.values()) {
        this.uris.delete(model);
      }
    }
    if (next) {
      this.server.notify(...next.open);
      for (const [uri, model] of next.texts) {
        this.uris.set(model, uri);
        model.sharedModel.changed.connect((shared, change) => {
          if (change.sourceChange) {
            this.server.notify(...next.change(uri, shared.getSource()));
            this.noteEdit();
          }
        }, next);
      }
    }
    this.open.set(context, next);
    if (context.isDisposed) {
      this.open.delete(context);
    }
    this.noteEdit();
  }

  private noteEdit(): void {
    this.revision++;
    this.edited.emit();
  }
}
