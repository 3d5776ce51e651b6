"""The format of the state file, and the checks that it passes before anything writes to it.

The file has a row for each object, and one for the latest revision. A cluster that started from a
damaged file would take missing objects for deleted ones, and its controllers would act on that. So
every row has a checksum, and the file is first opened read-only. A refusal then leaves it, and
SQLite's log beside it, exactly as they were, for the user to repair or replace.
"""

import contextlib
import sqlite3
import sys
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

from kubeling.store.acknowledged import last_acknowledged, note_of
from kubeling.store.contract import StoreError
from kubeling.store.disk_reserve import reserve_of
from kubeling.store.snapshots import Snapshot, SnapshotEntry
from kubeling.system import shell
from kubeling.system.files import replace, touch_private
from kubeling.system.flushing import flush

FORMAT_VERSION = 2
"""A file stays at version 1, which earlier releases read, until objects are encrypted."""

_APPLICATION_ID = int.from_bytes(b"KBLG")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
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
_FOR_ENCRYPTION = """
PRAGMA user_version = 2;
CREATE TABLE encryption (writers TEXT NOT NULL);
"""


class Damaged(StoreError):
    """The state file cannot be read, or fails a check."""


def files_of(path: Path) -> list[Path]:
    """The state file, and all that the store may keep beside it."""
    suffixes = ("", "-wal", "-shm", "-journal")
    of_sqlite = [Path(f"{each}{suffix}") for each in (path, _draft_of(path)) for suffix in suffixes]
    return [*of_sqlite, note_of(path), reserve_of(path)]


def install_snapshot(path: Path, snapshot: Snapshot, writers: str = "") -> None:
    """Replaces the state file with one that holds the snapshot.

    It has another name until it is complete, so an empty state file always means damage.
    `writers` names the keys with which its objects are, and will be, encrypted.
    """
    draft = _draft_of(path)
    for stale in (draft, _log_of(draft)):
        stale.unlink(missing_ok=True)
    touch_private(draft)
    rows = ((e.revision, e.table, *e.key, e.body, zlib.crc32(e.body)) for e in snapshot.entries)
    try:
        with closing(connect(draft)) as connection:
            connection.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
            if writers or snapshot.has_encrypted_entries:
                connection.executescript(_FOR_ENCRYPTION)
            with connection:
                if writers:
                    connection.execute("INSERT INTO encryption VALUES (?)", [writers])
                connection.executemany("INSERT INTO objects VALUES (?,?,?,?,?,?)", rows)
                connection.execute("INSERT INTO head VALUES (?)", [snapshot.revision])
    except sqlite3.Error as error:
        draft.unlink()
        raise StoreError(f"cannot write to {draft}: {error}") from None
    flush(draft)
    for stale in (_log_of(path), _index_of(path)):
        stale.unlink(missing_ok=True)
    replace(draft, path)
    note_of(path).unlink(missing_ok=True)
    flush(path.parent)


def rewrite(path: Path, snapshot: Snapshot, writers: str) -> None:
    """Replaces the file with the same objects, as other keys encrypt them.

    Changing the rows would not do. Their former bytes, and those of deleted objects, would stay in
    the file's unused space and in its log.
    """
    # The log goes just before the new file comes, so the old file must be whole without it.
    with closing(connect(path)) as connection:
        is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        raise StoreError(f"{path} is being read, as by a backup; start again when that has ended")
    install_snapshot(path, snapshot, writers)


def writers_of(path: Path) -> str:
    """The `writers` that the file was installed with."""
    with closing(connect(path)) as connection:
        if connection.execute("PRAGMA user_version").fetchone()[0] < 2:
            return ""
        return "".join(row[0] for row in connection.execute("SELECT writers FROM encryption"))


def connect(path: Path, **options: Any) -> sqlite3.Connection:
    """For writing. On Windows, SQLite would let all who can read the folder read its log."""
    if sys.platform == "win32":
        touch_private(_log_of(path))
    connection: sqlite3.Connection = sqlite3.connect(path, **options)
    return connection


