"""The devices that a ResourceClaim was given, and who uses them.

An allocation can be made and removed, but not changed. Only an allocated claim can be reserved, and
a claim that is being deleted gets no new user.

Upstream: ValidateResourceClaimStatusUpdate, in pkg/apis/resource/validation/validation.go.
"""

from msgspec.structs import replace

from kubeling.machinery import names
from kubeling.machinery.objects import Object, canonical, dig, with_status
from kubeling.registry.kinds.gates import drop_disabled_fields
from kubeling.registry.kinds.pod.disks import check_csi_driver_name
from kubeling.registry.kinds.pod.node_selection import check_node_selector
from kubeling.registry.kinds.resource import claim_spec, devices
from kubeling.registry.rest.kind import CLIENT_METADATA, Request, status_view
from kubeling.registry.validation.checks import Field, Seen
from kubeling.registry.validation.conditions import check_conditions


def _identity(device: Object) -> tuple[str, str, str]:
    return device["driver"], device["pool"], device["device"]


def _allocated(claim: Object | None) -> set[tuple[str, str, str]]:
    return set(map(_identity, dig(claim, "status", "allocation", "devices", "results", default=())))


def _prepare(claim: Object, old: Object | None, request: Request) -> Object:
    """Whoever takes devices away need not know to remove what their drivers reported."""
    claim = drop_disabled_fields(claim, old, request)
    released = _allocated(old) - _allocated(claim)
    reports = dig(claim, "status", "devices", default=())
    return with_status(claim, devices=[r for r in reports if _identity(r) not in released] or None)


def _validate(claim: Field) -> None:
    status = claim["status"]
    _check_consumers(claim)
    allocation = status["allocation"]
    if allocation and allocation.old is not None:
        allocation.immutable()
    elif allocation:
        _check_allocation(allocation, claim_spec.request_names(claim["spec"]))
    allocated, seen = _allocated(claim.value), Seen()
    for report in status["devices"]:
        identity = _identity(report.value)
        report["deviceID"].holding(identity).unique(seen)
        if identity not in allocated:
            report.holding(identity).invalid("must be an allocated device in the claim")
        _check_report(report)


def _check_consumers(claim: Field) -> None:
    consumers, seen = claim["status"]["reservedFor"], Seen()
    for consumer in consumers.max_items(256):
        for name in ("resource", "name", "uid"):
            consumer[name].required()
        consumer["uid"].unique(seen)
    if not claim["status"]["allocation"]:
        consumers.absent("may not be specified when `allocated` is not set")
    elif claim["metadata"]["deletionTimestamp"] and (
        set(map(canonical, consumers.value or ())) - set(map(canonical, consumers.old or ()))
    ):
        consumers.forbidden(
            "new entries may not be added while `deallocationRequested` or `deletionTimestamp` "
            "are set"
        )


def _check_identity(device: Field) -> None:
    check_csi_driver_name(device["driver"])
    devices.check_pool_name(device["pool"])
    device["device"].must_match(names.dns_label)


def _check_allocation(allocation: Field, requests: set[str]) -> None:
    for result in allocation["devices"]["results"].max_items(devices.MOST):
        claim_spec.check_reference(result["request"], requests)
        _check_identity(result)
    for configuration in allocation["devices"]["config"].max_items(2 * devices.MOST):
        configuration["source"].required().one_of("FromClaim", "FromClass")
        claim_spec.check_references(configuration["requests"], requests)
        devices.check_configuration(configuration)
    check_node_selector(allocation["nodeSelector"])


def _check_report(report: Field) -> None:
    _check_identity(report)
    check_conditions(report["conditions"].max_items(8))
    if report["data"].value is not None:
        devices.check_free_form(report["data"])
    network, seen = report["networkData"], Seen()
    network["interfaceName"].max_bytes(256)
    network["hardwareAddress"].max_bytes(128)
    for address in network["ips"].max_items(16):
        address.unique(seen).must_match(_interface_address)


def _interface_address(text: str) -> list[str]:
    import ipaddress

    try:
        canonical = str(ipaddress.ip_interface(text))
    except ValueError:
        canonical = ""
    if not canonical or not text.partition("/")[2].isdigit() or "%" in text:
        return ["must be a valid address in CIDR form, (e.g. 10.9.8.7/24 or 2001:db8::1/64)"]
    return [] if text == canonical else [f'must be in canonical form ("{canonical}")']


_PLAIN_VIEW = status_view(_validate, protects=CLIENT_METADATA)
STATUS_VIEW = replace(_PLAIN_VIEW, prepare=_prepare, untracked=("spec",))
