"""Writes batches to the state file, even when its disk is full.

Every method blocks, so `SqliteStore` calls the slow ones on a thread of its own.

A write goes to SQLite's log, which is used again from its start once it has been folded into the
file. Folding may make the file grow. So a log that had swallowed the whole `DiskReserve` could be
neither folded nor extended, and nothing could be deleted any more. Hence a write that finds no room
has the log folded first, and only a single row may then draw on the reserve. A batch is split
instead: even one of deletions can be as large as its objects, where SQLite wipes what it frees.
"""

import contextlib
import sqlite3
import zlib
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from kubeling.store.contract import StoreError, Write
from kubeling.store.disk_reserve import DiskReserve
from kubeling.store.space import Full
from kubeling.store.sqlite_file import connect

MAX_BATCH = 1000
PAGE_BYTES = 4096

_LONGEST_LOG = 1000 * PAGE_BYTES
# Past a quota, and for its index of the log, SQLite reports a lack of room as an I/O error.
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE)
# Through this view a whole batch, deletions included, is one statement. Each statement has to win
# the GIL back from the event loop, which can cost more than the flush to disk.
_SESSION = """
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA temp_store = MEMORY;
CREATE TEMP VIEW writes AS SELECT * FROM objects;
CREATE TEMP TRIGGER write INSTEAD OF INSERT ON writes BEGIN
    DELETE FROM objects
        WHERE resource = NEW.resource AND namespace = NEW.namespace AND name = NEW.name;
    INSERT INTO objects
        SELECT NEW.revision, NEW.resource, NEW.namespace, NEW.name, NEW.body, NEW.checksum
        WHERE NEW.body IS NOT NULL;
    UPDATE head SET revision = NEW.revision;
END;
"""
_PAGES = "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"

Row = tuple[int, str, str, str, bytes | None, int]
"""Revision, table, namespace, name, body and checksum. A deletion has no body."""


class BatchTooLarge(Exception):
    """Nothing was written, for lack of room. Fewer rows at a time may fit."""


def row_for(write: Write, body: bytes, revision: int) -> Row:
    if write.deletes:
        return revision, write.table, *write.key, None, 0
    return revision, write.table, *write.key, body, zlib.crc32(body)


class SqliteWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.reserve = DiskReserve(path)
        self.reserve.release_if_full()
        self._connection = connect(path, isolation_level=None, check_same_thread=False)
        self._connection.executescript(_SESSION)
        # The log is used again from its start only once it has been folded into the file, so the
        # reserve must be able to pay for that.
        longest_log = min(self.reserve.size // 4, _LONGEST_LOG) or _LONGEST_LOG
        self._connection.execute(f"PRAGMA wal_autocheckpoint = {longest_log // PAGE_BYTES}")

    def write(self, rows: Sequence[Row]) -> None:
        """Writes all of the rows or none, and returns when they are on disk."""
        places = ",".join(["(?,?,?,?,?,?)"] * len(rows))
        statement, values = f"INSERT INTO writes VALUES {places}", [*chain(*rows)]
        try:
            if len(rows) == 1:
                self._execute(statement, values)
            elif not self._fits_in_log(statement, values):
                raise BatchTooLarge
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"cannot write to {self._path}: {error}") from None

    def measure_room(self) -> int:
        """How many bytes of new data fit beside the reserve."""
        try:
            free, (used, unused) = self.reserve.refill(), self._bytes_in_file()
            is_worth_shrinking = free < self.reserve.size and unused > used
            if is_worth_shrinking and used < free + self.reserve.size // 2:
                self._shrink()
                free, (used, unused) = self.reserve.refill(), self._bytes_in_file()
            only_in_log = max(used + unused - self._path.stat().st_size, 0)
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"cannot write to {self._path}: {error}") from None
        return free + unused - only_in_log

    def refusal(self) -> Full:
        """The error for a write that there is no room for."""
        return Full(
            f"the disk is full, so {self._path} takes no new data; "
            "delete objects, which still works, or free space on that disk"
        )

    def close(self) -> None:
        self._connection.close()
        self.reserve.close()

    def _bytes_in_file(self) -> tuple[int, int]:
        """The bytes in use, and those that deletions have left free for new data."""
        pages, unused, size = self._connection.execute(_PAGES).fetchone()
        return (pages - unused) * size, unused * size

    def _shrink(self) -> None:
        """Gives the file's unused pages back to the disk. It takes room for a copy of the rest."""
        with contextlib.suppress(sqlite3.OperationalError):  # new data can use them all the same
            self._execute("VACUUM")
        self._fits("PRAGMA wal_checkpoint(TRUNCATE)")

    def _execute(self, statement: str, values: Sequence[object] = ()) -> None:
        """For lack of room, draws on the reserve, but leaves its end for folding the log."""
        while not self._fits_in_log(statement, values):
            if self.reserve.is_nearly_spent or not self.reserve.release_some():
                self._connection.execute(statement, values)  # for its error
                return

    def _fits_in_log(self, statement: str, values: Sequence[object]) -> bool:
        """Runs a statement, if need be after folding the log. False means a lack of room."""
        if self._fits(statement, values):
            return True
        while not self._fits("PRAGMA wal_checkpoint"):
            if not self.reserve.release_some():
                return False
        return self._fits(statement, values)

    def _fits(self, statement: str, values: Sequence[object] = ()) -> bool:
        """Runs a statement. Returns False if it failed for lack of room."""
        try:
            self._connection.execute(statement, values)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode in _NO_ROOM:
                return False
            raise
        return True
