"""`ssl` reads keys only from files, and Kubeling has them in memory."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

_DESCRIPTORS = Path("/proc/self/fd")


@contextlib.contextmanager
def as_file(pem: bytes) -> Iterator[Path]:
    """On Linux the file is in memory, which works on a full disk."""
    if hasattr(os, "memfd_create") and _DESCRIPTORS.is_dir():
        with open(os.memfd_create("pem"), "wb", buffering=0) as file:
            file.write(pem)
            yield _DESCRIPTORS / str(file.fileno())
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "given.pem")
        path.write_bytes(pem)
        yield path