def read_snapshot(path: Path) -> Snapshot:
    """Reads one instant, even while another process writes. A refusal changes no file."""
    acknowledged = last_acknowledged(path)  # first, since a running cluster moves on
    has_log = _log_of(path).exists()
    makes_index = has_log and not _index_of(path).exists()
    try:
        return _read(path, with_log=has_log, at_least=acknowledged)
    except StoreError:
        if makes_index:
            _index_of(path).unlink(missing_ok=True)
        raise


def read_what_is_left(path: Path) -> Snapshot:
    """The latest state that is whole, even if later writes were acknowledged.

    What is left of a log may be older than the file, into which all of it had been folded.
    """
    found = []
    if _log_of(path).exists():
        with contextlib.suppress(Damaged):
            found.append(_read(path, with_log=True))
    try:
        found.append(_read(path, with_log=False))
    except Damaged:
        if not found:
            raise
    return max(found, key=lambda snapshot: snapshot.revision)


def _read(path: Path, *, with_log: bool, at_least: int = 0) -> Snapshot:
    # An ordinary connection would fold the log into the file on closing, even one that we refuse.
    mode = "mode=ro" if with_log else "immutable=1"
    if with_log and _index_of(path).exists():
        mode += "&readonly_shm=1"
    try:
        if not path.stat().st_size:  # SQLite would remove the log of an empty file
            raise _damaged(path, "it is empty")
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as connection:
            connection.execute("BEGIN")
            _check_format(path, connection)
            head = connection.execute("SELECT revision FROM head").fetchone()
            if head is None:
                raise _damaged(path, "it has no revision")
            if head[0] < at_least:
                raise _lost_writes(path, head[0], at_least)
            return Snapshot(head[0], _checked_entries(path, connection, head[0]))
    except (sqlite3.Error, OSError) as error:
        raise _damaged(path, str(error)) from None


def _check_format(path: Path, connection: sqlite3.Connection) -> None:
    application, version = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version")
    )
    if application != _APPLICATION_ID or version < 1:
        raise _damaged(path, "it is not a Kubeling state file")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {version}, but this Kubeling reads up to "
            f"{FORMAT_VERSION}; upgrade Kubeling to open it."
        )


def _checked_entries(path: Path, connection: sqlite3.Connection, head: int) -> list[SnapshotEntry]:
    (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise _damaged(path, " ".join(verdict.split()))
    entries = []
    rows = connection.execute("SELECT * FROM objects ORDER BY revision")
    for revision, table, namespace, name, body, checksum in rows:
        if not isinstance(body, bytes) or zlib.crc32(body) != checksum or revision > head:
            raise _damaged(path, f"{table} {name} fails its checksum")
        entries.append(SnapshotEntry(table, (namespace, name), body, revision))
    return entries


def _draft_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.new")


def _log_of(path: Path) -> Path:
    """SQLite's write-ahead log, which alone holds the latest writes until a clean stop."""
    return path.with_name(f"{path.name}-wal")


def _index_of(path: Path) -> Path:
    """SQLite's index of the log, which it can always make anew."""
    return path.with_name(f"{path.name}-shm")


def _damaged(path: Path, why: str) -> Damaged:
    log = _log_of(path)
    what = f"{path}, or its log {log.name}," if log.exists() else path
    return Damaged(
        f"{what} is damaged or unreadable ({why}) and was left as it is; "
        "restore a copy of it or a backup, or use another --state-dir."
    )


def _lost_writes(path: Path, found: int, acknowledged: int) -> StoreError:
    log = _log_of(path)
    cause = "is cut short or damaged" if log.exists() else f"is missing, or {path.name} is too old"
    where = f"--state-dir {shell.quote(path.parent)}"
    return StoreError(
        f"{log} {cause}: writes up to resourceVersion {acknowledged} were acknowledged, but the "
        f"data ends at {found}. Nothing was changed. Put the intact file back, bring a backup back "
        f"with `kubeling restore FILE {where}`, or go on without those writes with "
        f"`kubeling recover {where}`."
    )
