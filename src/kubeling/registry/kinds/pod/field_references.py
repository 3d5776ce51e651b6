"""References to a pod's own fields and resources, from variables and from downward API files.

Upstream: validateObjectFieldSelector and validateContainerResourceFieldSelector, in
pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.registry.validation.checks import Field

_IDENTITY = ("metadata.name", "metadata.namespace", "metadata.uid")
_MAPS = ("metadata.annotations", "metadata.labels")
FIELDS_FOR_FILES = (*_MAPS, *_IDENTITY)
FIELDS_FOR_VARIABLES = (
    *_IDENTITY,
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
)
_UNREADABLE = ("spec.restartPolicy", "spec.schedulerName", "status.phase")
_RESOURCES = tuple(
    f"{side}.{name}"
    for side in ("limits", "requests")
    for name in ("cpu", "ephemeral-storage", "memory")
)
_SIZE_DIVISORS = "1, 1k, 1M, 1G, 1T, 1P, 1E, 1Ki, 1Mi, 1Gi, 1Ti, 1Pi, 1Ei"
_SIZES = {"memory": "memory", "ephemeral-storage": "local ephemeral storage"}


def check_field_reference(reference: Field, supported: tuple[str, ...]) -> None:
    version, path = reference["apiVersion"].value, reference["fieldPath"]
    if not path.required():
        return
    field, bracket, rest = path.value.partition("['")
    key = rest[:-2] if field and bracket and rest.endswith("']") else None
    name = "spec.nodeName" if path.value == "spec.host" else path.value
    unknown = "error converting fieldPath: "
    if version != "v1":
        path.invalid(f"{unknown}unsupported pod version: {version}")
    elif key is not None and field in _MAPS:
        key = key.lower() if field == "metadata.annotations" else key
        reference.holding(key).must_match(names.qualified_name)
    elif key is not None:
        path.invalid(f"{unknown}field label does not support subscript: {name}")
    elif name not in (*_MAPS, *FIELDS_FOR_VARIABLES, *_UNREADABLE):
        path.invalid(f"{unknown}field label not supported: {name}")
    elif name not in supported:
        path.unsupported(*supported)


def check_resource_reference(reference: Field, *, needs_container: bool) -> None:
    resource = reference["resource"]
    huge = resource.value.startswith(("limits.hugepages-", "requests.hugepages-"))
    if needs_container and not reference["containerName"]:
        reference["containerName"].missing()
    elif resource.required() and not huge:
        resource.one_of(*_RESOURCES)
    divisor, name = reference["divisor"], resource.value.partition(".")[2]
    if divisor.value == "0" or not (huge or resource.value in _RESOURCES):
        return
    if name == "cpu":
        allowed, listed = ["1m", "1"], "1m and 1"
    else:
        allowed, listed = _SIZE_DIVISORS.split(", "), _SIZE_DIVISORS
        name = _SIZES.get(name, "hugepages")
    if divisor.value not in allowed:
        complaint = f"only divisor's values {listed} are supported with the {name} resource"
        divisor.holding(resource.value).invalid(complaint)
