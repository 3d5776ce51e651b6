"""Whether a TCP port of this machine is free, and on which ones a process listens.

Upstream: none.
"""

import contextlib
import errno
import socket
import sys


def is_free(port: int) -> bool:
    """Whether a server could listen on it, at any address. An ordinary user cannot on port 80."""
    hosts = [(socket.AF_INET, ""), (socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::")]
    for family, host in hosts:
        try:
            with socket.socket(family) as trial:
                if sys.platform != "win32":  # there the option would share a port that is in use
                    trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                trial.bind((host, port))
        except OSError as error:
            if error.errno in (errno.EADDRINUSE, errno.EACCES):  # and not that IPv6 is off
                return False
    return True


def reserve(port: int) -> socket.socket | None:
    """On Linux, keeps other Kubelings from a free port until the result is closed.

    Two servers may both bind a port, and only the second `listen` fails. So finding it free is not
    enough. The reservation is a name for a socket, which is no file and ends with this process.
    """
    if sys.platform != "linux":
        raise NotImplementedError
    reservation = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError):
        reservation.bind(f"\0kubeling-port-{port}")
        if is_free(port):
            return reservation
    reservation.close()
    return None


def ports_served_by(pid: int) -> set[int]:
    """The ports on which the process or its descendants listen, and nobody else does."""
    import psutil

    ports, family = set(), []
    with contextlib.suppress(psutil.Error):
        first = psutil.Process(pid)
        family = [first, *first.children(recursive=True)]
    for process in family:
        with contextlib.suppress(psutil.Error):
            sockets = process.net_connections("tcp")
            ports |= {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
    # Windows lets two servers share a port by default. macOS does not, and shows only our own.
    if ports and sys.platform != "darwin":
        pids = {process.pid for process in family}
        for each in psutil.net_connections("tcp"):
            if each.laddr and each.status == psutil.CONN_LISTEN and each.pid not in pids:
                ports.discard(each.laddr.port)
    return ports
