"""Node: a machine that runs pods, as its kubelet reports it.

Unlike most kinds it is created with its status, so that it has a capacity from the start. Its pod
ranges and provider ID can be set once, and then never change.

Upstream: pkg/registry/core/node/strategy.go; ValidateNode, in
pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.conditions import conditions_of, find_condition
from kubeling.machinery.objects import Object, canonical, filled, labels_of, with_spec, with_status
from kubeling.machinery.resources import NODES
from kubeling.registry.kinds.pod.amounts import check_amount
from kubeling.registry.kinds.pod.node_selection import TAINT_EFFECTS
from kubeling.registry.rest.columns import AGE, NAME, Cell, Column, value_at
from kubeling.registry.rest.kind import (
    PROXY_VERBS,
    Kind,
    Request,
    StreamSubresource,
    flag_field,
    status_view,
)
from kubeling.registry.validation.address_warnings import network_warnings
from kubeling.registry.validation.addresses import check_network
from kubeling.registry.validation.checks import Field, Seen
from kubeling.rules.template_defaults import rounding

_ROLE_PREFIX = "node-role.kubernetes.io/"
_round_status = rounding("capacity", "allocatable")


def _default_spec(spec: Object) -> Object:
    if "podCIDR" in spec and spec.get("podCIDRs", [""])[0] != spec["podCIDR"]:
        return spec | {"podCIDRs": [spec["podCIDR"]]}
    return filled(spec, podCIDR=spec.get("podCIDRs", [None])[0])


def _default_status(status: Object) -> Object:
    status = _round_status(status)
    return filled(status, allocatable=status.get("capacity"))


def _prepare(node: Object, old: Object | None, request: Request) -> Object:
    """Kubelets no longer take their configuration from the API, so those fields are dropped."""
    spec = Field(node)["spec"]
    if spec["externalID"]:
        request.warnings.append(
            "spec.externalID: this field is deprecated, and is unused by Kubernetes"
        )
    for cidr in spec["podCIDRs"]:
        request.warnings += network_warnings(cidr)
    return with_status(with_spec(node, configSource=None), config=None)


def _validate(node: Field) -> None:
    spec, status = node["spec"], node["status"]
    if spec.is_new:
        _check_taints(node["metadata"]["taints"].holding(spec["taints"].value))
        _check_ranges(spec["podCIDRs"])
        _check_identity_kept(spec)
    for amounts in (status["capacity"], status["allocatable"]):
        for name in amounts.value or () if amounts.is_new else ():
            check_amount(name, amounts[name])
    if not node.updating:
        swap = status["nodeInfo"]["swap"]["capacity"].value
        blamed = node["metadata"]["nodeSwapStatus"]["capacity"]
        blamed.holding(swap).positive("must be greater than zero")
    if (addresses := status["addresses"]).changed:
        seen: Seen = set()
        for address in addresses:
            address.unique_by(canonical(address.value), seen)


def _check_ranges(cidrs: Field) -> None:
    networks = [check_network(cidr) for cidr in cidrs]
    if len(networks) > 1 and sorted(each.version if each else 0 for each in networks) != [4, 6]:
        cidrs.invalid("may specify no more than one CIDR for each IP family")


def _check_identity_kept(spec: Field) -> None:
    for name, what in (("podCIDRs", "podCIDR"), ("providerID", "providerID")):
        if spec[name].old and spec[name].changed:
            spec[name].forbidden(f'node updates may not change {what} except from "" to valid')
    if spec["externalID"].changed:
        spec["externalID"].forbidden("may not be updated")


def _check_taints(taints: Field) -> None:
    seen: Seen = set()
    for taint in taints:
        taint["key"].must_match(names.qualified_name)
        taint["value"].matches(names.label_value)
        taint["effect"].required().one_of(*TAINT_EFFECTS)
        identity = (taint["key"].value, taint["effect"].value)
        taint.unique_by(identity, seen, "taints must be unique by key and effect pair")


def _state(node: Object, _: float) -> str:
    ready = find_condition(conditions_of(node), "Ready")
    state = "Unknown"
    if ready:
        state = "Ready" if ready["status"] == "True" else "NotReady"
    return f"{state},SchedulingDisabled" if node["spec"].get("unschedulable") else state


def _roles(node: Object, _: float) -> str:
    labels = labels_of(node)
    roles = {key.removeprefix(_ROLE_PREFIX) for key in labels if key.startswith(_ROLE_PREFIX)}
    roles.add(labels.get("kubernetes.io/role", ""))
    return ",".join(sorted(roles - {""})) or "<none>"


def _address(type_: str) -> Cell:
    return lambda node, _: next(
        (a["address"] for a in node["status"].get("addresses", ()) if a["type"] == type_), "<none>"
    )


def _info(title: str, field: str) -> Column:
    return Column(title, value_at(f"status.nodeInfo.{field}", "<unknown>"), wide=True)


NODE = Kind(
    NODES,
    short_names=("no",),
    defaults={"core.v1.NodeSpec": _default_spec, "core.v1.NodeStatus": _default_status},
    prepare=_prepare,
    validate=_validate,
    subresources=[
        StreamSubresource("proxy", "NodeProxyOptions", PROXY_VERBS),
        status_view(_validate, prepare=lambda node, *_: with_status(node, config=None)),
    ],
    status_on_create=True,
    selectable=flag_field("spec.unschedulable"),
    columns=[
        NAME,
        Column("Status", _state),
        Column("Roles", _roles),
        AGE,
        Column("Version", value_at("status.nodeInfo.kubeletVersion")),
        Column("Internal-IP", _address("InternalIP"), wide=True),
        Column("External-IP", _address("ExternalIP"), wide=True),
        _info("OS-Image", "osImage"),
        _info("Kernel-Version", "kernelVersion"),
        _info("Container-Runtime", "containerRuntimeVersion"),
    ],
)
