"""The shapes of simulated nodes: their size, zone, labels and taints."""

import re
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from kubeling.machinery import names
from kubeling.machinery.objects import Object, filled
from kubeling.machinery.quantity import parse_quantity
from kubeling.machinery.settings import BadSetting, Settings, decode_settings
from kubeling.machinery.setup_error import SetupError

MOST_NODES = 20_000

_TAINT = re.compile(r"([^=:]+)(?:=([^:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)")


class NodeGroup(Settings, frozen=True):
    """Simulated nodes that are alike.

    `resources` holds any other capacity, such as `{"nvidia.com/gpu": 2}`. Taints are written as
    for kubectl: `"gpu=true:NoSchedule"`.
    """

    count: int = 1
    cpu: str | float = 8
    memory: str | int = "32Gi"
    pods: int = 110
    resources: Mapping[str, str | int] = {}
    zone: str = ""
    labels: Mapping[str, str] = {}
    taints: Sequence[str] = ()


class SimulatedNodes(Settings, frozen=True):
    """The nodes are `node-1`, `node-2` and so on, through all the groups."""

    groups: tuple[NodeGroup, ...]

    def __post_init__(self) -> None:
        for index, group in enumerate(self.groups):
            try:
                _check(group)
            except BadSetting as error:
                raise BadSetting(f"groups[{index}].{error.path}", error.complaint) from None
        if self.count > MOST_NODES:
            raise BadSetting("groups", f"may have at most {MOST_NODES} nodes in all")

    @property
    def count(self) -> int:
        return sum(group.count for group in self.groups)


def simulated_nodes(
    asked: int | NodeGroup | Iterable[NodeGroup] | None, configured: SimulatedNodes | None = None
) -> SimulatedNodes:
    """Checks the nodes that `--nodes` or `Cluster(nodes=...)` asks for. The default is one."""
    if configured and asked is not None:
        raise SetupError("the configuration has SimulatedNodes, so leave out the other nodes")
    if configured:
        return configured
    if isinstance(asked, NodeGroup):
        asked = [asked]
    if isinstance(asked, str) or not isinstance(asked, Iterable):
        count = 1 if asked is None else asked
        if type(count) is not int or not 0 <= count <= MOST_NODES:
            raise SetupError(f"cannot simulate {count!r} nodes; choose from 0 to {MOST_NODES}")
        asked = [NodeGroup(count)]
    try:
        return decode_settings({"groups": msgspec.to_builtins(list(asked))}, SimulatedNodes)
    except (BadSetting, TypeError) as error:
        raise SetupError(f"cannot simulate these nodes: {error}") from None


def capacity_of(group: NodeGroup) -> dict[str, str]:
    usual = {"cpu": group.cpu, "memory": group.memory, "ephemeral-storage": "100Gi"}
    capacity = {**usual, "pods": group.pods, **group.resources}
    return {name: str(amount) for name, amount in capacity.items()}


def labels_for(group: NodeGroup) -> dict[str, str]:
    return filled(dict(group.labels), **{"topology.kubernetes.io/zone": group.zone or None})


def taints_of(group: NodeGroup) -> list[Object]:
    taints = []
    for text in group.taints:
        if not (found := _TAINT.fullmatch(text)):
            raise BadSetting("taints", f"{text!r} is not of the form KEY=VALUE:NoSchedule")
        taints.append(filled({"key": found[1], "effect": found[3]}, value=found[2] or None))
    return taints


def _check(group: NodeGroup) -> None:
    """A node that the API refused would be retried for ever, and nobody would be told."""
    if group.count < 0:
        raise BadSetting("count", "must not be negative")
    for name, amount in capacity_of(group).items():
        _check_pair("resources", name)
        _check_amount(f"resources.{name}" if name in group.resources else name, name, amount)
    for key, value in labels_for(group).items():
        _check_pair("labels" if key in group.labels else "zone", key, value)
    taints = taints_of(group)
    for taint in taints:
        _check_pair("taints", taint["key"], taint.get("value", ""))
    if len({(taint["key"], taint["effect"]) for taint in taints}) < len(taints):
        raise BadSetting("taints", "must differ in key or effect")


def _check_amount(path: str, resource: str, amount: str) -> None:
    try:
        nanos = parse_quantity(amount).nanos
    except ValueError:
        raise BadSetting(path, f"{amount!r} is not a quantity, such as 500m or 8Gi") from None
    if nanos < 0 or ("/" in resource and nanos % 10**9):
        raise BadSetting(path, f"a node cannot have {amount} of it")


def _check_pair(path: str, key: str, value: str = "") -> None:
    for text, rule in ((key, names.qualified_name), (value, names.label_value)):
        if complaints := rule(text):
            raise BadSetting(path, f"{text!r}: {complaints[0]}")
