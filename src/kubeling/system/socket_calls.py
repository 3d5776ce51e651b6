"""Lets Kubeling change the TCP port that a child process binds or connects to. Only Linux can.

A seccomp filter in the child stops each `bind` and `connect`, and reports it on a descriptor. The
port is then replaced in the child's own memory, and the call goes on. That needs no privileges, and
works on a Go program too, which has no C library whose functions could be replaced.

The trap is a child that dies during its call, and whose ID another process gets. So its memory is
opened first, and used only if the call is still waiting after that.

Upstream: none; `man 2 seccomp_unotify` describes the mechanism.
"""

import asyncio
import contextlib
import os
import platform
import re
import select
import socket
import struct
import sys
from collections.abc import Callable
from ipaddress import ip_address

PortChoice = Callable[[int], int]
"""Is given the port that the process asks for, and returns the one that it gets."""

_RECEIVE, _SEND, _IS_WAITING = 0xC0502100, 0xC0182101, 0x80082102
_REPORT = struct.Struct("QIIiIQ6Q")
_ANSWER = struct.Struct("QqiI")
_GO_ON, _FIRST_KERNEL_TO_GO_ON = 1, (5, 5)
_PORT = slice(2, 4)
_HOSTS: dict[int, slice] = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}
_LONGEST_ADDRESS = 24
_LOOPBACK = bytes((127, 0, 0, 1))


def can_edit_calls_of(pid: int) -> bool:
    kernel = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    try:
        with open(f"/proc/{pid}/mem", "r+b"):
            return kernel >= _FIRST_KERNEL_TO_GO_ON
    except OSError:
        return False


class SocketCalls:
    """Answers the calls of a process, and of all that it starts, on the event loop.

    The process sends its filter's descriptor over `channel`, with the number of the call `bind`.
    `on_connect` hears only of connections to this machine. `alias` is an IPv4 address that the
    process takes for its own, and for which it gets 127.0.0.1.
    """

    def __init__(
        self, channel: socket.socket, on_bind: PortChoice, on_connect: PortChoice, alias: str
    ) -> None:
        self._loop, self._channel = asyncio.get_running_loop(), channel
        self._on_bind, self._on_connect = on_bind, on_connect
        self._alias = ip_address(alias).packed if alias else None
        self._reports: int | None = None
        self._bind = 0
        self._loop.add_reader(channel.fileno(), self._take_descriptor)

    def close(self) -> None:
        self._loop.remove_reader(self._channel.fileno())
        self._channel.close()
        if self._reports is not None:
            self._loop.remove_reader(self._reports)
            os.close(self._reports)

    def _take_descriptor(self) -> None:
        if sys.platform != "linux":
            raise NotImplementedError
        self._loop.remove_reader(self._channel.fileno())
        number, descriptors, _, _ = socket.recv_fds(self._channel, 16, 1)
        if descriptors:
            self._bind, self._reports = int(number), descriptors[0]
            os.set_inheritable(self._reports, False)
            self._loop.add_reader(self._reports, self._answer, self._reports)

    def _answer(self, reports: int) -> None:
        if sys.platform != "linux":
            raise NotImplementedError
        import fcntl

        # The descriptor also counts as readable once the processes are gone. A read would block.
        poll = select.poll()
        poll.register(reports, select.POLLIN)
        events = dict(poll.poll(0)).get(reports, 0)
        if events & select.POLLHUP:
            self._loop.remove_reader(reports)
        if not events & select.POLLIN:
            return
        with contextlib.suppress(FileNotFoundError):  # a signal has ended the call
            report = fcntl.ioctl(reports, _RECEIVE, bytes(_REPORT.size))
            call, pid, _, number, _, _, descriptor, pointer, length, *_ = _REPORT.unpack(report)
            try:
                # A process may forbid us to look. Its call then goes on as it is.
                with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "r+b", 0) as memory:
                    fcntl.ioctl(reports, _IS_WAITING, struct.pack("Q", call))
                    protocol = os.getxattr(f"/proc/{pid}/fd/{descriptor}", "system.sockprotoname")
                    if protocol.startswith((b"TCP", b"MPTCP")):
                        size = min(length, _LONGEST_ADDRESS)
                        self._edit(memory.fileno(), pointer, size, is_bind=number == self._bind)
            finally:
                fcntl.ioctl(reports, _SEND, _ANSWER.pack(call, 0, 0, _GO_ON))

    def _edit(self, memory: int, pointer: int, size: int, *, is_bind: bool) -> None:
        if sys.platform != "linux":
            raise NotImplementedError
        asked = os.pread(memory, size, pointer)
        address = bytearray(asked)
        host = _HOSTS.get(int.from_bytes(address[:2], sys.byteorder))
        if host is None or len(address) < host.stop or not (port := int.from_bytes(address[_PORT])):
            return
        if asked[host] == self._alias:
            address[host] = _LOOPBACK
        if is_bind:
            chosen = self._on_bind(port)
        else:
            chosen = self._on_connect(port) if _is_this_machine(address[host]) else port
        address[_PORT] = chosen.to_bytes(2)
        if address != asked:
            os.pwrite(memory, address, pointer)


def _is_this_machine(packed: bytearray) -> bool:
    host = ip_address(bytes(packed))
    host = getattr(host, "ipv4_mapped", None) or host
    return host.is_loopback or host.is_unspecified
