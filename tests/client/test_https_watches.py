"""A watch over HTTPS, on a connection whose chunks the test hands out."""

import asyncio
import contextlib

import pytest

from kubeling.client.https import HttpsClient, WatchScope
from kubeling.machinery.resources import PODS
from kubeling.transport.client import Reply

BOOKMARK = b'{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "2"}}}\n'


class Connection:
    def __init__(self):
        self.chunks, self.is_read = asyncio.Queue(), asyncio.Event()

    @contextlib.asynccontextmanager
    async def stream(self, method, target, headers):
        yield Reply(200, [], self._read())

    async def _read(self):
        self.is_read.set()
        while True:
            yield await self.chunks.get()


@pytest.mark.parametrize("turns", range(4))
def test_a_watch_stops_even_as_an_event_arrives(turns):
    async def is_stopped():
        connection = Connection()
        client = HttpsClient(connection, "https://localhost", None)
        watch = asyncio.create_task(client.keep_filled(WatchScope(PODS), None, revision=1))
        await connection.is_read.wait()
        connection.chunks.put_nowait(BOOKMARK)
        for _ in range(turns):
            await asyncio.sleep(0)
        watch.cancel()
        await asyncio.wait([watch], timeout=10)
        return watch.cancelled()

    assert asyncio.run(is_stopped())
