"""The file to which audit events are appended, one on each line.

A line is handed to the system before the request goes on, so whoever has got a reply finds its
event, and `kill -9` loses none. A full file gets the time added to its name, and a new one is
begun. A write that fails is counted and told of, and the request is served all the same: on a
full disk, refusing would keep users from deleting.

Upstream: the backend in staging/src/k8s.io/apiserver/plugin/pkg/audit/log, in `blocking` mode.
Differs: its flags are a document, `AuditLog`. Ten full files are kept by default, and not all.
"""

import logging
import os
import re
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path

from kubeling.machinery.metrics import Metric, single
from kubeling.machinery.settings import Amount, BadSetting, Settings
from kubeling.machinery.setup_error import SetupError
from kubeling.system.files import open_private, replace

STANDARD_OUTPUT = Path("-")
_TIME = "%Y-%m-%dT%H-%M-%S.%f"
_ANY_TIME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{6}"
_log = logging.getLogger(__name__)


class AuditLog(Settings, frozen=True):
    """Where the log goes, and how much of it is kept."""

    path: str = ""
    """Empty for `audit.log` among the cluster's other files, and `-` for the standard output."""
    max_size: Amount = Amount("100Mi")
    max_backups: int = 10
    """How many full files are kept. With 0, all are."""

    def __post_init__(self) -> None:
        if self.max_bytes < 1024:
            raise BadSetting("maxSize", "must be a size of at least 1Ki, such as 100Mi")
        if self.max_backups < 0:
            raise BadSetting("maxBackups", "must not be negative")

    @property
    def max_bytes(self) -> int:
        return self.max_size.quantity.value


def full_files(path: Path) -> list[Path]:
    """Those that were once the log at this path, the oldest first."""
    name = re.compile(f"{re.escape(path.stem)}-{_ANY_TIME}{re.escape(path.suffix)}")
    return sorted(each for each in path.parent.iterdir() if name.fullmatch(each.name))


class LogFile:
    """Raises SetupError if the file cannot be opened. Only its owner may read a new one."""

    def __init__(self, path: Path, settings: AuditLog) -> None:
        self.path, self._settings = path, settings
        self._events = self._lost_events = 0
        self._is_failing = False
        try:
            self._file = self._open()
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", error)
            fix = "give the AuditLog document a `path` that can be written"
            raise SetupError(f"cannot write the audit log {path}: {why}; {fix}") from None

    def append(self, line: bytes) -> None:
        self._events += 1
        try:
            if self._file.closed or self._is_too_full_for(line):
                self._begin_next()
            if self._is_failing:
                line = b"\n" + line  # the last line may have been cut short
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            if not self._is_failing:
                _log.error("audit events are being lost: cannot write to %s: %s", self.path, error)
            self._is_failing = True
            self._lost_events += 1
        else:
            self._is_failing = False

    def metrics(self) -> list[Metric]:
        lost = {"log": self._lost_events}
        return [
            Metric("counter", "apiserver_audit_event_total", "Events.", (), single(self._events)),
            Metric("counter", "apiserver_audit_error_total", "Events lost.", ("plugin",), lost),
        ]

    def close(self) -> None:
        self._file.close()

    def _open(self) -> FileIO:
        if self.path == STANDARD_OUTPUT:
            return FileIO(1, "w", closefd=False)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return FileIO(open_private(self.path, os.O_APPEND), "w")

    def _is_too_full_for(self, line: bytes) -> bool:
        """An event that is larger than the limit gets a file to itself."""
        size = 0 if self.path == STANDARD_OUTPUT else os.fstat(self._file.fileno()).st_size
        return size > 0 and size + len(line) > self._settings.max_bytes

    def _begin_next(self) -> None:
        """The file is closed already if the last try at this failed."""
        path, kept = self.path, self._settings.max_backups
        if not self._file.closed:
            self._file.close()
            if path.exists():
                replace(path, self._unused_name())
        self._file = self._open()
        for oldest in full_files(path)[:-kept] if kept else ():
            oldest.unlink()

    def _unused_name(self) -> Path:
        while True:  # some systems' clocks tick only every 15 ms
            name = self.path.with_stem(f"{self.path.stem}-{datetime.now(UTC):{_TIME}}")
            if not name.exists():
                return name
