"""How fast pods may be driven off a zone's failed nodes.

When many nodes fail at once, the fault is more likely in the network than in them, and their pods
are probably still running. Usually one node is tainted every 10 seconds. If at least three nodes
and 55% of a zone are not ready, it is one every 100 seconds, or none in a zone of up to 50 nodes. A
zone that has failed entirely is emptied at the usual rate, as long as another is up.

Upstream: `ComputeZoneState` and `handleDisruption`, in pkg/controller/nodelifecycle.
"""

from collections.abc import Hashable, Iterable

from kubeling.client.informer import Informer
from kubeling.controllers.node_lifecycle.taints import awaits_evicting_taint
from kubeling.machinery.conditions import condition_holds
from kubeling.machinery.objects import Object, labels_of

_EXCLUDED_LABEL = "node.kubernetes.io/exclude-disruption"
_USUAL_PAUSE, _CAUTIOUS_PAUSE = 10, 100
_UNHEALTHY_SHARE, _FEWEST_UNHEALTHY, _LARGEST_SMALL_ZONE = 0.55, 3, 50


def zone_of(node: Object) -> str:
    labels = labels_of(node)
    return ":".join(
        labels.get(f"failure-domain.beta.kubernetes.io/{level}")
        or labels.get(f"topology.kubernetes.io/{level}", "")
        for level in ("region", "zone")
    )


def by_health(node: Object) -> Iterable[Hashable]:
    """Indexes a node by whether it is ready, both in the whole cluster and in its zone."""
    if _EXCLUDED_LABEL in labels_of(node):
        return ()
    ready = condition_holds(node, "Ready")
    return ready, (zone_of(node), ready)


def by_zone_if_awaiting_taint(node: Object) -> Iterable[Hashable]:
    return (zone_of(node),) if awaits_evicting_taint(node) else ()


def all_have_failed(nodes: Informer) -> bool:
    """Whether no node is ready. Then it is probably the control plane that is cut off."""
    return not nodes.count(by_health, True) and nodes.count(by_health, False) > 0


def pause_between_evictions(nodes: Informer, zone: str) -> float | None:
    """The seconds from tainting one node to the next, or None if evictions are suspended."""
    if all_have_failed(nodes):
        return None
    ready, unready = (nodes.count(by_health, (zone, state)) for state in (True, False))
    size = ready + unready
    if not ready or unready < _FEWEST_UNHEALTHY or unready / size < _UNHEALTHY_SHARE:
        return _USUAL_PAUSE
    return _CAUTIOUS_PAUSE if size > _LARGEST_SMALL_ZONE else None
