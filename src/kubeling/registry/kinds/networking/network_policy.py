"""NetworkPolicy: isolates the pods that it selects, except for the traffic that it lists.

One that names no `policyTypes` isolates for ingress, and for egress only if it has egress rules.

Upstream: pkg/registry/networking/networkpolicy/strategy.go;
pkg/apis/networking/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.resources import NETWORK_POLICIES
from kubeling.registry.kinds.apps.workload import selector_text
from kubeling.registry.rest.columns import AGE, NAME, Column
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.validation.address_warnings import network_warnings
from kubeling.registry.validation.addresses import check_network
from kubeling.registry.validation.checks import Field
from kubeling.registry.validation.metadata import check_label_selector

_PEERS = {"ingress": "from", "egress": "to"}


def _default_spec(spec: Object) -> Object:
    return filled(spec, policyTypes=["Ingress", "Egress"] if "egress" in spec else ["Ingress"])


def _prepare(policy: Object, _old: Object | None, request: Request) -> Object:
    for direction, peers in _PEERS.items():
        for rule in Field(policy)["spec"][direction]:
            for block in (peer["ipBlock"] for peer in rule[peers]):
                for network in (block["cidr"], *block["except"]):
                    request.warnings += network_warnings(network)
    return policy


def _validate(policy: Field) -> None:
    spec = policy["spec"]
    check_label_selector(spec["podSelector"])
    for direction, peers in _PEERS.items():
        for rule in spec[direction]:
            for port in rule["ports"]:
                _check_port(port)
            for peer in rule[peers]:
                _check_peer(peer)
    if len(spec["policyTypes"].value) > 2:
        spec["policyTypes"].invalid("may not specify more than two policyTypes")
        return
    for type_ in spec["policyTypes"]:
        type_.chosen_from("Ingress", "Egress")


def _check_port(entry: Field) -> None:
    entry["protocol"].chosen_from("TCP", "UDP", "SCTP")
    first, last = entry["port"], entry["endPort"]
    if isinstance(first.value, int):
        first.between(1, 65535)
        if last.between(1, 65535) and last.value < first.value:
            last.holding(first.value).invalid("must be greater than or equal to `port`")
        return
    first.matches_if_given(names.port_name)
    if last:
        why = "not specified" if first.value is None else "non-numeric"
        last.invalid(f"may not be specified when `port` is {why}")


def _check_peer(peer: Field) -> None:
    check_label_selector(peer["podSelector"])
    check_label_selector(peer["namespaceSelector"])
    if not peer.value:
        peer.missing("must specify a peer")
    elif peer["ipBlock"]:
        _check_block(peer["ipBlock"])
        if len(peer.value) > 1:
            peer.forbidden("may not specify both ipBlock and another peer")


def _check_block(block: Field) -> None:
    if not block["cidr"].required() or (whole := check_network(block["cidr"])) is None:
        return
    for exception in block["except"]:
        part = check_network(exception)
        if part and (part.network_address not in whole or part.prefixlen <= whole.prefixlen):
            exception.invalid("must be a strict subset of `cidr`")


NETWORK_POLICY = Kind(
    NETWORK_POLICIES,
    short_names=("netpol",),
    defaults={
        "networking.v1.NetworkPolicySpec": _default_spec,
        "networking.v1.NetworkPolicyPort": lambda port: filled(port, protocol="TCP"),
    },
    prepare=_prepare,
    validate=_validate,
    generation=("spec",),
    columns=[
        NAME,
        Column("Pod-Selector", lambda policy, _: selector_text(policy["spec"]["podSelector"])),
        AGE,
    ],
)
