"""A virtual machine with what most users have: systemd, cgroup v2, Docker, ufw and firewalld.

It is emulated, so it runs wherever QEMU does. It has no network card, and forgets all changes when
it ends. Commands reach it through QEMU's guest agent, on a serial port. Its kernel can share no
folder with the host, so the source arrives as a tar archive on a second disk.
"""

import base64
import contextlib
import json
import secrets
import shlex
import socket
import subprocess
import sys
import time

from tests.support.systems import SYSTEMS
from tests.support.waiting import eventually
from tests.systems.vm.image import SOURCE, VENV, build, pack_source

_HOME = SYSTEMS / "vm"
_ARCHIVE, _CONSOLE = _HOME / "source.tar", _HOME / "console.log"
_AGENT = "agent.sock"  # relative to _HOME, since a socket's path may be only 107 bytes long
_ARCHIVE_BYTES = 256 << 20
_PATIENCE_SECONDS, _POLL_SECONDS = 900, 1
_KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off no_timer_check "
    "systemd.default_device_timeout_sec=900 systemd.default_timeout_start_sec=900 "
    "systemd.service_watchdogs=0 systemd.mask=ldconfig.service kubeling.disposable"
)
_ENVIRONMENT = (
    f"PATH={VENV}/bin:/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME=/root",
    "LANG=C.UTF-8",
    "KUBELING_SLOWNESS=10",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1",  # it would compile each plugin's whole package again
    "PYTEST_ADDOPTS=-p pytest_timeout --timeout=2400 --tb=short",
)


@contextlib.contextmanager
def machine():
    """Boots it, unless one is up already, and gives it the source as it is now."""
    with contextlib.ExitStack() as stack:
        if not _is_up():
            stack.enter_context(_booted(*build()))
        pack_source(SYSTEMS / "vm-files", _ARCHIVE)
        unpack = f"mkdir {SOURCE} && tar --extract --directory={SOURCE} --file=/dev/vdb"
        script = f"blockdev --flushbufs /dev/vdb && rm -rf {SOURCE} && {unpack}"
        assert run_inside("sh", "-c", script, folder="/") == 0
        yield


def run_inside(*command, folder=SOURCE):
    """Runs it as root. Prints its output as that comes, and returns its exit status.

    The agent would hand the output over only at the end, so it goes through a file.
    """
    log = f"/run/output-{secrets.token_hex(4)}"
    output = _ask("guest-file-open", {"path": log, "mode": "a+"})
    script = f"cd {folder} && exec {shlex.join(command)} >>{log} 2>&1"
    started = _ask("guest-exec", {"path": "/bin/sh", "arg": ["-c", script], "env": _ENVIRONMENT})
    status = {"exited": False}
    while not status["exited"]:
        time.sleep(_POLL_SECONDS)
        status = _ask("guest-exec-status", started)
        while text := _ask("guest-file-read", {"handle": output, "count": 1 << 16})["buf-b64"]:
            sys.stdout.write(base64.b64decode(text).decode(errors="replace"))
            sys.stdout.flush()
    _ask("guest-file-close", {"handle": output})
    return status.get("exitcode", 1)


@contextlib.contextmanager
def _booted(root, disk):
    _HOME.mkdir(exist_ok=True)
    with _ARCHIVE.open("wb") as archive:
        archive.truncate(_ARCHIVE_BYTES)
    with subprocess.Popen(_qemu(root, disk), cwd=_HOME, stdin=subprocess.DEVNULL) as qemu:
        try:
            eventually(lambda: qemu.poll() is not None or _answers(), _PATIENCE_SECONDS)
            assert qemu.poll() is None, f"the virtual machine did not boot; read {_CONSOLE}"
            yield
        finally:
            qemu.kill()


def _qemu(root, disk):
    (kernel,), (initrd,) = root.glob("boot/vmlinuz-*"), root.glob("boot/initrd.img-*")
    return [
        *("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-nic", "none"),
        # With a thread for each CPU, the kernel may panic when it patches its own code.
        *("-accel", "tcg,thread=single", "-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"),
        *("-smp", "2", "-m", "4G", "-device", "virtio-rng-pci"),
        *("-kernel", kernel, "-initrd", initrd, "-append", _KERNEL_OPTIONS),
        *("-drive", f"file={disk},format=raw,if=virtio,snapshot=on"),
        *("-drive", f"file={_ARCHIVE.name},format=raw,if=virtio,readonly=on"),
        *("-serial", f"file:{_CONSOLE.name}"),
        *("-chardev", f"socket,id=agent,path={_AGENT},server=on,wait=off"),
        *("-device", "virtio-serial-pci"),
        *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
    ]


def _is_up():
    with contextlib.suppress(FileNotFoundError, ConnectionRefusedError), _connect():
        return True
    return False


def _answers():
    with contextlib.suppress(OSError):
        _ask("guest-ping", {}, seconds=5)
        return True
    return False


def _ask(command, arguments, seconds=_PATIENCE_SECONDS):
    """The port may still hold the answer to somebody who gave up, so each request has an ID."""
    request = {"execute": command, "arguments": arguments, "id": secrets.token_hex(4)}
    with _connect() as link, link.makefile() as lines:
        link.settimeout(seconds)
        link.sendall(json.dumps(request).encode() + b"\n")
        for reply in (json.loads(line) for line in lines if request["id"] in line):
            assert "error" not in reply, reply
            return reply["return"]
    raise ConnectionError(f"the virtual machine has ended; read {_CONSOLE}")


@contextlib.contextmanager
def _connect():
    with socket.socket(socket.AF_UNIX) as link:
        with contextlib.chdir(_HOME):
            link.connect(_AGENT)
        yield link
