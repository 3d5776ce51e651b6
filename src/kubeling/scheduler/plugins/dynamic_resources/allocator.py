"""Chooses devices on one node for all of a pod's claims at once, backtracking where it must.

One request takes any GPU, and the next needs the only large one. If the first took that, the second
would fail. So the search picks devices request by request, and at a dead end goes back to try the
next choice. That can take exponential time, so its steps are limited.

Upstream: `Allocator`, in staging/src/k8s.io/dynamic-resource-allocation/structured.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import combinations, takewhile
from typing import NamedTuple

from kubeling.machinery.objects import EMPTY, Object, dig, filled, key_of, name_of
from kubeling.scheduler.framework import PluginError
from kubeling.scheduler.plugins.dynamic_resources.pools import Device, DeviceId, Pool

_MOST_DEVICES_A_CLAIM = 32


class OutOfSteps(Exception):
    """The search was given up before it had an answer."""


class _Option(NamedTuple):
    """A request, or one of its alternatives."""

    claim: Object
    names: tuple[str, ...]
    """By which constraints and configuration may refer to it. The last is its full name."""
    spec: Object
    device_class: Object

    def error(self, problem: str) -> PluginError:
        request = self.names[-1].rpartition("/")[2]
        return PluginError(f"claim {'/'.join(key_of(self.claim))}, request {request}: {problem}")


class _Pick(NamedTuple):
    option: _Option
    devices: Sequence[Device]


def alternatives(request: Object) -> list[tuple[tuple[str, ...], Object]]:
    """The ways to meet a request, best first: the names by which each is known, and its spec."""
    name = request["name"]
    if "exactly" in request:
        return [((name,), request["exactly"])]
    return [((name, f"{name}/{each['name']}"), each) for each in request["firstAvailable"]]


def requests_of(claim: Object) -> list[Object]:
    return list(dig(claim, "spec", "devices", "requests", default=()))


class Allocator:
    def __init__(
        self,
        pools: list[Pool],
        taken: Container[DeviceId],
        find_class: Callable[[str], Object],
        steps: int,
    ) -> None:
        """`steps` bounds the search. A timeout would give other answers on other machines."""
        self._pools, self._taken, self._find_class, self._steps = pools, taken, find_class, steps

    def allocate(self, claims: Sequence[Object]) -> list[Object] | None:
        """An AllocationResult for each claim, or None. Raises PluginError and OutOfSteps."""
        requests = [
            [
                _Option(claim, names, spec, self._find_class(spec["deviceClassName"]))
                for names, spec in alternatives(request)
            ]
            for claim in claims
            for request in requests_of(claim)
        ]
        if (picks := self._search(requests, [])) is None:
            return None
        return [_result(c, [pick for pick in picks if pick.option.claim is c]) for c in claims]

    def _search(self, requests: list[list[_Option]], picks: list[_Pick]) -> list[_Pick] | None:
        if len(picks) == len(requests):
            return picks
        for option in requests[len(picks)]:
            own = sum(len(p.devices) for p in picks if p.option.claim is option.claim)
            for devices in self._choices(option, picks):
                self._steps -= 1
                if self._steps == 0:
                    raise OutOfSteps
                if own + len(devices) > _MOST_DEVICES_A_CLAIM:
                    break
                if found := self._search(requests, [*picks, _Pick(option, devices)]):
                    return found
        return None

    def _choices(self, option: _Option, picks: list[_Pick]) -> Iterator[Sequence[Device]]:
        """Each set of free devices that meets the request and the claim's constraints."""
        shares = option.spec.get("adminAccess")  # with other claims, but not within its own
        picks_in_the_way = [p for p in picks if not shares or p.option.claim is option.claim]
        picked = {device.id for pick in picks_in_the_way for device in pick.devices}
        offered = [device for pool in self._pools for device in pool.devices]
        free = [d for d in offered if d.id not in picked and (shares or d.id not in self._taken)]
        wants_all = option.spec["allocationMode"] == "All"
        self._check_pools(option, wants_all)
        wanted = [each for each in (offered if wants_all else free) if _selects(option, each)]
        if not wants_all:
            for group in _matching_groups(option, wanted, picks):
                yield from combinations(group, option.spec["count"])
            return
        available = list(takewhile(free.__contains__, wanted))
        agreeing = next(_matching_groups(option, available, picks), [])
        for device in available:
            if device not in agreeing:
                why = "because a claim constraint would not be satisfied"
                raise option.error(f"cannot add device {'/'.join(device.id)} {why}")
        if wanted and available == wanted:
            yield wanted

    def _check_pools(self, option: _Option, wants_all: bool) -> None:
        for pool in self._pools:
            if wants_all and (pool.flaw or not pool.is_complete):
                state = "invalid" if pool.is_complete else "being updated"
                problem = f"resource pool {pool.driver}/{pool.name} is currently {state}"
                raise option.error(f"asks for all devices, but {problem}")
            if pool.flaw:
                raise PluginError(f"pool {pool.name} is invalid: {pool.flaw}")


