"""A pod's shape: all about it that matters to the scheduling of other pods.

A thousand replicas differ in name and UID, but have the same labels, requests, ports and affinity.
They share one `PodShape`, so their quantities are parsed once, and a selector is matched against
one set of labels instead of a thousand.

Upstream: `PodInfo`, in pkg/scheduler/framework/types.go, which is made for each pod.
"""

from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import EMPTY, Object, dig, is_terminating, labels_of, namespace_of
from kubeling.machinery.quantity import Quantity, parse_quantity
from kubeling.rules.host_ports import host_ports
from kubeling.rules.pod_references import claim_names
from kubeling.rules.pods import is_sidecar, pod_requests
from kubeling.scheduler.table.selections import index_keys_of
from kubeling.scheduler.table.terms import terms_of

CLAIMS = ("claims",)
"""The tally that counts a pod's PersistentVolumeClaims."""

_LARGEST = 2**55  # leaves room to sum a node's pods, and to multiply by a score
_NON_ZERO = {"cpu": "100m", "memory": "200Mi"}
_DISK_NAMES = {
    "awsElasticBlockStore": "volumeID",
    "gcePersistentDisk": "pdName",
    "iscsi": "iqn",
    "rbd": "image",
}
_ATTACHED = frozenset(_DISK_NAMES)
_encode = msgspec.json.Encoder().encode


class PodShape:
    """Made from its `key`, the JSON of what matters, so that equal keys mean equal shapes.

    `amounts` is what one such pod adds to each tally of its node: 500 to "cpu", 1 to "pods", 1 to
    ("port", "TCP", 80), and so on.
    """

    def __init__(self, key: bytes) -> None:
        self.key = key
        namespace, labels, terminating, self.spec = msgspec.json.decode(key)
        self.namespace: str = namespace
        self.labels: dict[str, str] = labels
        self.terminating: bool = terminating
        self.priority: int = self.spec["priority"]
        self.index_keys = index_keys_of(namespace, labels)
        self.requests = _integer_requests(self.spec)
        self.non_zero_requests = non_zero_requests(self.spec)
        self.terms = terms_of(self.spec["affinity"], namespace)
        self.ports = list(host_ports(self.spec))
        self.claims: list[str] = self.spec["claims"]
        self.disks = [disk for volume in self.spec["disks"] for disk in _disks(volume)]
        self.amounts = dict(self._amounts())

    def _amounts(self) -> Iterator[tuple[Hashable, int]]:
        yield from self.requests.items()
        yield from self.terms.items()
        yield "pods", 1
        yield ("priority", self.priority), 1
        for resource in _NON_ZERO:
            yield ("non-zero", resource), self.non_zero_requests.get(resource, 0)
        for protocol, port, address in self.ports:
            yield ("port", protocol, port), 1
            yield ("port", protocol, port, address), 1
        if self.claims:
            yield CLAIMS, len(self.claims)
        for claim in self.claims:
            yield ("claim", self.namespace, claim), 1
        for disk, shares in self.disks:
            yield ("disk", disk, shares), 1


_shape = lru_cache(maxsize=2048)(PodShape)


def shape_of(pod: Object) -> PodShape:
    spec, affinity = pod["spec"], pod["spec"].get("affinity", EMPTY)
    relevant = {
        "containers": _containers(pod, "containers", "containerStatuses"),
        "initContainers": _containers(pod, "initContainers", "initContainerStatuses"),
        "overhead": spec.get("overhead", EMPTY),
        "resources": spec.get("resources"),
        "priority": spec.get("priority", 0),
        "affinity": {side: terms for side, terms in affinity.items() if side != "nodeAffinity"},
        "claims": list(claim_names(pod)),
        "disks": [each for each in spec.get("volumes", ()) if not _ATTACHED.isdisjoint(each)],
    }
    return _shape(_encode((namespace_of(pod), labels_of(pod), is_terminating(pod), relevant)))


def as_integer(resource: str, amount: Quantity) -> int:
    """An amount as the table counts it: CPU in thousandths, all else in whole units."""
    return min(amount.milli if resource == "cpu" else amount.value, _LARGEST)


def non_zero_requests(spec: Object) -> dict[str, int]:
    """For scoring, a container that asks for no CPU or memory is taken to use a little."""
    stated = _integer_requests(spec) if dig(spec, "resources", "requests") else EMPTY
    floor = {name: amount for name, amount in _NON_ZERO.items() if name not in stated}
    lists = {
        field: [
            each | {"resources": {"requests": floor | each["resources"]["requests"]}}
            for each in spec[field]
        ]
        for field in ("containers", "initContainers")
    }
    return _integer_requests(spec | lists)


def _integer_requests(spec: Object) -> dict[str, int]:
    return {name: as_integer(name, amount) for name, amount in pod_requests(spec).items()}


def _containers(pod: Object, field: str, status_field: str) -> list[Object]:
    statuses = {each["name"]: each for each in pod["status"].get(status_field, ())}
    reduced = []
    for container in pod["spec"].get(field, ()):
        requests = container["resources"].get("requests", EMPTY)
        status = statuses.get(container["name"], EMPTY)
        if "resources" in status and (field == "containers" or is_sidecar(container)):
            requests = _during_resize(pod, requests, status)
        reduced.append(
            {
                "resources": {"requests": requests},
                "restartPolicy": container.get("restartPolicy"),
                "ports": [port for port in container.get("ports", ()) if "hostPort" in port],
            }
        )
    return reduced


def _during_resize(pod: Object, wanted: Object, status: Object) -> Object:
    """A container holds the larger of what it has and what it is going to get."""
    held = [status["resources"].get("requests", EMPTY), status.get("allocatedResources", EMPTY)]
    if all(each.items() <= wanted.items() for each in held) and wanted in held:
        return wanted
    pending = find_condition(conditions_of(pod), "PodResizePending") or EMPTY
    if pending.get("reason") != "Infeasible":
        held.append(wanted)
    names = dict.fromkeys(name for each in held for name in each)
    return {n: max((each[n] for each in held if n in each), key=parse_quantity) for n in names}


def _disks(volume: Object) -> Iterator[tuple[tuple[Any, ...], bool]]:
    """Yields what names a volume's disk, and whether this use allows others on the same node."""
    for kind in _ATTACHED.intersection(volume):
        source = volume[kind]
        shares = bool(source.get("readOnly")) and kind != "awsElasticBlockStore"
        for monitor in source.get("monitors") or [None]:
            yield (kind, source[_DISK_NAMES[kind]], source.get("pool"), monitor), shares
