"""The topology spread constraints that apply to a pod: its own, or else its profile's.

A profile's default constraints have no selector. It is made for each pod, from the Services that
select the pod and from its controller.

Upstream: `DefaultSelector`, in pkg/scheduler/framework/plugins/helper/spread.go.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from kubeling.machinery import resources
from kubeling.machinery.objects import EMPTY, Object, controller_of, labels_of, namespace_of
from kubeling.machinery.selectors import Selector, selector_from
from kubeling.scheduler.framework import Informers
from kubeling.scheduler.table.selections import PodSelection

OWNERS = (resources.REPLICA_SETS, resources.REPLICATION_CONTROLLERS, resources.STATEFUL_SETS)

_OWNER_BY_TYPE = {(each.api_version, each.kind): each for each in OWNERS}


class Constraint(NamedTuple):
    key: str
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool
    peers: PodSelection
    """The pods that are counted."""


def constraints_of(
    pod: Object, action: str, defaults: Sequence[Object], informers: Informers
) -> list[Constraint]:
    """The pod's constraints whose `whenUnsatisfiable` is `action`."""
    own = pod["spec"].get("topologySpreadConstraints")
    wanted = [each for each in own or defaults if each["whenUnsatisfiable"] == action]
    if own:
        return [_constraint(each, _own_selector(each, pod), pod) for each in wanted]
    selector = _default_selector(pod, informers) if wanted else None
    return [_constraint(each, selector, pod) for each in wanted] if selector else []


def _constraint(spec: Object, selector: Selector, pod: Object) -> Constraint:
    return Constraint(
        spec["topologyKey"],
        spec["maxSkew"],
        spec.get("minDomains", 1),
        spec.get("nodeAffinityPolicy") != "Ignore",
        spec.get("nodeTaintsPolicy") == "Honor",
        PodSelection(selector, frozenset([namespace_of(pod)]), with_terminating=False),
    )


def _own_selector(spec: Object, pod: Object) -> Selector:
    selector, labels = selector_from(spec.get("labelSelector")), labels_of(pod)
    same = tuple((key, labels[key]) for key in spec.get("matchLabelKeys", ()) if key in labels)
    return Selector(selector.equal + same, selector.requirements) if same else selector


def _default_selector(pod: Object, informers: Informers) -> Selector:
    """Selects the pods that belong to all of this pod's Services, and to its controller."""
    namespace, labels = namespace_of(pod), labels_of(pod)
    equal: dict[str, str] = {}
    for label in labels.items():
        for service in informers[resources.SERVICES].find(_by_one_label, (namespace, label)):
            if service["spec"]["selector"].items() <= labels.items():
                equal |= service["spec"]["selector"]
    reference = controller_of(pod) or EMPTY
    resource = _OWNER_BY_TYPE.get((reference.get("apiVersion", ""), reference.get("kind", "")))
    owner = informers[resource].get((namespace, reference["name"])) if resource else None
    if owner is None:
        return Selector(tuple(equal.items()))
    if resource is resources.REPLICATION_CONTROLLERS:
        return Selector(tuple((equal | owner["spec"]["selector"]).items()))
    owned = selector_from(owner["spec"]["selector"])
    return Selector((*equal.items(), *owned.equal), owned.requirements) if equal else owned


def _by_one_label(service: Object) -> Iterable[Hashable]:
    """Indexes a Service by one label of its selector, which every pod of it must have."""
    selector = service["spec"].get("selector")
    return [(namespace_of(service), max(selector.items()))] if selector else ()
