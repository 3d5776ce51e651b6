"""Reads CRI's log files, whose lines are `TIME STREAM F|P TEXT`. P marks a line that goes on."""

from datetime import datetime
from pathlib import Path

from kubeling.runtime.protocol import LogLine

_BATCH_BYTES = 256 * 1024


class LogFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def read(self) -> list[LogLine]:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                records = [line for line in file.readlines(_BATCH_BYTES) if line.endswith(b"\n")]
        except FileNotFoundError:
            return []
        self._offset += sum(map(len, records))
        return list(map(_parse, records))


def _parse(record: bytes) -> LogLine:
    try:
        time, _, tag, text = record.split(b" ", 3)
        return LogLine(
            datetime.fromisoformat(time.decode()).timestamp(), text[:-1] if tag == b"P" else text
        )
    except ValueError:
        return LogLine(0, record)  # cut short by a crash, and better shown than lost
