"""Windows' own build of Python, run by wine, with this checkout installed in a virtual environment.

Debian 12's wine cannot load `cryptography`, so Debian 13's runs in a chroot. Each run has its own
network, mounts and processes: it can reach nothing, and leaves nothing behind.
"""

import inspect
import shutil
import sys
from pathlib import Path

from tests.support.programs import ROOT, run
from tests.support.systems import built

PYTHON_VERSION = "3.13"
PYTHON = "/python/environment/Scripts/python.exe"

_WINE = "/usr/lib/wine/wine64"
_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "WINEPREFIX": "/prefix",
    "WINEDEBUG": "-all",
    # No .NET, no browser, and no desktop, which can start copies of itself without end if it has
    # no display. NumPy needs Microsoft's C library, which comes with Python.
    "WINEDLLOVERRIDES": "mscoree,mshtml,explorer.exe=;ucrtbase=n,b",
    "PYTHONPYCACHEPREFIX": r"Z:\python\compiled",
}
_ENTER = """
ip link set lo up
mount -t tmpfs tmp "$1/tmp"
mount -t proc proc "$1/proc"
mount --rbind /dev "$1/dev"
mount --bind "$2" "$1/python"
mount --bind -o ro "$3" "$1/kubeling"
root=$1 && shift 3
exec chroot "$root" env --chdir=/kubeling "$@"
"""
# Without its dependencies, most of which are for sound and video.
_ADD_WINE = """
cd "$1/tmp"
APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq download libwine wine64 &&
  for package in *.deb; do dpkg-deb --extract "$package" .. && rm "$package" || exit; done
"""
_INSTALL_PYTHON = """
import asyncio, os, sys, rattler

async def main(wanted, folder):
    records = await rattler.solve(["conda-forge"], [wanted], platforms=["win-64", "noarch"])
    await rattler.install(records, folder, platform=rattler.Platform("win-64"), show_progress=False)

asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # rattler's threads can crash an interpreter that shuts down in the usual way
"""
_FOR_TESTS = ("pytest", "pytest-timeout", "pytest-xdist", "hypothesis", "urllib3")
_FOR_INSTALLING = ("pip", "hatchling", "editables")


class Wine:
    def __init__(self):
        self._root = built("wine", _build_wine, inspect.getsource(_build_wine), _ADD_WINE)
        inputs = (Path(__file__), ROOT / "requirements.lock", ROOT / "pyproject.toml")
        self._python = built("windows-python", self._build_python, *inputs)

    def python(self, *arguments, **options):
        return _inside(self._root, self._python, _WINE, PYTHON, *arguments, **options)

    def _build_python(self, folder):
        def windows(*command):
            _inside(self._root, folder, _WINE, *command)

        run(sys.executable, "-c", _INSTALL_PYTHON, f"python={PYTHON_VERSION}", folder, timeout=1200)
        windows("/python/python.exe", "-m", "venv", "--without-pip", "/python/environment")
        run(
            *(sys.executable, "-m", "uv", "pip", "install", "--only-binary=:all:"),
            *("--python-platform=windows", f"--python-version={PYTHON_VERSION}"),
            *("--target", folder / "environment/Lib/site-packages", "--link-mode=copy"),
            *("-r", ROOT / "pyproject.toml", "-c", ROOT / "requirements.lock", *_FOR_TESTS),
            *_FOR_INSTALLING,
            timeout=1200,
        )
        windows(PYTHON, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "-e", ".")


def _build_wine(root):
    packages = "--include=dash,coreutils,libc-bin,libunwind8,libz-mingw-w64"
    hook = f"--extract-hook={_ADD_WINE}"
    run("mmdebstrap", "--variant=extract", packages, hook, "trixie", root, timeout=1800)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("proc", "python", "kubeling", "prefix"):
        (root / name).mkdir(exist_ok=True)
    zlib = root / "usr/x86_64-w64-mingw32/lib/zlib1.dll"
    shutil.copy(zlib, root / "usr/lib/x86_64-linux-gnu/wine/x86_64-windows")
    # The registry is saved only as wine's server ends, and only that shows that all went well.
    wait = "/usr/lib/wine/wineserver64 --wait"
    first_start = f"{_WINE} wineboot --init; {wait}; test -s /prefix/system.reg"
    _inside(root, root / "python", "sh", "-c", first_start, timeout=300)
    shutil.copy(zlib, root / "prefix/drive_c/windows/system32")


def _inside(root, python, *command, timeout=1800, **options):
    alone = ("unshare", "--mount", "--net", "--pid", "--fork", "--kill-child")
    words = (*alone, "sh", "-ec", _ENTER, "sh", root, python, ROOT, *command)
    # Windows' Python writes to a pipe in its code page, and UTF-8 mode would hide faults.
    options = {"errors": "backslashreplace", **options}
    return run(*words, stdin="", env=_ENVIRONMENT, timeout=timeout, **options)
