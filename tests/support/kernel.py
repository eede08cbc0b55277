"""A real ipykernel, sent the requests that VS Code sends."""

import tempfile
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager


class Kernel:
    def __init__(self, env, cwd):
        self._folder = tempfile.TemporaryDirectory()
        self.manager = KernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            transport="ipc",
            ip=str(Path(self._folder.name, "kernel")),
        )
        self.manager.start_kernel(env={**env, "IPYTHONDIR": self._folder.name}, cwd=str(cwd))
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=120)

    def start(self, code, cell_id=None, in_history=True):
        content = {"code": code, "silent": False, "store_history": in_history, "allow_stdin": False}
        content["stop_on_error"] = False
        request = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id} if cell_id else {})
        self.client.shell_channel.send(request)
        return request["header"]["msg_id"]

    def output(self, code, cell_id=None):
        """What the code prints, whether or not it raises."""
        return "".join(content.get("text", "") for _, content in self.outputs(code, cell_id, bool(cell_id)))

    def outputs(self, code, cell_id=None, in_history=True):
        """The kind and content of each thing that it puts out."""
        request, found = self.start(code, cell_id, in_history), []
        while self.client.get_shell_msg(timeout=120)["msg_type"] != "execute_reply":
            pass
        while True:
            message = self.client.get_iopub_msg(timeout=120)
            if message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    return found
                if message["msg_type"] not in ("status", "execute_input"):
                    found.append((message["msg_type"], message["content"]))

    def finish(self):
        reply = self.client.get_shell_msg(timeout=120)
        if reply["msg_type"] != "execute_reply":
            return self.finish()
        assert reply["content"]["status"] == "ok", reply["content"]

    def attach(self):
        self.start("%load_ext vramlens", in_history=False)
        self.finish()

    def run(self, notebook, *cells):
        for uri in cells or notebook.cells:
            self.start(notebook.texts[uri], uri)
            self.finish()

    def close(self):
        if self.manager.has_kernel:
            self.client.stop_channels()
            self.manager.shutdown_kernel(now=True)
        self._folder.cleanup()
