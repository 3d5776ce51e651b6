"""Links, and paths that come from a pod's spec.

Windows allows symbolic links only to administrators and in developer mode. Anybody may make a
junction to a folder there, or a hard link to a file.
"""

import contextlib
import os
import sys
from pathlib import Path

HAS_SYMLINKS = sys.platform != "win32"


def link(place: Path, source: Path) -> None:
    """Makes `place` lead to the source, which exists. A link that is there already gives way."""
    if sys.platform == "win32":
        import _winapi

        with contextlib.suppress(FileNotFoundError):
            os.unlink(place)  # of a junction too, but never of a real folder
        if source.is_dir():
            _winapi.CreateJunction(str(source), str(place))
        else:
            place.hardlink_to(source)
    else:
        if place.is_symlink():
            place.unlink()
        place.symlink_to(source)


def check_plain(path: str) -> str:
    """Returns a Linux path, unless Windows would take a part of it for a drive or a separator."""
    if sys.platform == "win32" and ("\\" in path or ":" in path):
        raise ValueError(f"Windows can have no file named {path!r}")
    return path
