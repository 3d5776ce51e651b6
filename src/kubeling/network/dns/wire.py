"""What is done with a DNS message without parsing it, by RFC 1035, section 4.

A message that is only passed on needs no parsing, and one that has been cut short may allow none.
"""

from asyncio import StreamReader

_HEADER_BYTES = 12
_IS_REPLY, _IS_TRUNCATED = 0x80, 0x02


def is_query(message: bytes) -> bool:
    return len(message) >= _HEADER_BYTES and not message[2] & _IS_REPLY


def is_reply_to(query: bytes, message: bytes) -> bool:
    is_reply = len(message) >= _HEADER_BYTES and bool(message[2] & _IS_REPLY)
    return is_reply and message[:2] == query[:2]


def is_truncated(reply: bytes) -> bool:
    """Whether the server left out what did not fit a datagram."""
    return bool(reply[2] & _IS_TRUNCATED)


def reply_code(reply: bytes) -> int:
    return reply[3] & 0x0F


def framed(message: bytes) -> bytes:
    """Over TCP, each message follows its length."""
    return len(message).to_bytes(2, "big") + message


async def read_framed(reader: StreamReader) -> bytes:
    """Raises EOFError if the stream ends first."""
    return await reader.readexactly(int.from_bytes(await reader.readexactly(2), "big"))
