"""Files that only their owner can read, and files that another process may have open.

Windows ignores a file's mode. A new file there gets the access list of its folder, and a folder
such as `C:\\clusters` lets every user read. So a private file is created with a list of its own.

Windows also refuses to replace or remove a file that somebody has open, be it kubectl or a virus
scanner. That passes in a moment, so such a change is tried again.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PATIENCE_SECONDS, _RETRY_SECONDS = 10, 0.02

if sys.platform == "win32":
    import msvcrt

    import pywintypes
    import win32api
    import win32con
    import win32file
    import win32security

    from kubeling.system.windows_calls import os_errors

    def open_private(path: Path, flags: int = 0) -> int:
        """Opens for reading and writing, and creates the file if need be. Returns a descriptor.

        `flags` may have `O_EXCL` or `O_APPEND`. As on Unix, the file can be removed while open.
        """
        access = win32con.GENERIC_READ | win32con.GENERIC_WRITE
        sharing = win32con.FILE_SHARE_READ | win32con.FILE_SHARE_WRITE | win32con.FILE_SHARE_DELETE
        creation = win32con.CREATE_NEW if flags & os.O_EXCL else win32con.OPEN_ALWAYS
        with os_errors(path):
            handle = win32file.CreateFile(str(path), access, sharing, _private(), creation, 0, None)
        return msvcrt.open_osfhandle(int(handle.Detach()), flags & os.O_APPEND | os.O_NOINHERIT)

    def make_private_folder(path: Path) -> None:
        """What is made in the folder is private too. One that exists stays as it is."""
        if not path.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with os_errors(path):
                    win32file.CreateDirectory(str(path), _private(inheritance="OICI"))
            except FileExistsError:
                if not path.is_dir():
                    raise

    def _private(inheritance: str = "") -> Any:
        """Full access (FA) for this user and the system (SY), and nothing from the folder (P)."""
        token = win32security.OpenProcessToken(win32api.GetCurrentProcess(), win32con.TOKEN_QUERY)
        user, _ = win32security.GetTokenInformation(token, win32security.TokenUser)
        readers = (win32security.ConvertSidToStringSid(user), "SY")
        rules = "".join(f"(A;{inheritance};FA;;;{reader})" for reader in readers)
        attributes = pywintypes.SECURITY_ATTRIBUTES()
        attributes.bInheritHandle = False
        attributes.SECURITY_DESCRIPTOR = (
            win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(
                f"D:P{rules}", win32security.SDDL_REVISION_1
            )
        )
        return attributes

else:

    def open_private(path: Path, flags: int = 0) -> int:
        """Opens for reading and writing, and creates the file if need be. Returns a descriptor."""
        return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600)

    def make_private_folder(path: Path) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)


def touch_private(path: Path) -> None:
    os.close(open_private(path))


def write_at(descriptor: int, data: bytes, offset: int) -> int:
    """Returns how many bytes were written. On Windows, no other thread may use the descriptor."""
    if sys.platform == "win32":
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.write(descriptor, data)
    return os.pwrite(descriptor, data, offset)


def replace(source: Path, target: Path) -> None:
    once_closed(lambda: os.replace(source, target))


def once_closed(change: Callable[[], object]) -> None:
    """Replaces or removes files. On Windows, it waits for those who have them open."""
    gives_up_at = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            change()
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() > gives_up_at:
                raise
            time.sleep(_RETRY_SECONDS)
        else:
            return
