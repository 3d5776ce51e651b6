"""The devices that a ResourceClaim asks for.

A request names one class, or lists alternatives in order of preference. Constraints and
configuration refer to requests by name.

Upstream: validateDeviceClaim, in pkg/apis/resource/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object, filled
from kubeling.registry.kinds.resource import devices
from kubeling.registry.validation.checks import Field, Seen

_ONE_FORM = "exactly one of `exactly` or `firstAvailable` is required"


def _default_request(request: Object) -> Object:
    request = filled(request, allocationMode="ExactCount")
    return filled(request, count=1 if request["allocationMode"] == "ExactCount" else None)


SPEC_DEFAULTS = dict.fromkeys(
    ("resource.v1.ExactDeviceRequest", "resource.v1.DeviceSubRequest"), _default_request
)


def check_spec(spec: Field) -> None:
    wanted = spec["devices"]
    devices.check_named(wanted["requests"], devices.MOST)
    for request in wanted["requests"]:
        _check_request(request)
    known = request_names(spec)
    for constraint in wanted["constraints"].max_items(devices.MOST):
        check_references(constraint["requests"], known)
        _check_constrained_attribute(constraint)
    for configuration in wanted["config"].max_items(devices.MOST):
        check_references(configuration["requests"], known)
        devices.check_configuration(configuration)


def _check_constrained_attribute(constraint: Field) -> None:
    attributes = constraint["matchAttribute"], constraint["distinctAttribute"]
    attribute = next((each for each in attributes if each.value is not None), None)
    if attribute is None:
        constraint["matchAttribute"].missing()
        return
    devices.check_attribute_name(attribute)
    if attribute and "/" not in attribute.value:
        attribute.invalid("must include a domain")


def _check_request(request: Field) -> None:
    exact, alternatives = request["exactly"], request["firstAvailable"]
    if exact and alternatives:
        request.holding(None).invalid(f"{_ONE_FORM}, but multiple fields are set")
    elif not exact and not alternatives:
        request.missing(_ONE_FORM)
    devices.check_named(alternatives, 8)
    for each in filter(None, (exact, *alternatives)):
        _check_exact_request(each)


def _check_exact_request(request: Field) -> None:
    request["deviceClassName"].required().matches(names.dns_subdomain)
    devices.check_selectors(request["selectors"])
    mode, count = request["allocationMode"].one_of("All", "ExactCount").value, request["count"]
    if mode == "All" and count:
        count.invalid("must not be specified when allocationMode is 'All'")
    elif mode == "ExactCount":
        count.positive("must be greater than zero")
    _check_tolerations(request["tolerations"])


def _check_tolerations(tolerations: Field) -> None:
    """They are kept, although the taints that they would answer need the gate DRADeviceTaints."""
    for toleration in tolerations.max_items(16):
        toleration["key"].matches(names.qualified_name)
        operator = toleration["operator"].one_of("Equal", "Exists").value
        value = toleration["value"]
        if operator == "Equal":
            value.matches(names.label_value)
        elif operator == "Exists" and value:
            value.invalid("must be empty for operator `Exists`")
        toleration["effect"].one_of("NoExecute", "NoSchedule")


def request_names(spec: Field) -> set[str]:
    """All that may be referred to: `request`, and `request/alternative`."""
    requests = spec["devices"]["requests"].value or ()
    return {request["name"] for request in requests} | {
        f"{request['name']}/{alternative['name']}"
        for request in requests
        for alternative in request.get("firstAvailable", ())
    }


def check_references(references: Field, known: set[str]) -> None:
    seen: Seen = set()
    for reference in references.max_items(devices.MOST):
        check_reference(reference.unique(seen), known)


def check_reference(reference: Field, known: set[str]) -> None:
    if len(parts := reference.value.split("/")) <= 2:
        for part in parts:
            reference.holding(part).must_match(names.dns_label)
    if len(parts) > 2 or reference.value not in known:
        reference.invalid(
            "must be the name of a request in the claim or the name of a request and a subrequest "
            "separated by '/'"
        )
