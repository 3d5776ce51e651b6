"""The LimitRanger plugin: default resources for containers, and bounds for pods and claims.

A quota limits the sum of a namespace. A LimitRange limits each object in it, such as "no container
above 2 CPUs", and says what a container gets that asks for nothing. `mutate` fills in the missing
requests and limits, and lists them in an annotation. `validate` holds the result to each `min`,
`max` and `maxLimitRequestRatio`.

A pod is judged when it is created or resized, not on other updates. Otherwise a new LimitRange
would stop every change to the pods that are older than it.

Upstream: `LimitRanger`, in plugin/pkg/admission/limitranger.
Differs: several LimitRanges are applied in the order of their names, so the first one's default
wins. Kubernetes leaves the order open.
"""

from collections.abc import Callable, Iterator

from kubeling.machinery.objects import EMPTY, Object, dig, is_terminating, with_annotations
from kubeling.machinery.quantity import Quantity
from kubeling.machinery.resources import LIMIT_RANGES, PERSISTENT_VOLUME_CLAIMS, PODS
from kubeling.machinery.sharing import once_per_value
from kubeling.registry.admission.attributes import creates, object_of, refusal, resizes, writes
from kubeling.registry.rest.admission import AdmissionPlugin
from kubeling.registry.rest.attributes import AdmissionAttributes
from kubeling.registry.rest.kind import Request
from kubeling.rules.pods import Amounts, amounts, container_totals

_ANNOTATION = "kubernetes.io/limit-ranger"
_CONTAINERS = {"containers": "container", "initContainers": "init container"}
_DEFAULT_FOR = {"request": "defaultRequest", "limit": "default"}
_CLAIM = "PersistentVolumeClaim"


class LimitRanger(AdmissionPlugin):
    def handles(self, attributes: AdmissionAttributes) -> bool:
        sizes_pod = creates(attributes, PODS) or resizes(attributes)
        return sizes_pod or writes(attributes, PERSISTENT_VOLUME_CLAIMS)

    def applies(self, request: Request) -> bool:
        return bool(self.registry.table(LIMIT_RANGES).named(request.namespace))

    async def mutate(self, attributes: AdmissionAttributes) -> None:
        if attributes.request.resource != PODS:
            return
        for limit_range in self._ranges(attributes):
            pod = object_of(attributes)
            spec, summary = _defaulter(limit_range)(pod["spec"])
            if summary:
                annotation = {_ANNOTATION: f"LimitRanger plugin set: {summary}"}
                attributes.obj = with_annotations(pod | {"spec": spec}, annotation)

    async def validate(self, attributes: AdmissionAttributes) -> None:
        for limit_range in self._ranges(attributes):
            breaches = [
                breach
                for item in limit_range["spec"]["limits"] or ()
                for requests, limits in _measured(object_of(attributes), item["type"])
                for breach in _breaches(item, requests, limits)
            ]
            if breaches:
                raise refusal(attributes, *breaches)

    def _ranges(self, attributes: AdmissionAttributes) -> list[Object]:
        if attributes.old and is_terminating(attributes.old):
            return []
        ranges = self.registry.table(LIMIT_RANGES).named(attributes.request.namespace)
        return [ranges[name] for name in sorted(ranges)]


@once_per_value
def _defaulter(limit_range: Object) -> Callable[[Object], tuple[Object, str]]:
    """A function that gives a pod's spec the defaults, and also says which it has set."""
    items = [item for item in limit_range["spec"]["limits"] or () if item["type"] == "Container"]
    defaults = {
        side: {name: amount for item in items for name, amount in item.get(field, EMPTY).items()}
        for side, field in _DEFAULT_FOR.items()
    }
    return once_per_value(lambda spec: _with_defaults(spec, defaults))


def _with_defaults(spec: Object, defaults: dict[str, Object]) -> tuple[Object, str]:
    changes = []
    for field, label in _CONTAINERS.items():
        containers = []
        for container in spec.get(field) or ():
            resources = container["resources"]
            for side, values in defaults.items():
                given = resources.get(f"{side}s", EMPTY)
                if missing := sorted(values.keys() - given.keys()):
                    resources = resources | {f"{side}s": values | given}
                    changes.append(f"{', '.join(missing)} {side} for {label} {container['name']}")
            containers.append(container | {"resources": resources})
        if containers:
            spec = spec | {field: containers}
    return spec, "; ".join(changes)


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
        # Resources that are set on the pod as a whole replace the sums of its containers.
        requests = container_totals(spec, "requests") | _own(spec, "requests")
        yield requests, container_totals(spec, "limits") | _own(spec, "limits")


def _own(holder: Object, side: str) -> Amounts:
    return amounts(dig(holder, "resources", side, default=EMPTY))


def _breaches(item: Object, requests: Amounts, limits: Amounts) -> Iterator[str]:
    type_, request, limit = item["type"], ("request", requests), ("limit", limits)
    for name, bound in amounts(item.get("min", EMPTY)).items():
        if how := _beyond(name, bound, -1, request, limit):
            yield f"minimum {name} usage per {type_} is {bound}{how}"
    for name, bound in amounts(item.get("max", EMPTY)).items():
        sides = [request] if type_ == _CLAIM else [limit, request]
        if how := _beyond(name, bound, 1, *sides):
            yield f"maximum {name} usage per {type_} is {bound}{how}"
    ratios = EMPTY if type_ == _CLAIM else item.get("maxLimitRequestRatio", EMPTY)
    for name, bound in amounts(ratios).items():
        if how := _beyond_ratio(bound, requests.get(name), limits.get(name)):
            yield f"{name} max limit to request ratio per {type_} is {bound}, but {how}"


def _beyond(name: str, bound: Quantity, direction: int, *sides: tuple[str, Amounts]) -> str:
    """How an amount passes a minimum (`direction` -1) or a maximum (1). Empty if none does.

    The first side must state the resource. The second is held to the bound only if it does.
    """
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
    # Rounded to six decimals, in integers, since a quantity can be too large for a float.
    whole, millionths = divmod((limit.milli * 10**7 // request.milli + 5) // 10, 10**6)
    return f"provided ratio is {whole}.{millionths:06}"
