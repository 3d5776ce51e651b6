import asyncio
import contextlib

import pytest

from kubeling.transport.client import Target, Unreachable
from kubeling.transport.upgrade import request_upgrade

SWITCH = b"HTTP/1.1 101 Switching Protocols\r\n"
REFUSAL = b"HTTP/1.1 403 Forbidden\r\n"
LIMIT = 256 * 1024


def upgrade(reply, hangs_up=False):
    """Asks a server that sends these bytes. Gives the response, and what follows a switch."""

    served = asyncio.Event()

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(reply)
            if not hangs_up:
                await reader.read()
        served.set()

    async def ask():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            target = Target(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/", None)
            response, stream = await request_upgrade("GET", target, "raw", [])
            early = None
            if stream:
                with contextlib.closing(stream):
                    early = await stream.read()
            await served.wait()
            return response, early

    return asyncio.run(ask())


@pytest.mark.parametrize(
    "headers",
    [
        b"Connection: Upgrade\r\nUpgrade: raw\r\n",
        b"Connection: Upgrade\r\nUpgrade: raw\r\nContent-Length: 2\r\n",
        b"Content-Length: 2\r\n",
        b"",
    ],
)
def test_bytes_right_behind_the_head_belong_to_the_new_protocol(headers):
    response, early = upgrade(SWITCH + headers + b"X-Version: v4 \r\n\r\nearly\r\n\r\n")
    assert (response.status, early) == (101, b"early\r\n\r\n")
    assert ("X-Version", "v4") in response.headers


@pytest.mark.parametrize(
    ("rest", "body"),
    [
        (b"Content-Length: 2\r\n\r\nno", b"no"),
        (b"Content-Length: 0\r\n\r\n", b""),
        (b"Transfer-Encoding: chunked\r\n\r\n2\r\nno\r\n4\r\nmore\r\n", b"no"),
        (b"Content-Length: 9999999\r\n\r\n" + b"a" * 2 * LIMIT, b"a" * LIMIT),
        (b"\r\n", b""),
    ],
    ids=["sized", "empty", "endless chunks", "too long", "no length"],
)
def test_a_refusal_is_read_without_waiting_for_the_server_to_hang_up(rest, body):
    response, early = upgrade(REFUSAL + rest)
    assert (response.status, response.body, early) == (403, body, None)


@pytest.mark.parametrize(
    "reply",
    [
        b"nonsense\r\n\r\n",
        b"\r\n\r\n",
        SWITCH,
        SWITCH + b"Long: " + b"a" * 2 * LIMIT + b"\r\n\r\n",
        REFUSAL + b"Content-Length: 3\r\n\r\nno",
    ],
    ids=["no HTTP", "blank", "half a head", "endless head", "half a body"],
)
def test_what_is_no_whole_reply_counts_as_unreachable(reply):
    with pytest.raises(Unreachable):
        upgrade(reply, hangs_up=True)
