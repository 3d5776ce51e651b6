"""How the addresses of Endpoints are grouped: ports that have the same addresses share a subset.

The same addresses can be grouped in many ways. With one canonical way, Endpoints that have not
changed compare equal, and are not written again.

Upstream: `RepackSubsets`, in pkg/api/v1/endpoints.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from kubeling.controllers.endpoints.backends import Port
from kubeling.machinery.objects import Object, text_at, updated

MOST_ADDRESSES = 1000


class Subset(NamedTuple):
    ports: tuple[Port, ...]
    ready: list[Object]
    unready: list[Object]

    @classmethod
    def of(cls, subset: Object) -> "Subset":
        ports = tuple(map(Port.of, subset.get("ports", ())))
        return cls(ports, subset.get("addresses", []), subset.get("notReadyAddresses", []))

    def wire_form(self) -> Object:
        ports = [updated(port.wire_form(), name=port.name or None) for port in self.ports]
        fields = {"addresses": self.ready, "notReadyAddresses": self.unready, "ports": ports}
        return {name: value for name, value in fields.items() if value}


def regrouped(subsets: Iterable[Subset]) -> list[Subset]:
    """The canonical grouping. An address that is listed as both ready and not is not ready."""
    addresses: dict[tuple[str, str], Object] = {}
    readiness: dict[Port | None, dict[tuple[str, str], bool]] = {}
    for subset in subsets:
        for ready, listed in ((True, subset.ready), (False, subset.unready)):
            for address in listed:
                identity = address["ip"], text_at(address, "targetRef", "uid")
                addresses.setdefault(identity, address)
                for port in subset.ports or (None,):
                    states = readiness.setdefault(port, {})
                    states[identity] = ready and states.get(identity, True)
    groups: dict[Hashable, Subset] = {}
    for port, states in readiness.items():
        members = tuple(sorted(states.items()))
        group = groups.get(members) or Subset(
            (),
            [addresses[identity] for identity, ready in members if ready],
            [addresses[identity] for identity, ready in members if not ready],
        )
        groups[members] = group._replace(ports=(*group.ports, port)) if port else group
    return list(groups.values())
