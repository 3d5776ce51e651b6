"""The ports of this machine at which a container's own are found.

All local processes share one network, so two replicas cannot both listen on 8080. There are three
places where the container's port 8080 may be:

1. On a free port that stands in for it, if the program reads `KUBELING_PORT_8080`.
2. On 8080 itself, if the program listens where its manifest says, and that port was free.
3. On another free port, to which Kubeling moved it because 8080 was taken.

The trap is the second. Whoever answers on 8080 may be another test's process, so nothing is sent
there until it is known that this one has it.
"""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterator

from kubeling.machinery.objects import Object
from kubeling.system.tcp_ports import reserve

LOOPBACK = "127.0.0.1"
NETWORK_CHECKS = ("httpGet", "tcpSocket", "grpc")
_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
_ANY = 0


class StandIns:
    """A free port for each that the container declares or probes, or else one for all."""

    def __init__(self, spec: Object) -> None:
        declared = spec.get("ports", ())
        self._names = {each["name"]: each["containerPort"] for each in declared if "name" in each}
        wanted = [each["containerPort"] for each in declared] or [_ANY]
        with contextlib.ExitStack() as held:  # all at once, so that no two are the same
            self._local = {
                number: held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1]
                for number in dict.fromkeys([*wanted, *_probed(spec)])
            }
        if _ANY in self._local and len(self._local) > 1:
            self._local[_ANY] = list(self._local.values())[1]
        self.numbers = [number for number in self._local if number != _ANY]
        """The container's ports that the spec tells of."""

    def __iter__(self) -> Iterator[int]:
        return iter(self._local.values())

    def number_of(self, port: int | str) -> int | None:
        return port if isinstance(port, int) else self._names.get(port)

    def local(self, port: int | str) -> int | None:
        """The loopback port for a container's port, by its number or its name."""
        found: int | None = self._local.get(self._names.get(port, port), self._local.get(_ANY))
        return found

    def dedicate(self, number: int) -> int:
        """The stand-in for just this port. Once the program is told of one, none is for all."""
        self._local.pop(_ANY, None)
        if number not in self._local:
            self._local[number] = _free_port()
        return int(self._local[number])

    def variables(self) -> dict[str, str]:
        ports = (*self.numbers, *self._names)
        named = {f"KUBELING_PORT_{p}".upper().replace("-", "_"): str(self.local(p)) for p in ports}
        return {"KUBELING_PORT": str(next(iter(self._local.values()))), **named}


class BoundPorts:
    """Decides which port a process gets when it binds one: that port if it is free, or another."""

    def __init__(self, on_move: Callable[[int, int], None]) -> None:
        self.given: dict[int, int] = {}
        """By the port that the process asked for."""
        self._on_move = on_move
        self._reservations: list[socket.socket] = []

    def give(self, asked: int) -> int:
        if asked in self.given or asked in self.given.values():
            return self.given.get(asked, asked)
        port = asked
        while (reservation := reserve(port)) is None:
            port = _free_port()
        self._reservations.append(reservation)
        self.given[asked] = port
        if port != asked:
            self._on_move(asked, port)
        return port

    def release(self) -> None:
        self.given.clear()
        while self._reservations:
            self._reservations.pop().close()


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as server:
        return int(server.getsockname()[1])


def _probed(spec: Object) -> Iterator[int]:
    for handler in (spec[probe] for probe in _PROBES if probe in spec):
        ports = (handler[kind]["port"] for kind in NETWORK_CHECKS if kind in handler)
        yield from (port for port in ports if isinstance(port, int))


async def is_listening(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(LOOPBACK, port)
    except OSError:
        return False
    writer.close()
    return True
