"""Reads CRI's log files, whose lines are `TIME STREAM F|P TEXT`. P marks a line that goes on.

A log is the file at its path, after those that were rotated to `PATH.SUFFIX`, in order of suffix.

Upstream: `ReadLogs`, in staging/src/k8s.io/cri-client/pkg/logs/logs.go.
Differs: `kubectl logs` also gets the rotated files.
"""

import contextlib
import glob
import os
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from kubeling.runtime.protocol import LogLine

_BATCH_BYTES = 256 * 1024
_NAME_BYTES = 64
_WHOLE_LINE = re.compile(rb"\n\S+ \S+ F")


class LogFile:
    """A position in one log. With `last`, it starts near the end, before that many lines.

    It holds nothing open. Rotation changes a file's name, so a file is known by its first record.
    """

    def __init__(self, path: Path, last: int | None = None) -> None:
        self._path = path
        self._first_record, self._offset = b"", 0
        if last is not None:
            self._skip_all_but(last)

    def read(self) -> list[LogLine]:
        """The next batch of lines, or none if the reader has caught up."""
        with self._files() as files:
            # A reader that is slower than the rotation goes on with the oldest file that is left.
            known = self._first_record in files
            for first_record, file in files.items():
                if known and first_record != self._first_record:
                    continue
                offset = self._offset if known else 0
                known = False  # the files after this one are read from their start
                file.seek(offset)
                if records := [r for r in file.readlines(_BATCH_BYTES) if r.endswith(b"\n")]:
                    self._first_record, self._offset = first_record, offset + sum(map(len, records))
                    return list(map(_parse, records))
        return []

    def _skip_all_but(self, lines: int) -> None:
        """Goes back from the end in blocks, so it leaves somewhat more to read than was asked."""
        with self._files() as files:
            for first_record, file in reversed(files.items()):
                for start in reversed(range(0, file.seek(0, os.SEEK_END), _BATCH_BYTES)):
                    file.seek(start)
                    block = file.read(_BATCH_BYTES)
                    lines -= len(_WHOLE_LINE.findall(block))
                    if lines < 0:
                        self._first_record = first_record
                        self._offset = start + block.index(b"\n") + 1
                        return

    @contextlib.contextmanager
    def _files(self) -> Iterator[dict[bytes, BinaryIO]]:
        """Those that hold a record, the oldest first."""
        with contextlib.ExitStack() as stack:
            # The newest is opened before the listing, so that a rotation cannot hide it from both.
            newest = _opened(stack, [self._path])
            rotated = self._path.parent.glob(f"{glob.escape(self._path.name)}.*")
            yield _opened(stack, sorted(rotated)) | newest


def _opened(stack: contextlib.ExitStack, paths: list[Path]) -> dict[bytes, BinaryIO]:
    files: dict[bytes, BinaryIO] = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            file = stack.enter_context(path.open("rb"))
            start = file.readline(_NAME_BYTES)
            if len(start) == _NAME_BYTES or start.endswith(b"\n"):
                files[start] = file
    return files


def _parse(record: bytes) -> LogLine:
    try:
        time, _, tag, text = record.split(b" ", 3)
        seconds = datetime.fromisoformat(time.decode()).timestamp()
        return LogLine(seconds, text[:-1] if tag == b"P" else text)
    except ValueError:
        return LogLine(0, record)  # cut short by a crash, and better shown than lost
