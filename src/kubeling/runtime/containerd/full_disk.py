"""Lets containers end, and pods go, when the node's disk is full.

containerd writes a container's exit to a file before CRI tells of it. On a full disk the container
would seem to run on, and its pod could not be removed, even if that is what would make room. So an
exit that is heard of then is believed at once, and part of a reserve is freed for containerd, which
tries again by itself. Each exit frees only a share of what is left: whatever has filled the disk
may take that too, until it is the one that ends.

Upstream: none; the kubelet relies on eviction to keep the disk from filling.
"""

import contextlib
import os
import shutil
from collections.abc import Collection

from kubeling.runtime.containerd.cri import Exit
from kubeling.runtime.containerd.layout import Layout

_RESERVE_BYTES, _SHARES = 8 * 2**20, 16
_FULL_BYTES = _RESERVE_BYTES // _SHARES
"""A disk with less room than this counts as full."""


class FullDisk:
    def __init__(self, layout: Layout) -> None:
        self.unrecorded_exits: dict[str, Exit] = {}
        """By container ID, for as long as CRI lists the container as running."""
        self._reserve = layout.home / "reserve"
        self._has_freed = False

    def observe_exit(self, ended: Exit) -> None:
        with contextlib.suppress(OSError):
            if self._free_bytes() < _FULL_BYTES:
                self.unrecorded_exits[ended.container_id] = ended
                self._free_a_share()

    def review(self, running: Collection[str]) -> None:
        """Forgets the exits that CRI no longer lists as `running`, and looks after the reserve."""
        for recorded in self.unrecorded_exits.keys() - running:
            del self.unrecorded_exits[recorded]
        with contextlib.suppress(OSError):
            if (free := self._free_bytes()) > 2 * _RESERVE_BYTES:
                self._fill_reserve()
            elif free < _FULL_BYTES and not self._has_freed:  # for the pods that ended earlier
                self._free_a_share()

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._reserve.parent).free

    def _free_a_share(self) -> None:
        held = self._reserve.stat().st_size
        os.truncate(self._reserve, held - held // _SHARES)
        self._has_freed = True

    def _fill_reserve(self) -> None:
        with self._reserve.open("ab") as file:
            if file.tell() < _RESERVE_BYTES:
                os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
        self._has_freed = False
