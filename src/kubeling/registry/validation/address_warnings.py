"""Warnings about addresses and ranges that are accepted, but that programs read differently.

`010.0.0.1` is 10.0.0.1 to Kubernetes and 8.0.0.1 to a program that reads it as octal. Refusing it
would break stored objects, so the writer is only told the usual form.

Upstream: GetWarningsForIP and GetWarningsForCIDR, in
staging/src/k8s.io/apimachinery/pkg/util/validation/ip.go.
"""

from kubeling.machinery.addresses import parse_address, parse_network
from kubeling.registry.validation.checks import Field

_FUTURE = "will be considered invalid in a future Kubernetes release"
_CANONICAL = "should be in RFC 5952 canonical format"


def address_warnings(field: Field) -> list[str]:
    text = field.value or ""
    address = parse_address(text)
    if address is None or str(address) == text:
        return []
    if address.version == 4:
        return [f'{field.path}: non-standard IP address "{text}" {_FUTURE}: use "{address}"']
    return [f'{field.path}: IPv6 address "{text}" {_CANONICAL} ("{address}")']


def network_warnings(field: Field) -> list[str]:
    text = field.value or ""
    network, host = parse_network(text), parse_address(text.partition("/")[0])
    if network is None or str(network) == text:
        return []
    found = []
    if host != network.network_address:
        doubt = f'should be "{network}" or "{host}/{network.max_prefixlen}"?'
        found.append(f'CIDR value "{text}" is ambiguous in this context ({doubt})')
    if network.version == 4 and text != f"{host}/{network.prefixlen}":
        found.append(f'non-standard CIDR value "{text}" {_FUTURE}: use "{network}"')
    found = found or [f'IPv6 CIDR value "{text}" {_CANONICAL} ("{network}")']
    return [f"{field.path}: {each}" for each in found]


def balancer_warnings(root: Field) -> list[str]:
    """The warnings for `status.loadBalancer` of a Service or an Ingress."""
    points = root["status"]["loadBalancer"]["ingress"]
    return [w for each in points for w in address_warnings(each.holding(each["ip"].value))]
