"""A client that does as little as it can, since it shares the cores with what it measures."""

import asyncio
import json
import re
from collections import deque
from urllib.parse import urlsplit

import httptools


class Connection(asyncio.Protocol):
    """Keeps no reply. It counts the lines of each, and the times that `marker` occurs."""

    def __init__(self, marker):
        self.lines = self.size = self.marks = 0
        self._marker, self._tail = marker, b""
        self._parser = httptools.HttpResponseParser(self)
        self.headed, self._done, self._goal = asyncio.Event(), None, None

    @classmethod
    async def open(cls, api, marker=None):
        address, loop = urlsplit(api.url), asyncio.get_running_loop()
        made = loop.create_connection(
            lambda: cls(marker), address.hostname, address.port, ssl=api.tls
        )
        return (await made)[1]

    def send(self, method, path, body=None, media="application/json", headers=""):
        """Returns a future of the status code."""
        if self._transport.is_closing():
            raise SystemExit("the server closed an idle connection")
        body = body if isinstance(body, bytes) else json.dumps(body).encode() if body else b""
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nUser-Agent: benchmark\r\n"
        head += f"{headers}Content-Type: {media}\r\nContent-Length: {len(body)}\r\n\r\n"
        self._done = asyncio.get_running_loop().create_future()
        self._transport.write(head.encode() + body)
        return self._done

    async def until(self, reached):
        self._goal = reached, asyncio.Event()
        if not reached():
            await self._goal[1].wait()

    def stop_reading(self):
        self._transport.pause_reading()

    def close(self):
        self._done = None
        self._transport.abort()

    def connection_made(self, transport):
        self._transport = transport

    def connection_lost(self, error):
        if self._done and not self._done.done():
            raise SystemExit("the server closed a connection")

    def data_received(self, data):
        self._parser.feed_data(data)
        if self._goal and self._goal[0]():
            self._goal[1].set()

    def on_headers_complete(self):
        self.headed.set()

    def on_body(self, body):
        self.lines, self.size = self.lines + body.count(b"\n"), self.size + len(body)
        if self._marker:
            text = self._tail + body
            self.marks, self._tail = (
                self.marks + text.count(self._marker),
                text[1 - len(self._marker) :],
            )

    def on_message_complete(self):
        self._done.set_result(self._parser.get_status_code())


async def post_all(api, path, bodies, connections=8):
    bodies = iter(bodies)

    async def post():
        connection = await Connection.open(api)
        for body in bodies:
            assert await connection.send("POST", path, body) == 201
        connection.close()

    await asyncio.gather(*(post() for _ in range(connections)))


class Watcher(Connection):
    """Resumes like any client, since Kubernetes ends a watch that it cannot feed fast enough."""

    def __init__(self, marker):
        super().__init__(marker)
        self._latest = deque(maxlen=16)

    def watch(self, target, revision):
        self._target = target
        self.send("GET", f"{target}&resourceVersion={revision}")
        self._revision = revision

    def on_body(self, body):
        self._latest.append(body)
        super().on_body(body)

    def on_message_complete(self):
        text = b"".join(self._latest)
        if b'{"type":"ERROR"' in text:
            raise SystemExit(f"a watch failed: {text[-300:]}")
        seen = re.findall(rb'"resourceVersion":"(\d+)"', text)
        self.watch(self._target, int(seen[-1]) if seen else self._revision)


async def watcher(api, path, query="", marker=None):
    """Hears of what happens from now on."""
    revision = api.get(path, limit=1).ok()["metadata"]["resourceVersion"]
    connection = await Watcher.open(api, marker)
    connection.watch(f"{path}?watch=1&timeoutSeconds=9999&{query}", revision)
    await connection.headed.wait()
    return connection
