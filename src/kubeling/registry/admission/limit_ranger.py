"""Gives containers a namespace's default resources, and holds pods and claims to its bounds."""

from collections.abc import Callable, Iterator

from kubeling.machinery.objects import (
    EMPTY,
    Object,
    annotations_of,
    dig,
    is_terminating,
    with_metadata,
)
from kubeling.machinery.quantity import Quantity
from kubeling.machinery.resources import LIMIT_RANGES, PERSISTENT_VOLUME_CLAIMS, PODS
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.admission.attributes import (
    creates,
    object_of,
    refusal,
    resizes,
    spec_of,
    writes,
)
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.rules.pods import Amounts, amounts, container_totals

_ANNOTATION = "kubernetes.io/limit-ranger"
_CONTAINERS = {"containers": "container", "initContainers": "init container"}
_DEFAULT_FOR = {"request": "defaultRequest", "limit": "default"}
_CLAIM = "PersistentVolumeClaim"


class LimitRanger(AdmissionPlugin):
    def handles(self, attempt: AdmissionAttributes) -> bool:
        return (
            creates(attempt, PODS) or resizes(attempt) or writes(attempt, PERSISTENT_VOLUME_CLAIMS)
        )

    def applies(self, request: Request) -> bool:
        return bool(self.registry.table(LIMIT_RANGES).named(request.namespace))

    async def mutate(self, attempt: AdmissionAttributes) -> None:
        for limit_range in self._ranges(attempt) if attempt.request.resource == PODS else ():
            spec, note = _defaulter(limit_range)(spec_of(attempt))
            if note:
                pod = object_of(attempt) | {"spec": spec}
                annotations = annotations_of(pod) | {_ANNOTATION: f"LimitRanger plugin set: {note}"}
                attempt.obj = with_metadata(pod, annotations=annotations)

    async def validate(self, attempt: AdmissionAttributes) -> None:
        for limit_range in self._ranges(attempt):
            breaches = [
                breach
                for item in limit_range["spec"]["limits"] or ()
                for requests, limits in _measured(object_of(attempt), item["type"])
                for breach in _breaches(item, requests, limits)
            ]
            if breaches:
                raise refusal(attempt, *breaches)

    def _ranges(self, attempt: AdmissionAttributes) -> list[Object]:
        if attempt.old and is_terminating(attempt.old):
            return []
        ranges = self.registry.table(LIMIT_RANGES).named(attempt.request.namespace)
        return [ranges[name] for name in sorted(ranges)]


@once_per_value
def _defaulter(limit_range: Object) -> Callable[[Object], tuple[Object, str]]:
    """Takes a pod's spec, and returns it with the defaults and a note of what was set."""
    items = [item for item in limit_range["spec"]["limits"] or () if item["type"] == "Container"]
    defaults = {
        side: {name: amount for item in items for name, amount in item.get(field, EMPTY).items()}
        for side, field in _DEFAULT_FOR.items()
    }
    return once_per_value(lambda spec: _with_defaults(spec, defaults))


def _with_defaults(spec: Object, defaults: dict[str, Object]) -> tuple[Object, str]:
    notes = []
    for field, label in _CONTAINERS.items():
        containers = []
        for container in spec.get(field) or ():
            resources = container["resources"]
            for side, values in defaults.items():
                given = resources.get(f"{side}s", EMPTY)
                if missing := sorted(values.keys() - given.keys()):
                    resources = resources | {f"{side}s": values | given}
                    notes.append(f"{', '.join(missing)} {side} for {label} {container['name']}")
            containers.append(container | {"resources": resources})
        if containers:
            spec = spec | {field: containers}
    return spec, "; ".join(notes)


def _measured(obj: Object, type_: str) -> Iterator[tuple[Amounts, Amounts]]:
    """The requests and limits of each part of the object that is of the type."""
    spec = obj["spec"]
    if obj["kind"] == _CLAIM:
        if type_ == _CLAIM:
            yield _own(spec, "requests"), {}
    elif type_ == "Container":
        for container in (each for field in _CONTAINERS for each in spec.get(field, ())):
            yield _own(container, "requests"), _own(container, "limits")
    elif type_ == "Pod":
        yield (
            container_totals(spec, "requests") | _own(spec, "requests"),
            container_totals(spec, "limits") | _own(spec, "limits"),
        )


def _own(holder: Object, side: str) -> Amounts:
    return amounts(dig(holder, "resources", side, default=EMPTY))


def _breaches(item: Object, requests: Amounts, limits: Amounts) -> Iterator[str]:
    type_, request, limit = item["type"], ("request", requests), ("limit", limits)
    for name, bound in amounts(item.get("min", EMPTY)).items():
        if how := _beyond(name, bound, -1, request, limit):
            yield f"minimum {name} usage per {type_} is {bound}{how}"
    for name, bound in amounts(item.get("max", EMPTY)).items():
        if how := _beyond(name, bound, 1, *([request] if type_ == _CLAIM else [limit, request])):
            yield f"maximum {name} usage per {type_} is {bound}{how}"
    ratios = EMPTY if type_ == _CLAIM else item.get("maxLimitRequestRatio", EMPTY)
    for name, bound in amounts(ratios).items():
        if how := _beyond_ratio(bound, requests.get(name), limits.get(name)):
            yield f"{name} max limit to request ratio per {type_} is {bound}, but {how}"


def _beyond(name: str, bound: Quantity, direction: int, *sides: tuple[str, Amounts]) -> str:
    """The first side must be given. The other is held to the bound only if it is."""
    if name not in sides[0][1]:
        return f".  No {sides[0][0]} is specified"
    for side, given in sides:
        if name in given and (given[name].milli - bound.milli) * direction > 0:
            return f", but {side} is {given[name]}"
    return ""


def _beyond_ratio(bound: Quantity, request: Quantity | None, limit: Quantity | None) -> str:
    if not request or not limit:
        side = "limit" if request else "request"
        return f"no {side} is specified or {side} is 0"
    if limit.milli * 1000 <= bound.milli * request.milli:
        return ""
    whole, millionths = divmod((limit.milli * 10**7 // request.milli + 5) // 10, 10**6)
    return f"provided ratio is {whole}.{millionths:06}"
