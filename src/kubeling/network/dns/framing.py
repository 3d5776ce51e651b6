"""Over TCP, each DNS message follows its length."""

from asyncio import StreamReader


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(2, "big") + message


async def read_framed(reader: StreamReader) -> bytes:
    """Raises EOFError if the stream ends first."""
    return await reader.readexactly(int.from_bytes(await reader.readexactly(2), "big"))
