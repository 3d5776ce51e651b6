"""Node."""

import ipaddress

from kubeling.model import names
from kubeling.model.conditions import conditions_of, find_condition
from kubeling.model.objects import Object, filled, labels_of
from kubeling.model.resources import NODES
from kubeling.registry.checks import Field
from kubeling.registry.columns import AGE, NAME, Cell, Column, value_at
from kubeling.registry.kind import Kind, flag_field, status_view
from kubeling.registry.kinds.pod.amounts import check_amount

_ROLE_PREFIX = "node-role.kubernetes.io/"


def _default_spec(spec: Object) -> Object:
    if "podCIDR" in spec and spec.get("podCIDRs", [""])[0] != spec["podCIDR"]:
        return spec | {"podCIDRs": [spec["podCIDR"]]}
    return filled(spec, podCIDR=spec.get("podCIDRs", [None])[0])


def _validate(node: Field) -> None:
    spec = node["spec"]
    if spec.is_new:
        _check_taints(spec["taints"], node["metadata"]["taints"])
        for cidr in spec["podCIDRs"]:
            _check_cidr(cidr)
        for name, what in (("podCIDRs", "podCIDR"), ("providerID", "providerID")):
            if spec[name].old and spec[name].changed:
                spec[name].forbidden(f'node updates may not change {what} except from "" to valid')
    for side in ("capacity", "allocatable"):
        for name in node["status"][side].value or ():
            check_amount(name, node["status"][side][name])


def _check_cidr(cidr: Field) -> None:
    try:
        ipaddress.ip_network(cidr.value if "/" in cidr.value else "")
    except ValueError:
        cidr.invalid("must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)")


def _check_taints(taints: Field, reported_at: Field) -> None:
    seen = set()
    for taint in reported_at.holding(taints.value):
        taint["key"].must_match(names.qualified_name)
        taint["value"].matches(names.label_value)
        taint["effect"].required().one_of("NoSchedule", "PreferNoSchedule", "NoExecute")
        if (identity := (taint["key"].value, taint["effect"].value)) in seen:
            taint.duplicate()
        seen.add(identity)


def _state(node: Object, _: float) -> str:
    ready = find_condition(conditions_of(node), "Ready")
    state = "Unknown" if not ready else "Ready" if ready["status"] == "True" else "NotReady"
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
    defaults={
        "core.v1.NodeSpec": _default_spec,
        "core.v1.NodeStatus": lambda status: filled(status, allocatable=status.get("capacity")),
    },
    validate=_validate,
    subresources=[status_view(_validate)],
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
