"""The loopback ports that stand in for a container's own.

All local processes share one network, so two replicas cannot both listen on 8080. Each gets a free
port instead, and reads it from `KUBELING_PORT_8080`. Probes and webhooks are redirected there.
"""

import asyncio
import contextlib
import socket
from collections.abc import Iterator

from kubeling.machinery.objects import Object

LOOPBACK = "127.0.0.1"
NETWORK_CHECKS = ("httpGet", "tcpSocket", "grpc")
_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
_ANY = 0


class Ports:
    """One for each port that the container declares or probes, or else one for all."""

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

    def __iter__(self) -> Iterator[int]:
        return iter(self._local.values())

    def local(self, port: int | str) -> int | None:
        """The loopback port for a container's port, by its number or its name."""
        found: int | None = self._local.get(self._names.get(port, port), self._local.get(_ANY))
        return found

    def variables(self) -> dict[str, str]:
        ports = (*(number for number in self._local if number != _ANY), *self._names)
        named = {f"KUBELING_PORT_{p}".upper().replace("-", "_"): str(self.local(p)) for p in ports}
        return {"KUBELING_PORT": str(next(iter(self._local.values()))), **named}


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
