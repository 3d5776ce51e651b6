"""Endpoints and its successor EndpointSlice: the addresses behind a Service.

Endpoints holds all of them in one object, which is rewritten whole for each change. Slices split
them up, at most 1,000 to each. Neither may have a loopback or link-local address, with which a
Service could reach into a node.

Upstream: pkg/registry/core/endpoint/strategy.go; pkg/registry/discovery/endpointslice/strategy.go;
pkg/apis/discovery/validation/validation.go.
"""

from collections.abc import Sequence

from kubeling.machinery import names
from kubeling.machinery.addresses import family_of
from kubeling.machinery.objects import Object, filled, labels_of, updated
from kubeling.machinery.resources import ENDPOINT_SLICES, ENDPOINTS
from kubeling.registry.rest.columns import AGE, NAME, Column, value_at
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.validation.address_warnings import address_warnings
from kubeling.registry.validation.addresses import check_routable
from kubeling.registry.validation.checks import Field, Seen

_PROTOCOLS = ("SCTP", "TCP", "UDP")
_CONTROLLERS = {
    ("endpoints.kubernetes.io/managed-by", "endpoint-controller"),
    ("endpointslice.kubernetes.io/managed-by", "endpointslice-controller.k8s.io"),
    ("endpointslice.kubernetes.io/managed-by", "endpointslicemirroring-controller.k8s.io"),
}
"""They write addresses in their usual form, by the thousand."""


def check_port(port: Field, *, named: bool) -> None:
    """`named` demands a name, as when there are several ports."""
    if named:
        port["name"].required()
    port["name"].matches(names.dns_label)
    port["port"].between(1, 65535)
    port["protocol"].one_of(*_PROTOCOLS)
    port["appProtocol"].matches_if_given(names.qualified_name)


def _prepare_endpoints(endpoints: Object, _: Object | None, request: Request) -> Object:
    if _CONTROLLERS.isdisjoint(labels_of(endpoints).items()):
        for subset in Field(endpoints)["subsets"]:
            for address in (*subset["addresses"], *subset["notReadyAddresses"]):
                request.warnings += address_warnings(address["ip"])
    return endpoints


def _validate_endpoints(endpoints: Field) -> None:
    for subset in endpoints["subsets"]:
        if not subset["addresses"] and not subset["notReadyAddresses"]:
            subset.missing("must specify `addresses` or `notReadyAddresses`")
        for address in (*subset["addresses"], *subset["notReadyAddresses"]):
            check_routable(address["ip"])
            address["hostname"].matches(names.dns_label)
            address["nodeName"].matches_if_given(names.dns_subdomain)
        for port in subset["ports"]:
            check_port(port, named=len(subset["ports"].value) > 1)


def _prepare_slice(slice_: Object, old: Object | None, request: Request) -> Object:
    if slice_["addressType"] == "FQDN":
        request.warnings.append("spec.addressType: FQDN endpoints are deprecated")
    elif _CONTROLLERS.isdisjoint(labels_of(slice_).items()):
        for endpoint in Field(slice_)["endpoints"]:
            for address in endpoint["addresses"]:
                request.warnings += address_warnings(address)
    if old and slice_["endpoints"] == old["endpoints"]:
        return slice_
    request.raises_generation = True  # Kubernetes counts it before it drops the topology
    endpoints = [updated(each, deprecatedTopology=None) for each in slice_["endpoints"] or ()]
    return slice_ | {"endpoints": endpoints or None}


def _validate_slice(slice_: Field) -> None:
    type_ = slice_["addressType"].required().one_of("FQDN", "IPv4", "IPv6").immutable().value
    for endpoint in slice_["endpoints"].max_items(1000):
        addresses = endpoint["addresses"].required("must contain at least 1 address")
        for address in addresses.max_items(100):
            _check_address(address, type_)
        endpoint["nodeName"].matches_if_given(names.dns_subdomain)
        endpoint["hostname"].matches_if_given(names.dns_label)
        for field, rule in (("forZones", names.label_value), ("forNodes", names.dns_subdomain)):
            hinted: Seen = set()
            for hint in endpoint["hints"][field].max_items(8):
                hint["name"].must_match(rule).unique(hinted)
    seen: Seen = set()
    for port in slice_["ports"].max_items(20000):
        port["name"].matches(names.dns_label).unique_by(port["name"].value, seen)
        port["protocol"].chosen_from(*_PROTOCOLS)
        port["appProtocol"].matches_if_given(names.qualified_name)


def _check_address(address: Field, type_: str) -> None:
    if type_ == "FQDN":
        name = address.holding(address.value.removesuffix(".")).required()
        if name.matches(names.dns_subdomain) and "." not in name.value:
            name.invalid("should be a domain with at least two segments separated by dots")
    elif type_ in ("IPv4", "IPv6") and (ip := check_routable(address)):
        if family_of(ip) != type_:
            address.invalid(f"must be an {type_} address")
        elif type_ == "IPv6" and str(ip) != address.value:
            address.invalid(f'must be in canonical form ("{ip}")')


def _first_few(texts: Sequence[str], nothing: str) -> str:
    more = f" + {len(texts) - 3} more..." if len(texts) > 3 else ""
    return (",".join(texts[:3]) + more) or nothing


def _targets(endpoints: Object, _: float) -> str:
    targets = [
        (f"[{ip}]:{port['port']}" if ":" in ip else f"{ip}:{port['port']}") if port else ip
        for subset in endpoints.get("subsets", ())
        for port in subset.get("ports", [None])
        for ip in (address["ip"] for address in subset.get("addresses", ()))
    ]
    return _first_few(targets, "" if "subsets" in endpoints else "<none>")


def _slice_ports(slice_: Object, _: float) -> str:
    return _first_few([str(p.get("port", p["name"])) for p in slice_["ports"] or ()], "<unset>")


def _slice_addresses(slice_: Object, _: float) -> str:
    addresses = [address for each in slice_["endpoints"] or () for address in each["addresses"]]
    return _first_few(addresses, "<unset>")


ENDPOINTS_KIND = Kind(
    ENDPOINTS,
    short_names=("ep",),
    prepare=_prepare_endpoints,
    validate=_validate_endpoints,
    columns=[NAME, Column("Endpoints", _targets), AGE],
    creates_on_update=True,
    warning="v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",
    defaults={"core.v1.EndpointPort": lambda port: filled(port, protocol="TCP")},
)
ENDPOINT_SLICE = Kind(
    ENDPOINT_SLICES,
    defaults={"discovery.v1.EndpointPort": lambda port: filled(port, name="", protocol="TCP")},
    prepare=_prepare_slice,
    validate=_validate_slice,
    generation=("addressType", "endpoints", "ports", "metadata.labels"),
    columns=[
        NAME,
        Column("AddressType", value_at("addressType")),
        Column("Ports", _slice_ports),
        Column("Endpoints", _slice_addresses),
        AGE,
    ],
)
