"""The steps by which workloads make and remove pods, and the order in which pods are given up."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from kubeling.machinery.objects import (
    Object,
    annotations_of,
    controller_reference,
    filled,
    name_of,
    namespace_of,
    uid_of,
)
from kubeling.machinery.resources import PODS
from kubeling.machinery.times import parse_timestamp
from kubeling.reconcile.events import Event
from kubeling.reconcile.plan import Create, Delete, Report
from kubeling.rules.pods import is_sidecar, node_of, phase_of, ready_since

MOST_PER_PLAN = 500
"""Creations or deletions of pods. The rest wait for the next plan, which these will wake."""

_PHASE_RANK = {"Pending": 0, "Unknown": 1, "Running": 2}
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def pod_from(template: Object, owner: Object) -> Object:
    given = template["metadata"]
    meta = filled(
        {"generateName": f"{name_of(owner)}-", "namespace": namespace_of(owner)},
        **{field: given.get(field) for field in ("labels", "annotations", "finalizers")},
        ownerReferences=[controller_reference(owner)],
    )
    return PODS.type_meta | {"metadata": meta, "spec": template["spec"]}


def create_pod(pod: Object, owner: Object) -> Create:
    report = Report(
        lambda made: Event(owner, "SuccessfulCreate", f"Created pod: {name_of(made)}"),
        lambda error: Event(owner, "FailedCreate", f"Error creating: {error}", warning=True),
    )
    return Create(PODS, pod, report)


def delete_pod(pod: Object, owner: Object) -> Delete:
    report = Report(
        lambda gone: Event(owner, "SuccessfulDelete", f"Deleted pod: {name_of(gone)}"),
        lambda error: Event(owner, "FailedDelete", f"Error deleting: {error}", warning=True),
    )
    return Delete(PODS, pod, report=report)


def least_valuable_first(
    pods: Sequence[Object],
    relatives: Sequence[Object],
    now: float,
    is_available: Callable[[Object], bool] = lambda _: True,
) -> list[Object]:
    """`relatives` are the pods of the same application: one that shares a node with many goes."""
    crowding = Counter(map(node_of, relatives))

    def magnitude(since: float | None) -> int:
        """Ages of a like size count as equal, so that it is not always the newest that goes."""
        return max(0, int((now - since) * 1e9)).bit_length() if since else 0

    def value(pod: Object) -> tuple[object, ...]:
        since = ready_since(pod)
        sidecars = {c["name"] for c in pod["spec"].get("initContainers", ()) if is_sidecar(c)}
        inits = pod["status"].get("initContainerStatuses", ())
        return (
            bool(node_of(pod)),
            _PHASE_RANK.get(phase_of(pod), 0),
            since is not None,
            _deletion_cost(pod),
            is_available(pod),  # a Deployment counts on this when it cuts unavailable pods
            -crowding[node_of(pod)],
            magnitude(since),
            -_most_restarts(pod["status"].get("containerStatuses", ())),
            -_most_restarts(each for each in inits if each["name"] in sidecars),
            magnitude(parse_timestamp(pod["metadata"]["creationTimestamp"])),
            uid_of(pod),
        )

    return sorted(pods, key=value)


def _most_restarts(statuses: Iterable[Object]) -> int:
    return max((each["restartCount"] for each in statuses), default=0)


def _deletion_cost(pod: Object) -> int:
    try:
        return int(annotations_of(pod).get(_DELETION_COST, 0))
    except ValueError:
        return 0
