"""Makes a file, or the names in a folder, outlast a power cut.

On macOS `fsync` only hands the data to the drive, which may keep it in its cache and write it in
any order. There it takes `F_FULLFSYNC`, which SQLite calls `fullfsync`. Windows flushes only a file
that is open for writing, and leaves the names in a folder to the journal of its file system.
"""

import contextlib
import os
import sys
from pathlib import Path


def flush_descriptor(descriptor: int) -> None:
    if sys.platform != "win32":
        import fcntl

        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            with contextlib.suppress(OSError):  # network file systems have only `fsync`
                fcntl.fcntl(descriptor, full_sync)
                return
    os.fsync(descriptor)


def flush(path: Path) -> None:
    if sys.platform == "win32" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        flush_descriptor(descriptor)
    finally:
        os.close(descriptor)
