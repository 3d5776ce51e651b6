"""The form in which an object lies in etcd, which takes no request above 1.5 MiB.

Kubernetes stores protobuf, where a string is its bytes. JSON spends two bytes on a quote, six on a
control character and four on every three of binary data, so an object that Kubernetes can store
may be far too large as JSON. Compression takes that back. It is bzip2, since with zlib random text
stays a tenth larger than it is in protobuf.
"""

import asyncio
import bz2

from kubeling.machinery.objects import with_metadata
from kubeling.store.contract import ENCRYPTED, stored_bytes, stored_object

LARGEST_VALUE = 3 * 2**19 - 4096  # the rest of the request is keys
_BZIP2 = b"BZh"


async def to_value(body: bytes) -> bytes:
    """The value for an object's JSON: the JSON itself if it fits, and otherwise compressed."""
    if len(body) <= LARGEST_VALUE or body.startswith(ENCRYPTED):
        return body
    return await asyncio.to_thread(_compressed, body)


def from_value(value: bytes) -> bytes:
    return bz2.decompress(value) if is_compressed(value) else value


def is_compressed(value: bytes) -> bool:
    return value.startswith(_BZIP2)


def _compressed(body: bytes) -> bytes:
    """If that is not enough it drops managedFields, as Kubernetes does unless they are applied."""
    if len(value := bz2.compress(body)) <= LARGEST_VALUE:
        return value
    obj = stored_object(body)
    if any(each["operation"] == "Apply" for each in obj["metadata"].get("managedFields", ())):
        return value
    return bz2.compress(stored_bytes(with_metadata(obj, managedFields=None)))
