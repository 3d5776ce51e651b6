"""The last revision that was acknowledged, noted outside the database.

SQLite keeps recent writes only in its write-ahead log, and takes a log that is missing, cut or
damaged for one whose last writes never finished. It then opens, without a word, at an older state.
Only a second record can tell the two apart.

A revision is noted after its write is on disk, so the note is never ahead of an intact database.
That is why it needs no flush of its own: a power cut can leave it behind, which is no false alarm.
"""

import contextlib
import os
import zlib
from pathlib import Path

from kubeling.system.files import open_private, write_at


def note_of(database: Path) -> Path:
    """The file beside the database that holds the revision."""
    return database.with_suffix(".revision")


def last_acknowledged(database: Path) -> int:
    """The revision that was last noted, or 0 if none is, as after a restore."""
    try:
        line = note_of(database).read_bytes()
        revision = int(line[:20])
    except (FileNotFoundError, ValueError):
        return 0
    return revision if line == _line(revision) else 0


class Acknowledgements:
    """Overwrites the noted revision after each flush."""

    def __init__(self, database: Path) -> None:
        self._descriptor = open_private(note_of(database))
        os.ftruncate(self._descriptor, len(_line(0)))

    def note(self, revision: int) -> None:
        with contextlib.suppress(OSError):  # the write itself is durable, and must not seem to fail
            write_at(self._descriptor, _line(revision), 0)

    def close(self) -> None:
        os.close(self._descriptor)


def _line(revision: int) -> bytes:
    """A revision and its checksum. The length is fixed, so noting never needs more room."""
    digits = b"%020d" % revision
    return b"%s %08x\n" % (digits, zlib.crc32(digits))
