"""Stands for a second window of an editor: it has a server and a kernel of its own, and runs a cell."""

import os
import sys

from support.editor import Editor, Notebook, eventually
from support.kernel import Kernel

editor, kernel = Editor(os.environ), Kernel(os.environ, ".")
notebook = Notebook(editor, sys.argv[1])
kernel.attach()
kernel.run(notebook)
eventually(lambda: editor.request("vramlens/view", textDocument={"uri": notebook.uri}), bool)
print("shown there", flush=True)
sys.stdin.read()
kernel.close()
editor.close()
