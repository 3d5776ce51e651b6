"""Starts and stops containerd itself. Containers run on without it, each pod under its own shim.

Upstream: none; the machine's init system runs the container runtime.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
from pathlib import Path

from kubeling.machinery.setup_error import SetupError
from kubeling.runtime.containerd.cri import Cri
from kubeling.runtime.containerd.daemon_files import write_daemon_files
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.scope import move_into_scope
from kubeling.runtime.containerd.settings import ContainerdConfiguration
from kubeling.transport.rpc import RpcError

_TIMEOUT_SECONDS, _POLL_SECONDS = 60, 0.01


async def start_daemon(layout: Layout, settings: ContainerdConfiguration | None = None) -> Cri:
    """Returns a client once containerd answers. Without `settings`, the last ones hold."""
    await stop_daemon(layout)  # one that the last run left behind may have other settings
    for folder in (layout.home, layout.run):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if settings or not layout.config.exists():
        write_daemon_files(layout, settings or ContainerdConfiguration())
    layout.socket.unlink(missing_ok=True)
    process = _spawn(layout, settings.proxy.variables() if settings else {})
    layout.pid_file.write_text(str(process.pid))
    await move_into_scope(layout, process.pid)
    cri = Cri(layout.socket)
    for _ in range(int(_TIMEOUT_SECONDS / _POLL_SECONDS)):
        if process.poll() is not None:
            break
        if layout.socket.exists():
            with contextlib.suppress(RpcError):
                await cri.call("ListPodSandbox", 1)
                return cri
        await asyncio.sleep(_POLL_SECONDS)
    await cri.aclose()
    await stop_daemon(layout)
    raise SetupError(f"containerd did not start; read {layout.log}, or use --runtime simulated")


async def stop_daemon(layout: Layout) -> None:
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        if pid := running_pid(layout):
            os.kill(pid, signal_number)
        for _ in range(int(10 / _POLL_SECONDS)):
            if not running_pid(layout):
                return
            await asyncio.sleep(_POLL_SECONDS)


def running_pid(layout: Layout) -> int | None:
    """The number in the file may by now be another program's, so its command line is checked."""
    try:
        pid = int(layout.pid_file.read_text())
        arguments = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
    except (FileNotFoundError, ProcessLookupError, PermissionError, ValueError):
        return None  # any other error, such as a lack of file descriptors, proves no death
    return pid if os.fsencode(layout.config) in arguments else None


def _spawn(layout: Layout, variables: dict[str, str]) -> subprocess.Popen[bytes]:
    with layout.log.open("ab") as log:
        return subprocess.Popen(
            ["containerd", "--config", layout.config, "--log-level", "warn"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=os.environ | variables,
            start_new_session=True,  # Ctrl-C is for Kubeling, which still needs it to clean up
            umask=0o022,  # it makes files, such as resolv.conf, that any user in a pod must read
        )
