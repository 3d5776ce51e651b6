"""A Deployment's ReplicaSets as its history: which is the new one, and how the next is made.

Each ReplicaSet has a revision number in an annotation, which `kubectl rollout history` lists. Its
name, its selector and its pods carry a hash of its template, the label `pod-template-hash`. Without
that label the sets of one Deployment would all select the same pods.

The name is computed and not random so that a retry cannot create a second ReplicaSet for one
template. If two templates have the same hash, `status.collisionCount` rises and changes it.

Upstream: `FindNewReplicaSet` and `SetNewReplicaSetAnnotations`, in
pkg/controller/deployment/util/deployment_util.go.
"""

from collections.abc import Sequence

from kubeling.controllers.shared.templates import same_template, template_hash
from kubeling.machinery.objects import (
    EMPTY,
    Object,
    annotations_of,
    canonical,
    controller_reference,
    labels_of,
    name_of,
    namespace_of,
    updated,
    with_metadata,
    with_spec,
)
from kubeling.machinery.resources import REPLICA_SETS

REVISION = "deployment.kubernetes.io/revision"
DESIRED = "deployment.kubernetes.io/desired-replicas"
MAXIMUM = "deployment.kubernetes.io/max-replicas"
"""The Deployment's `replicas`, and that plus its surge, when the ReplicaSet was last sized."""
ROLLBACK_TO = "deprecated.deployment.rollback.to"

_HISTORY = "deployment.kubernetes.io/revision-history"
_LONGEST_HISTORY = 2000
_HASH_LABEL = "pod-template-hash"
_NOT_COPIED = (
    REVISION,
    DESIRED,
    MAXIMUM,
    ROLLBACK_TO,
    _HISTORY,
    "kubectl.kubernetes.io/last-applied-configuration",
)


def annotated_number(obj: Object, annotation: str) -> int | None:
    """The number in an annotation, or None if it holds none. A user may write anything there."""
    text = annotations_of(obj).get(annotation, "")
    is_number = text.isascii() and text.isdigit() and len(text) <= 19
    return int(text) if is_number and int(text) < 2**63 - 1 else None  # the next must fit too


def revision_number(obj: Object) -> int:
    return annotated_number(obj, REVISION) or 0


def by_age(replica_set: Object) -> tuple[str, int, str]:
    """A sort key. Timestamps are in whole seconds, so the revision breaks a tie."""
    created = replica_set["metadata"]["creationTimestamp"]
    return created, revision_number(replica_set), name_of(replica_set)


def current_among(sets: Sequence[Object], deployment: Object) -> Object | None:
    """The oldest that has the Deployment's template. After a restore there may be several.

    The revision must not break a tie, as it does in `by_age`: the chosen set is given the highest
    revision, which would make the other one the older, and so on for ever.
    """
    twins = (each for each in sets if has_template(each, deployment))
    return min(twins, key=lambda s: (s["metadata"]["creationTimestamp"], name_of(s)), default=None)


def has_template(replica_set: Object, deployment: Object) -> bool:
    return same_template(template_of(replica_set), template_of(deployment))


def template_of(workload: Object) -> Object:
    """The pod template, without the label that tells a Deployment's ReplicaSets apart."""
    template = workload["spec"]["template"]
    return with_metadata(template, labels=updated(labels_of(template), {_HASH_LABEL: None}))


def copied_annotations(workload: Object) -> dict[str, str]:
    """The annotations that a Deployment and its newest ReplicaSet share."""
    return {key: value for key, value in annotations_of(workload).items() if key not in _NOT_COPIED}


def new_replica_set(deployment: Object) -> Object:
    """A ReplicaSet for the Deployment's template, with no replicas and no revision yet."""
    spec, collisions = deployment["spec"], deployment["status"].get("collisionCount", 0)
    digest = template_hash(canonical(spec["template"]), collisions)
    labels = labels_of(spec["template"]) | {_HASH_LABEL: digest}
    selected = spec["selector"].get("matchLabels", EMPTY) | {_HASH_LABEL: digest}
    return REPLICA_SETS.type_meta | {
        "metadata": {
            "name": f"{name_of(deployment)[: 252 - len(digest)]}-{digest}",
            "namespace": namespace_of(deployment),
            "labels": labels,
            "ownerReferences": [controller_reference(deployment)],
        },
        "spec": {
            "replicas": 0,
            "selector": spec["selector"] | {"matchLabels": selected},
            "template": with_metadata(spec["template"], labels=labels),
        },
        "status": {"replicas": 0},
    }


def as_latest(replica_set: Object, deployment: Object, older: list[Object]) -> Object:
    """The ReplicaSet with the Deployment's annotations, and a revision above all others.

    After a rollback that renumbers it, and its former numbers are kept in an annotation.
    """
    annotations = annotations_of(replica_set) | copied_annotations(deployment)
    had = revision_number(replica_set)
    next_revision = max(map(revision_number, older), default=0) + 1
    if had < next_revision:
        annotations[REVISION] = str(next_revision)
        if had:
            history = [*filter(None, annotations.get(_HISTORY, "").split(",")), str(had)]
            while len(",".join(history)) > _LONGEST_HISTORY:
                del history[0]
            annotations[_HISTORY] = ",".join(history)
    wait = deployment["spec"].get("minReadySeconds")
    return with_spec(with_metadata(replica_set, annotations=annotations), minReadySeconds=wait)
