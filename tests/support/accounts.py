"""Namespaces with accounts of their own, a real sudo, and a network with no way out."""

import contextlib
import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import KUBELING, ROOT, program, run

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
ANN = 61234 + _WORKER
"""Each worker has an Ann of its own, so that a process of hers is that worker's."""
SUBORDINATES = range(7_000_000 + 65536 * _WORKER, 7_000_000 + 65536 * (_WORKER + 1))
SUDOERS = """\
Defaults env_reset, !fqdn, !syslog, secure_path="/usr/sbin:/usr/bin:/sbin:/bin"
root ALL=(ALL) ALL
ann ALL=(ALL) NOPASSWD:SETENV: ALL
"""
PAM = "".join(f"{step} required pam_permit.so\n" for step in ("auth", "account", "session"))


class Machine:
    """Ann has Kubeling in a virtual environment, which sudo's PATH lacks."""

    def __init__(self, folder, holder):
        self.folder, self.home = folder, folder / "ann"
        self.own = self.home / ".local/state/kubeling"
        self.roots = folder / "root/.local/state/kubeling"
        self.enter = program("nsenter"), f"--target={holder}", "--mount", "--net"
        self.as_ann = (
            *("env", f"HOME={self.home}", *self.enter[:-1], f"--setuid={ANN}", f"--setgid={ANN}"),
            f"--net=/proc/{holder}/ns/net",
        )

    def prepare(self, shown):
        self.home.mkdir()
        os.chown(self.home, ANN, ANN)
        (self.folder / "root").mkdir(mode=0o700)
        accounts = (
            f"root:x:0:0::{self.folder}/root:/bin/sh\nann:x:{ANN}:{ANN}::{self.home}:/bin/sh\n"
        )
        for name, text in {"passwd": accounts, "sudoers": SUDOERS, "pam.d/sudo": PAM}.items():
            self.replace_in_etc(name, text)
        tools = Path(program("kubectl")).resolve().parent
        self.show([Path(sys.base_prefix), Path(sys.prefix), ROOT / "src", tools, *shown])

    def replace_in_etc(self, name, text):
        (file := self.folder / name.replace("/", "-")).write_text(text)
        file.chmod(0o444)
        run(*self.enter, "mount", "--bind", file, f"/etc/{name}")

    def allow_rootless(self):
        """Gives Ann what `useradd` and udev give each user of a usual machine."""
        program("rootlesskit")
        for name in ("subuid", "subgid"):
            self.replace_in_etc(name, f"ann:{SUBORDINATES.start}:{len(SUBORDINATES)}\n")
        run(*self.enter, "mount", "-t", "tmpfs", "-o", "mode=755", "net", "/dev/net")
        run(*self.enter, "mknod", "--mode=666", "/dev/net/tun", "c", "10", "200")

    def show(self, needed):
        """Python and the checkout may lie in root's home. A folder with only those covers it."""
        needed = {*needed, *(each.resolve() for each in needed)}
        closed = {f for each in needed for f in each.parents if not f.stat().st_mode & stat.S_IXOTH}
        for number, folder in enumerate(sorted(closed)):
            (cover := self.folder / f"cover-{number}").mkdir()
            cover.chmod(0o755)
            for name in {e.relative_to(folder).parts[0] for e in needed if folder in e.parents}:
                (cover / name).mkdir()
                run(*self.enter, "mount", "--rbind", folder / name, cover / name)
            run(*self.enter, "mount", "--rbind", cover, folder)

    def type(self, line, *, check=True):
        """Runs a line in Ann's shell."""
        tools = (Path(KUBELING).parent, Path(program("kubectl")).resolve().parent)
        variables = f"HOME={self.home}", f"PATH={tools[0]}:{tools[1]}:/usr/bin:/bin"
        shell = "env", "--ignore-environment", *variables, "sh", "-c", f"cd; {line}"
        return run(*self.as_ann, *shell, check=check, timeout=300)

    def sudo(self, words, **options):
        return self.type(f"sudo {shlex.quote(KUBELING)} {words}", **options)

    def owners_in_home(self):
        return {path.lstat().st_uid for path in self.home.rglob("*")}


@contextlib.contextmanager
def machine_with_ann(*shown):
    """Ann can reach the folders that are `shown`, though they may lie in closed ones."""
    program("sudo")
    folder = Path(tempfile.mkdtemp(dir="/tmp"))  # pytest's own are closed to other users
    folder.chmod(0o755)
    holder = [
        program("unshare"),
        "--mount",
        "--net",
        "sh",
        "-c",
        "ip link set lo up; echo; exec cat",
    ]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        machine = Machine(folder, process.pid)
        machine.prepare(shown)
        yield machine
    shutil.rmtree(folder)
