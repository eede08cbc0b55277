// The language server's warnings, questions and progress, as Jupyter's notifications and dialogs.

import { Dialog, Notification, showDialog } from "@jupyterlab/apputils";
import { type MessageConnection, ProgressType } from "vscode-jsonrpc/browser";
import type {
  ShowMessageParams,
  ShowMessageRequestParams,
  WorkDoneProgressBegin,
  WorkDoneProgressCreateParams,
  WorkDoneProgressEnd,
  WorkDoneProgressReport,
} from "vscode-languageserver-protocol";

type Progress = WorkDoneProgressBegin | WorkDoneProgressReport | WorkDoneProgressEnd;

/** A notification cuts off what is longer. */
const LONGEST_NOTIFICATION = 140;

export function showMessages(connection: MessageConnection): void {
  connection.onNotification("window/showMessage", ({ message }: ShowMessageParams) => {
    const callback = () => void showDialog({ title: "vramlens", body: message, buttons: [Dialog.okButton()] });
    const actions = message.length > LONGEST_NOTIFICATION ? [{ label: "Read all", callback }] : [];
    Notification.warning(message, { autoClose: false, actions });
  });
  connection.onRequest("window/showMessageRequest", async ({ message, actions = [] }: ShowMessageRequestParams) => {
    const buttons = [
      Dialog.cancelButton({ label: "Close" }),
      ...actions.map(({ title }) => Dialog.okButton({ label: title })),
    ];
    // It comes up by itself, so a key that was meant for the cell must choose nothing.
    const { button } = await showDialog({ title: "vramlens", body: message, buttons, defaultButton: 0 });
    return actions.find(({ title }) => title === button.label) ?? null;
  });
  connection.onRequest("window/workDoneProgress/create", ({ token }: WorkDoneProgressCreateParams) => {
    showProgress(connection, token);
    return null;
  });
}

function showProgress(connection: MessageConnection, token: string | number): void {
  const cancel = {
    label: "Cancel",
    callback: () => void connection.sendNotification("window/workDoneProgress/cancel", { token }),
  };
  let id: string | undefined;
  let title = "";
  const end = () => {
    if (id) {
      Notification.dismiss(id);
    }
    listeners.forEach((listener) => {
      listener.dispose();
    });
  };
  const told = ({ message }: WorkDoneProgressReport) => [title, message].filter(Boolean).join(": ");
  const follow = (progress: Progress) => {
    if (progress.kind === "begin") {
      title = progress.title;
    } else if (progress.kind === "end") {
      end();
    } else if (id) {
      Notification.update({ id, message: told(progress) });
    } else {
      // Not before the first report: Jupyter drops an update to a notification that it has yet to draw.
      id = Notification.emit(told(progress), "in-progress", { autoClose: false, actions: [cancel] });
    }
  };
  const listeners = [connection.onProgress(new ProgressType<Progress>(), token, follow), connection.onDispose(end)];
}
