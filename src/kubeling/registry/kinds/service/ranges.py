"""ServiceCIDR and IPAddress: the ranges that Services draw from, and each address in use.

An IPAddress is named after its address. That name must be in canonical form, or two spellings could
hold one address.

Upstream: pkg/registry/networking/servicecidr/strategy.go;
pkg/registry/networking/ipaddress/strategy.go; pkg/apis/networking/validation/validation.go.
"""

from collections.abc import Sequence

from kubeling.machinery import names
from kubeling.machinery.addresses import parse_address
from kubeling.machinery.objects import Object
from kubeling.machinery.resources import IP_ADDRESSES, SERVICE_CIDRS
from kubeling.registry.rest.columns import AGE, NAME, Column
from kubeling.registry.rest.kind import Kind, status_view
from kubeling.registry.validation.addresses import check_network
from kubeling.registry.validation.checks import Field


def _validate_range(root: Field) -> None:
    cidrs = root["spec"]["cidrs"]
    if cidrs.changed and (cidrs.value or [])[:-1] != cidrs.old:  # a second family may be added
        for field in cidrs if len(cidrs.value or ()) == len(cidrs.old) else [cidrs]:
            field.immutable()
    elif len(cidrs.required("at least one CIDR required").value or ()) > 2:
        cidrs.invalid("may only hold up to 2 values")
    else:
        networks = [check_network(cidr) for cidr in cidrs]
        for cidr, network in zip(cidrs, networks, strict=True):
            if network and str(network) != cidr.value:
                cidr.invalid(f'must be in canonical form ("{network}")')
        if len(networks) == 2 and len({network.version for network in networks if network}) < 2:
            cidrs.invalid(
                "may specify no more than one IP for each IP family, "
                "i.e 192.168.0.0/24 and 2001:db8::/64"
            )


def _canonical_address(text: str) -> Sequence[str]:
    if (address := parse_address(text)) is None:
        return ["must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"]
    return [] if str(address) == text else [f'must be in canonical form ("{address}")']


def _validate_address(root: Field) -> None:
    parent = root["spec"]["parentRef"].immutable()
    if parent.required():
        parent["group"].matches(names.dns_subdomain)
        parent["resource"].required()
        parent["name"].required()
        for name in ("resource", "name", "namespace"):
            parent[name].matches(names.path_segment)


def _parent(address: Object, _: float) -> str:
    parent = address["spec"]["parentRef"]
    resource = ".".join(filter(None, (parent["resource"], parent.get("group"))))
    return "/".join(filter(None, (resource.lower(), parent.get("namespace"), parent["name"])))


SERVICE_CIDR = Kind(
    SERVICE_CIDRS,
    validate=_validate_range,
    subresources=[status_view()],
    status_on_create=True,
    untracked=(),
    columns=[NAME, Column("CIDRs", lambda obj, _: ",".join(obj["spec"]["cidrs"])), AGE],
)
IP_ADDRESS = Kind(
    IP_ADDRESSES,
    short_names=("ip",),
    name_rule=_canonical_address,
    validate=_validate_address,
    columns=[NAME, Column("ParentRef", _parent)],
)
