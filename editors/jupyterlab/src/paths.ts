// Between Jupyter's paths, which start at its root folder, and the language server's URIs.

import { PageConfig } from "@jupyterlab/coreutils";

const root = () => PageConfig.getOption("vramlensRoot").replace(/\/?$/, "/");

export function fileUri(path: string): string {
  return `file://${(root() + path).split("/").map(encodeURIComponent).join("/")}`;
}

export function cellUri(notebookPath: string, cellId: string): string {
  return `${fileUri(notebookPath).replace("file://", "jupyter-cell:")}#${encodeURIComponent(cellId)}`;
}

/** The file that has the text, unless that is outside the root folder. */
export function pathOf(uri: string): string | undefined {
  const absolute = decodeURIComponent(new URL(uri).pathname);
  return absolute.startsWith(root()) ? absolute.slice(root().length) : undefined;
}
