"""A long reply leaves in pieces, since to encode and encrypt all of it would hold up the others."""

from collections.abc import Iterable, Iterator

CHUNK_BYTES = 256 * 1024


def in_chunks(parts: Iterable[bytes], gap: bytes = b"") -> Iterator[bytes]:
    """Joins the parts, and takes no more of them than the next chunk needs."""
    held: list[bytes] = []
    size = 0
    for part in parts:
        held.append(part)
        if (size := size + len(part)) >= CHUNK_BYTES:
            held, size = [gap.join(held)], 0
            yield held.pop()  # a reader may stall here, so only one copy is kept
    if held:
        yield gap.join(held)
