"""APIService: routes one version of a group to a Service, or marks it as served locally.

Its name must be `<version>.<group>`, which keeps two from claiming the same path.

Upstream: ValidateAPIService, in
staging/src/k8s.io/kube-aggregator/pkg/apis/apiregistration/validation/validation.go.
"""

import base64

from kubeling.machinery import names
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import API_SERVICES
from kubeling.registry.rest.columns import AGE, NAME, Column
from kubeling.registry.rest.kind import CLIENT_METADATA, Kind, status_view
from kubeling.registry.validation.checks import Field


def _validate(service: Field) -> None:
    spec = service["spec"]
    group, version = spec["group"], spec["version"]
    expected = f"{version.value or ''}.{group.value or ''}"
    name = service["metadata"]["name"]
    if name and name.value != expected and not names.path_segment(name.value):
        name.invalid(f'must be `spec.version+"."+spec.group`: "{expected}"')
    if version.value != "v1":
        group.required("only v1 may have an empty group and it better be legacy kube")
    group.matches(names.dns_subdomain)
    version.must_match(names.dns_1035_label)
    for field, limit in (("groupPriorityMinimum", 20000), ("versionPriority", 1000)):
        if not 0 < (spec[field].value or 0) <= limit:
            spec[field].invalid(f"must be positive and less than {limit}")
    if spec["service"]:
        _check_remote(spec)
    else:
        _check_local(spec)


def _check_local(spec: Field) -> None:
    if bundle := spec["caBundle"]:
        size = f"{len(base64.b64decode(bundle.value))} bytes"
        bundle.holding(size).invalid("local APIServices may not have a caBundle")
    if insecure := spec["insecureSkipTLSVerify"]:
        insecure.invalid("local APIServices may not have insecureSkipTLSVerify")


def _check_remote(spec: Field) -> None:
    reference = spec["service"]
    reference["namespace"].required()
    reference["name"].required()
    reference["port"].between(1, 65535, "port is not valid: must be between 1 and 65535, inclusive")
    if spec["insecureSkipTLSVerify"] and spec["caBundle"]:
        spec["insecureSkipTLSVerify"].invalid("may not be true if caBundle is present")


def _validate_status(service: Field) -> None:
    for condition in service["status"]["conditions"]:
        condition["status"].chosen_from("True", "False", "Unknown")


def _service(obj: Object, _: float) -> str:
    reference = obj["spec"].get("service")
    return f"{reference['namespace']}/{reference['name']}" if reference else "Local"


def _available(obj: Object, _: float) -> str:
    condition = find_condition(conditions_of(obj), "Available") or {"status": "Unknown"}
    if condition["status"] == "True" or "reason" not in condition:
        return str(condition["status"])
    return f"{condition['status']} ({condition['reason']})"


API_SERVICE = Kind(
    API_SERVICES,
    categories=("api-extensions",),
    name_rule=names.path_segment,
    defaults={"apiregistration.v1.ServiceReference": lambda ref: filled(ref, port=443)},
    validate=_validate,
    subresources=[status_view(_validate_status, protects=CLIENT_METADATA)],
    columns=[NAME, Column("Service", _service), Column("Available", _available), AGE],
    updates_need_version=True,
)
