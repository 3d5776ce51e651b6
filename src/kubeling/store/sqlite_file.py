"""The format of the state file, and the checks that it passes before anything writes to it."""

import os
import sqlite3
import zlib
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from kubeling.store.contract import StoreError, Write, stored_bytes
from kubeling.store.snapshots import Entry, Snapshot

FORMAT_VERSION = 1
MAX_BATCH = 1000

_APPLICATION_ID = int.from_bytes(b"KBLG")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE objects (
    revision INTEGER PRIMARY KEY,
    resource TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    body BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    UNIQUE (resource, namespace, name)
);
CREATE TABLE head (revision INTEGER NOT NULL);
PRAGMA journal_mode = WAL;
"""
# Through this view a whole batch, deletions included, is one statement. Each statement has to win
# the GIL back from the event loop, which can cost more than the flush to disk.
_SESSION = """
PRAGMA synchronous = FULL;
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

Row = tuple[int, str, str, str, bytes | None, int]


def row_for(write: Write, revision: int) -> Row:
    if write.deletes:
        return revision, write.table, *write.key, None, 0
    body = stored_bytes(write.obj)
    return revision, write.table, *write.key, body, zlib.crc32(body)


class StateFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            if not path.exists():
                install_snapshot(path, Snapshot(1, []))
            self.contents = read_snapshot(path).as_mirror()
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._connection.executescript(_SESSION)
        except (sqlite3.Error, OSError) as error:
            raise _damaged(path, str(error)) from None

    def write(self, rows: Sequence[Row]) -> None:
        """All rows or none. Blocks until they are on disk."""
        places = ",".join(["(?,?,?,?,?,?)"] * len(rows))
        try:
            self._connection.execute(f"INSERT INTO writes VALUES {places}", [*chain(*rows)])
        except sqlite3.Error as error:
            raise StoreError(f"cannot write to {self._path}: {error}") from None

    def close(self) -> None:
        self._connection.close()


def install_snapshot(path: Path, snapshot: Snapshot) -> None:
    """Under another name until complete, so that an empty state file always means damage."""
    draft = path.with_name(f"{path.name}.new")
    for stale in (draft, _log_of(draft)):
        stale.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    rows = ((e.revision, e.table, *e.key, e.body, zlib.crc32(e.body)) for e in snapshot.entries)
    try:
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
            with connection:
                connection.executemany("INSERT INTO objects VALUES (?,?,?,?,?,?)", rows)
                connection.execute("INSERT INTO head VALUES (?)", [snapshot.revision])
    except sqlite3.Error as error:
        draft.unlink()
        raise StoreError(f"cannot write to {draft}: {error}") from None
    _flush(draft)
    for stale in (_log_of(path), path.with_name(f"{path.name}-shm")):
        stale.unlink(missing_ok=True)
    draft.rename(path)
    _flush(path.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def read_snapshot(path: Path) -> Snapshot:
    """Of one instant, even while another process writes."""
    try:
        return _read(path)
    except (sqlite3.Error, OSError) as error:
        raise _damaged(path, str(error)) from None


def _read(path: Path) -> Snapshot:
    # An ordinary connection would fold the log into the file on closing, even one that we refuse.
    mode = "mode=ro" if _log_of(path).exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as connection:
        connection.execute("BEGIN")
        _check_format(path, connection)
        head = connection.execute("SELECT revision FROM head").fetchone()
        if head is None:
            raise _damaged(path, "it has no revision")
        entries = []
        rows = connection.execute("SELECT * FROM objects ORDER BY revision")
        for revision, table, namespace, name, body, checksum in rows:
            if not isinstance(body, bytes) or zlib.crc32(body) != checksum or revision > head[0]:
                raise _damaged(path, f"{table} {name} fails its checksum")
            entries.append(Entry(table, (namespace, name), body, revision))
        return Snapshot(head[0], entries)


def _check_format(path: Path, connection: sqlite3.Connection) -> None:
    application, version, verdict = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "integrity_check(1)")
    )
    if application != _APPLICATION_ID or version < 1:
        raise _damaged(path, "it is not a Kubeling state file")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {version}, but this Kubeling reads up to "
            f"{FORMAT_VERSION}; upgrade Kubeling to open it."
        )
    if verdict != "ok":
        raise _damaged(path, " ".join(verdict.split()))


def _damaged(path: Path, why: str) -> StoreError:
    return StoreError(
        f"{path} is damaged or unreadable ({why}) and was left as it is; "
        "restore a copy of it, or use another --state-dir."
    )
