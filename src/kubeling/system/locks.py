"""Locks between processes, which the system frees when their process dies.

On Unix they are `flock`s, as every release of Kubeling takes them. A lock on Windows keeps others
from reading the bytes that it covers. So there it covers one byte far beyond the end of the file.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

if sys.platform == "win32":
    import hashlib
    import msvcrt

    import pywintypes
    import win32con
    import win32event
    import win32file
    import winerror

    from kubeling.system.windows_calls import os_errors

    _FAR_AWAY = 2**30  # the upper half of the byte's offset

    def try_lock(descriptor: int, *, shared: bool = False) -> bool:
        """False if another has the lock. It lasts until the file is closed."""
        kind = 0 if shared else win32con.LOCKFILE_EXCLUSIVE_LOCK
        place = pywintypes.OVERLAPPED()
        place.OffsetHigh = _FAR_AWAY
        handle = msvcrt.get_osfhandle(descriptor)
        try:
            with os_errors():
                win32file.LockFileEx(handle, kind | win32con.LOCKFILE_FAIL_IMMEDIATELY, 1, 0, place)
        except OSError as error:
            if error.winerror != winerror.ERROR_LOCK_VIOLATION:
                raise
            return False
        return True

    @contextlib.contextmanager
    def folder_lock(folder: Path) -> Iterator[None]:
        """A folder cannot be locked here, so this is a mutex that is named after it."""
        name = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(pywintypes.error):  # it is another user's
                create: Any = win32event.CreateMutex  # its stub does not take None
                mutex = create(None, False, f"Global\\kubeling-folder-{name}")
                win32event.WaitForSingleObject(mutex, win32event.INFINITE)
                stack.callback(win32event.ReleaseMutex, mutex)
            yield

else:
    import fcntl

    def try_lock(descriptor: int, *, shared: bool = False) -> bool:
        """False if another has the lock. It lasts until the file is closed."""
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    @contextlib.contextmanager
    def folder_lock(folder: Path) -> Iterator[None]:
        """Keeps other Kubelings out while a file in the folder is read and then replaced."""
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with contextlib.suppress(OSError):  # NFS locks only what is open for writing
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
