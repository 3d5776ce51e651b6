"""The devices that ResourceSlices offer to a node, and whether a CEL selector wants one.

A driver publishes a pool of devices as several slices, and cannot update them all at once. So only
the slices of a pool's newest generation count, and the pool is incomplete until all of those are
there.

Upstream: `GatherPools`, in staging/src/k8s.io/dynamic-resource-allocation/structured.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgspec

from kubeling.client.informer import Informer
from kubeling.machinery.objects import EMPTY, Object, canonical, name_of
from kubeling.machinery.quantity import parse_quantity
from kubeling.rules.node_affinity import selects_node

DeviceId = tuple[str, str, str]
"""Driver, pool and name."""


class Device:
    def __init__(self, spec: Object, offer: Object) -> None:
        self.id: DeviceId = offer["driver"], offer["pool"]["name"], spec["name"]
        self.offer = offer
        """The spec of its slice."""
        self._spec = spec

    def attribute(self, qualified: str) -> bytes | None:
        """An attribute's type and value, encoded. A name without a domain has the driver's."""
        attributes = self._spec.get("attributes", EMPTY)
        short = qualified.removeprefix(f"{self.id[0]}/")
        found = attributes.get(qualified) or attributes.get(short)
        return canonical(found) if found else None

    def satisfies(self, expression: str) -> bool:
        """Evaluates a CEL selector on this device. Raises ValueError if that fails."""
        return _evaluate(expression, self._facts)

    @cached_property
    def _facts(self) -> bytes:
        spec = self._spec
        return canonical((self.id[0], spec.get("attributes", EMPTY), spec.get("capacity", EMPTY)))


class Pool(NamedTuple):
    driver: str
    name: str
    devices: list[Device]
    is_complete: bool
    flaw: str
    """Why the pool is invalid. Empty if it is not."""


def by_node(resource_slice: Object) -> Iterable[Hashable]:
    """Indexes a slice by its node, or by the empty string if it is not local to one."""
    return (resource_slice["spec"].get("nodeName", ""),)


def pools_for(node: Object, slices: Informer) -> list[Pool]:
    offers = [each["spec"] for each in slices.find(by_node, name_of(node))]
    for each in slices.find(by_node, ""):
        selector = each["spec"].get("nodeSelector")
        if each["spec"].get("allNodes") or (selector and selects_node(selector, node)):
            offers.append(each["spec"])
    by_pool: dict[tuple[str, str], list[Object]] = {}
    for offer in offers:
        by_pool.setdefault((offer["driver"], offer["pool"]["name"]), []).append(offer)
    return [_pool(*key, by_pool[key]) for key in sorted(by_pool)]


def _pool(driver: str, name: str, offers: list[Object]) -> Pool:
    newest = max(offer["pool"].get("generation", 0) for offer in offers)
    offers = [offer for offer in offers if offer["pool"].get("generation", 0) == newest]
    devices = [Device(spec, offer) for offer in offers for spec in offer.get("devices") or ()]
    twice = [id_[2] for id_, count in Counter(each.id for each in devices).items() if count > 1]
    flaw = f"duplicate device name {twice[0]}" if twice else ""
    is_complete = len(offers) == offers[0]["pool"]["resourceSliceCount"]
    return Pool(driver, name, devices, is_complete, flaw)


class _Domains(dict[str, Object]):
    """A domain that the device knows nothing of is empty, and no error."""

    def __missing__(self, domain: str) -> Object:
        return {}


@lru_cache(maxsize=8192)
def _evaluate(expression: str, facts: bytes) -> bool:
    from kubeling import cel
    from kubeling.rules.devices import compile_selector

    def by_domain(values: dict[str, Any]) -> _Domains:
        domains = _Domains()
        for qualified, value in values.items():
            domain, _, name = qualified.rpartition("/")
            domains.setdefault(domain or driver, {})[name] = value
        return domains

    def plain(attribute: Object) -> Any:
        ((type_, value),) = attribute.items()
        return cel.parse_semver(value) if type_ == "version" else value

    driver, attributes, capacity = msgspec.json.decode(facts)
    device = {
        "driver": driver,
        "attributes": by_domain({name: plain(each) for name, each in attributes.items()}),
        "capacity": by_domain({n: parse_quantity(each["value"]) for n, each in capacity.items()}),
    }
    try:
        result = compile_selector(expression).evaluate({"device": device})
    except cel.CompileError as error:
        raise ValueError(f"CEL compile error: {error}") from None
    except cel.EvaluationError as error:
        raise ValueError(f"CEL runtime error: {error}") from None
    if not isinstance(result, bool):
        raise ValueError(f"CEL runtime error: the result {result!r} is not a bool")
    return result
