"""A file that holds disk space, so that there is some to give back when the disk is full.

Counting free bytes would not do, since any other program may use them up. Bytes that a file of ours
occupies stay ours. `space` says which writes may spend them.
"""

import contextlib
import os
import shutil
import sys
from pathlib import Path

from kubeling.store.space import reserve_for
from kubeling.system.files import open_private, write_at


def reserve_of(database: Path) -> Path:
    return database.with_suffix(".reserve")


class DiskReserve:
    def __init__(self, database: Path) -> None:
        self._folder = database.parent
        self.size = reserve_for(shutil.disk_usage(self._folder).total)
        """What it holds while the disk has room."""
        self._step = self.size // 16
        self._descriptor = open_private(reserve_of(database))

    def refill(self) -> int:
        """Grows the file as far as it can, and returns how much room there is for new data.

        That is negative while part of the reserve is spent. One step's worth of the disk is left
        alone, for the log and the kubeconfig.
        """
        if not self.size:  # the file system does not tell how large it is
            return sys.maxsize
        held = self._held
        room = held + shutil.disk_usage(self._folder).free - self._step - self.size
        if (wanted := self.size + min(room, 0)) > held:
            try:
                self._grow(held, wanted)
            except OSError:  # a quota, which the count of free space does not show
                return self._held - self.size
        return room

    def release_some(self) -> bool:
        """Gives some space back to the disk, and returns whether there was any.

        It goes a step at a time, since whatever has filled the disk may take what we leave over.
        """
        if not (held := self._held) or not self._step:
            return False
        os.ftruncate(self._descriptor, max(held - self._step, 0))
        return True

    @property
    def is_nearly_spent(self) -> bool:
        """Whether there is less left than two steps."""
        return self._held < 2 * self._step

    def release_if_full(self) -> None:
        """Makes room for the few small files that a start writes."""
        if shutil.disk_usage(self._folder).free < self._step:
            self.release_some()

    def close(self) -> None:
        os.close(self._descriptor)

    @property
    def _held(self) -> int:
        return os.fstat(self._descriptor).st_size

    def _grow(self, start: int, end: int) -> None:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # ZFS cannot allocate without writing
                os.posix_fallocate(self._descriptor, start, end - start)
                return
        filling = os.urandom(2**17)  # a file system that compresses would not store zeros
        while start < end:
            start += write_at(self._descriptor, filling[: end - start], start)
