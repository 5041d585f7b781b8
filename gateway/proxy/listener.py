"""Serves an ASGI app on a socket that is already bound, and stops without cutting open replies."""

import asyncio
import socket
from collections.abc import Callable
from time import monotonic
from typing import Any

import uvicorn
from uvicorn.server import ServerState

BACKLOG = 4096
ADMIN_SOCKET = "admin.sock"


class Listener:
    def __init__(self, app: Any, protocol: Callable[..., asyncio.Protocol]) -> None:
        self._config = uvicorn.Config(
            app, interface="asgi3", ws="none", log_config=None, access_log=False, proxy_headers=False
        )
        self._config.load()
        self._protocol = protocol
        self._state = ServerState()
        self._server: asyncio.Server | None = None

    @property
    def connections(self) -> set[Any]:
        return self._state.connections

    async def open(self, bound: socket.socket) -> None:
        self._server = await asyncio.get_running_loop().create_server(
            lambda: self._protocol(config=self._config, server_state=self._state, app_state={}),
            sock=bound,
            backlog=BACKLOG,
        )

    async def close(self, patience: float) -> None:
        """Takes no more connections, and gives open requests this long to finish."""
        if self._server is not None:
            self._server.close()
        deadline = monotonic() + patience
        while self.connections and monotonic() < deadline:
            for connection in list(self.connections):
                connection.shutdown()
            await asyncio.sleep(0.05)
        for connection in list(self.connections):
            connection.transport.abort()
        if self._state.tasks:
            await asyncio.wait(self._state.tasks, timeout=1)
