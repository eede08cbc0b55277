"""Carries LSP between a browser's websocket and a `vramlens server` of its own, a message to a frame."""

from __future__ import annotations

import asyncio
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import Any

from jupyter_server.auth.decorator import authorized, ws_authenticated
from jupyter_server.base.handlers import JupyterHandler
from jupyter_server.base.websocket import WebSocketMixin
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from vramlens._program import program

SERVER_FAILED = 1011


# In this order, the origin is checked as for a kernel's websocket.
class Bridge(WebSocketMixin, WebSocketHandler, JupyterHandler):  # type: ignore[misc]
    _server: Process | None = None

    # The server shows what every kernel runs and reads the user's files, which takes no less trust than running code.
    @ws_authenticated  # type: ignore[untyped-decorator]
    @authorized(action="execute", resource="kernels")  # type: ignore[untyped-decorator]
    async def get(self) -> None:
        await super().get()

    def set_default_headers(self) -> None:
        """Jupyter's are for pages."""

    async def open(self, *args: Any) -> None:
        super().open(*args)
        try:
            # Ctrl-C in Jupyter's terminal only asks whether to stop, so it must not reach the server.
            self._server = await asyncio.create_subprocess_exec(
                program(), "server", stdin=PIPE, stdout=PIPE, start_new_session=True
            )
        except OSError as error:
            self.log.error("vramlens: cannot start its server: %s", error)
            self.close(SERVER_FAILED, "The vramlens server cannot start; Jupyter's log says why.")
            return
        self._carrying = asyncio.create_task(self._carry_answers(self._server))
        if self.ws_connection is None:
            self.on_close()

    async def on_message(self, message: str | bytes) -> None:
        body = message.encode() if isinstance(message, str) else message
        if self._server and self._server.stdin:
            # A server that has gone is reported where its output ends.
            with suppress(ConnectionError):
                self._server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
                await self._server.stdin.drain()

    def on_close(self) -> None:
        if self._server:
            with suppress(ProcessLookupError):
                self._server.terminate()

    async def _carry_answers(self, server: Process) -> None:
        assert server.stdout
        with suppress(asyncio.IncompleteReadError, WebSocketClosedError):
            while True:
                header = await server.stdout.readuntil(b"\r\n\r\n")
                await self.write_message(await server.stdout.readexactly(int(header.split()[1])))
        self.close(SERVER_FAILED, "The vramlens server has stopped.")
        self.on_close()
        # Reading to the end lets its pipes close.
        await server.communicate()
