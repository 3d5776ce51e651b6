"""Builds the virtual machine's disk, and packs the source for it.

Python compiles slowly under emulation. So the disk's files are kept as a folder too, in which the
machine's own Python compiles everything at full speed, by `chroot`.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

from tests.support.programs import ROOT, program, run
from tests.support.systems import built

SOURCE, VENV = "/opt/kubeling", "/opt/venv"

_BUILD_ROOT, _LOCK = Path(__file__).with_name("build_root"), ROOT / "requirements.lock"
_PYTHON = "3.13"
_PACKAGES = f"{VENV}/lib/python{_PYTHON}/site-packages"
_SHARED = ("src", "tests", "docs", "examples", "pyproject.toml")
_NEVER_IMPORTED = r"/(mypy|mypyc|tests|kubernetes|kubernetes_asyncio)/"
_COMMAND = f"#!{VENV}/bin/python\nfrom kubeling.cli.main import main\nmain()\n"
_run = partial(run, timeout=3000)


def build():
    """Returns the folder of the machine's files, and the disk that holds them."""
    root = built("vm-files", partial(_run, _BUILD_ROOT), _BUILD_ROOT)
    return root, built("vm-disk", partial(_build_disk, root), _BUILD_ROOT, _LOCK) / "disk"


def pack_source(root, archive):
    """Writes over the start of the archive, which is a disk of the running machine."""
    copy = Path(f"{root}{SOURCE}")
    shared = (ROOT / name for name in _SHARED)
    _run("rsync", "--archive", "--delete", "--exclude=__pycache__", *shared, copy)
    _compile(root, f"{SOURCE}/src")
    _run("sh", "-c", 'tar --create --directory "$0" . 1<>"$1"', copy, archive)


def _build_disk(root, folder):
    _run("chroot", root, "python3", "-m", "venv", "--clear", "--without-pip", VENV)
    for_machine = (f"--python-version={_PYTHON}", f"--target={root}{_PACKAGES}")
    _run(
        *(sys.executable, "-m", "uv", "pip", "install", f"--python={sys.executable}", *for_machine),
        *("--only-binary=:all:", "--no-deps", "--link-mode=copy", f"--requirement={_LOCK}"),
    )
    _compile(root, "-j0", "-x", _NEVER_IMPORTED, _PACKAGES)
    _install_kubeling(root)
    for name in ("kubectl", "kube-proxy"):
        shutil.copy(program(name), root / "usr/local/bin")
    _run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, folder / "disk", "8G")


def _install_kubeling(root):
    """As an editable install does it, so that the source can change without a new disk."""
    packages, command = Path(f"{root}{_PACKAGES}"), Path(f"{root}{VENV}/bin/kubeling")
    (metadata,) = Path(sys.prefix).glob("lib/*/site-packages/kubeling-*.dist-info")
    shutil.copytree(metadata, packages / metadata.name)
    (packages / "kubeling.pth").write_text(f"{SOURCE}/src\n")
    command.write_text(_COMMAND)
    command.chmod(0o755)


def _compile(root, *arguments):
    _run("chroot", root, "python3", "-m", "compileall", "-q", *arguments)