def _selects(option: _Option, device: Device) -> bool:
    for owner, spec in (
        (f"class {name_of(option.device_class)}", option.device_class["spec"]),
        (f"claim {'/'.join(key_of(option.claim))}", option.spec),
    ):
        for index, selector in enumerate(spec.get("selectors", ())):
            try:
                if not device.satisfies(selector["cel"]["expression"]):
                    return False
            except ValueError as error:
                raise PluginError(f"{owner}: selector #{index}: {error}") from None
    return True


def _matching_groups(
    option: _Option, devices: list[Device], picks: list[_Pick]
) -> Iterator[list[Device]]:
    """Devices that agree with each other, and with earlier picks, where constraints demand it."""
    attributes = []
    for constraint in option.claim["spec"]["devices"].get("constraints", ()):
        if _applies(constraint, option):
            name = constraint["matchAttribute"]
            attributes.append(name)
            for pick in picks:
                if pick.option.claim is option.claim and _applies(constraint, pick.option):
                    settled = pick.devices[0].attribute(name)
                    devices = [each for each in devices if each.attribute(name) == settled]
    groups: dict[tuple[bytes | None, ...], list[Device]] = {}
    for device in devices:
        groups.setdefault(tuple(map(device.attribute, attributes)), []).append(device)
    return (group for values, group in groups.items() if None not in values)


def _applies(rule: Object, option: _Option) -> bool:
    return not rule.get("requests") or any(name in rule["requests"] for name in option.names)


def _result(claim: Object, picks: list[_Pick]) -> Object:
    results = [_device_result(option, each) for option, devices in picks for each in devices]
    configuration = [*_class_configuration(picks), *_claim_configuration(claim, picks)]
    return filled(
        {"devices": filled({}, results=results or None, config=configuration or None)},
        nodeSelector=_node_selector([device for pick in picks for device in pick.devices]),
    )


def _device_result(option: _Option, device: Device) -> Object:
    driver, pool, name = device.id
    result = {"request": option.names[-1], "driver": driver, "pool": pool, "device": name}
    return filled(result, adminAccess=option.spec.get("adminAccess") or None)


def _class_configuration(picks: list[_Pick]) -> Iterator[Object]:
    classes = {name_of(p.option.device_class): p.option.device_class for p in picks}
    for name, used in classes.items():
        users = [p.option.names[-1] for p in picks if name_of(p.option.device_class) == name]
        for each in used["spec"].get("config", ()):
            yield each | {"source": "FromClass", "requests": users}


def _claim_configuration(claim: Object, picks: list[_Pick]) -> Iterator[Object]:
    for each in dig(claim, "spec", "devices", "config", default=()):
        if not each.get("requests") or any(_applies(each, pick.option) for pick in picks):
            yield each | {"source": "FromClaim"}


def _node_selector(devices: list[Device]) -> Object | None:
    """Selects the nodes that reach all of the devices. None if every node does."""
    term: dict[str, list[Object]] = {}
    for device in devices:
        if node := device.offer.get("nodeName"):
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            break
        for own in device.offer.get("nodeSelector", EMPTY).get("nodeSelectorTerms", ()):
            for field, requirements in own.items():
                known = term.setdefault(field, [])
                known += [each for each in requirements if each not in known]
    return {"nodeSelectorTerms": [term]} if term else None
