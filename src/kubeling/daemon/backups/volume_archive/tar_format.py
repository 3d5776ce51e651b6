"""The keywords and the encoding on which packing and unpacking agree.

What POSIX leaves open is spelled as GNU tar spells it, so that `tar` can read a backup too.
"""

XATTR = "SCHILY.xattr."
"""Begins the keyword of an extended attribute."""
SPARSE_SIZE, SPARSE_COUNT, SPARSE_MAP = "GNU.sparse.size", "GNU.sparse.numblocks", "GNU.sparse.map"
ENCODING = "utf-8"
CHUNK_BYTES = 1 << 20


def as_text(raw: bytes) -> str:
    """A file's name is any bytes, whatever the locale is."""
    return raw.decode(ENCODING, "surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(ENCODING, "surrogateescape")
