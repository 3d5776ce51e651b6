"""A blocking WebSocket client. That of `websockets` uses one TLS socket from two threads at once,
which fails now and then."""

import asyncio
import contextlib
import inspect

from websockets.asyncio import client
from websockets.exceptions import ConnectionClosedOK


class Socket:
    def __init__(self, run, connection):
        self._run, self._connection = run, connection

    def __iter__(self):
        with contextlib.suppress(ConnectionClosedOK):
            while True:
                yield self.recv(60)

    def recv(self, seconds):
        return self._run(asyncio.wait_for(self._connection.recv(), seconds))

    def answers_ping(self, seconds):
        async def ping():
            return await (await self._connection.ping())

        return self._run(asyncio.wait_for(ping(), seconds)) >= 0


@contextlib.contextmanager
def connect(url, **options):
    if "proxy" in inspect.signature(client.connect).parameters:  # websockets 14 uses none
        options["proxy"] = None
    with asyncio.Runner() as runner:
        connection = runner.run(asyncio.wait_for(client.connect(url, **options), 60))
        try:
            yield Socket(runner.run, connection)
        finally:
            runner.run(connection.close())
