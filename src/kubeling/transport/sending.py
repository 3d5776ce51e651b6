"""Sends the body of a reply no faster than the peer reads it.

What a transport is handed, it copies and keeps out of sight until the peer has read it. So a body
is handed over in small pieces, and the rest stays where it can be counted.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Protocol

PIECE_BYTES = 128 * 1024

_TURN_BYTES = 2**20


class Sender(Protocol):
    @property
    def closed(self) -> bool: ...

    async def send(self, data: bytes, holding: int) -> None:
        """Waits while the peer is behind. `holding` is what the caller keeps meanwhile."""


async def send_in_pieces(sender: Sender, before: bytes, body: bytes, after: bytes = b"") -> None:
    start = 0
    while len(body) - start > PIECE_BYTES and not sender.closed:
        await sender.send(before + body[start : start + PIECE_BYTES], len(body))
        before, start = b"", start + PIECE_BYTES
        if start % _TURN_BYTES == 0:
            await asyncio.sleep(0)  # to encrypt all at once would hold up the other peers
    await sender.send(before + body[start : start + PIECE_BYTES] + after, len(body))


async def send_chunks(sender: Sender, head: bytes, chunks: AsyncGenerator[bytes, None]) -> None:
    """In HTTP's chunked encoding. The generator is closed even if the peer leaves early."""
    async with contextlib.aclosing(chunks):
        await sender.send(head, 0)
        while not sender.closed:
            if (chunk := await anext(chunks, None)) is None:
                await sender.send(b"0\r\n\r\n", 0)
                break
            if chunk:
                await send_in_pieces(sender, b"%x\r\n" % len(chunk), chunk, b"\r\n")
                await asyncio.sleep(0)  # a peer that keeps up would never make us give way
