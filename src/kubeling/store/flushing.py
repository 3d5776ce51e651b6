"""Makes a file, or the names in a folder, outlast a power cut.

On macOS `fsync` only hands the data to the drive, which may keep it in its cache and write it in
any order. There it takes `F_FULLFSYNC`, which SQLite calls `fullfsync`.
"""

import contextlib
import fcntl
import os
from pathlib import Path


def flush_descriptor(descriptor: int) -> None:
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with contextlib.suppress(OSError):  # network file systems have only `fsync`
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush_descriptor(descriptor)
    finally:
        os.close(descriptor)
