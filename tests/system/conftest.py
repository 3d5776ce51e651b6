import os
import sys

import pytest

LIKE_MACOS = """
import errno, os, sys, sysconfig

sysconfig.get_config_vars()  # the name of their module has the real platform in it
import ctypes, urllib.request, uuid

sys.platform = "darwin"
for name in (
    "listxattr getxattr setxattr removexattr memfd_create pidfd_open posix_fallocate fdatasync "
    "sched_getaffinity unshare setns pipe2 eventfd O_PATH"
).split():
    vars(os).pop(name, None)


def refuse_linux(event, details):
    is_read = event in ("open", "os.listdir", "os.scandir")
    if is_read and str(details[0]).startswith(("/proc", "/sys")):
        raise FileNotFoundError(errno.ENOENT, "macOS has none", details[0])
    if event == "ctypes.dlsym" and details[1] in ("prctl", "unshare", "syncfs", "umount2"):
        raise AttributeError(details[1])


sys.addaudithook(refuse_linux)
"""


@pytest.fixture(params=["native", "like-macos"] if sys.platform == "linux" else ["native"])
def system(request, tmp_path, monkeypatch):
    """On Linux the test runs again, with all that macOS lacks hidden from the Pythons it starts."""
    if request.param == "like-macos":
        (folder := tmp_path / "site").mkdir()
        (folder / "sitecustomize.py").write_text(LIKE_MACOS)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return "darwin" if request.param == "like-macos" else sys.platform
