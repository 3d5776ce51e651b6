"""A Deployment's ReplicaSets as its history: which is current, and how the next one is made."""

import zlib

from kubeling.model.names import SAFE_ALPHABET
from kubeling.model.objects import (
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
from kubeling.model.resources import REPLICA_SETS

REVISION = "deployment.kubernetes.io/revision"
DESIRED = "deployment.kubernetes.io/desired-replicas"
MAXIMUM = "deployment.kubernetes.io/max-replicas"

_HISTORY = "deployment.kubernetes.io/revision-history"
_LONGEST_HISTORY = 2000
_HASH_LABEL = "pod-template-hash"
_NOT_COPIED = (
    REVISION,
    DESIRED,
    MAXIMUM,
    _HISTORY,
    "kubectl.kubernetes.io/last-applied-configuration",
)


def noted_number(obj: Object, annotation: str) -> int | None:
    text = annotations_of(obj).get(annotation, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else None


def revision_number(obj: Object) -> int:
    return noted_number(obj, REVISION) or 0


def by_age(replica_set: Object) -> tuple[str, int, str]:
    """Timestamps are in whole seconds, within which the revision tells which came first."""
    created = replica_set["metadata"]["creationTimestamp"]
    return created, revision_number(replica_set), name_of(replica_set)


def has_template(replica_set: Object, deployment: Object) -> bool:
    ours, theirs = (_unhashed(each["spec"]["template"]) for each in (deployment, replica_set))
    return ours == theirs


def new_replica_set(deployment: Object) -> Object:
    """With no replicas and no revision yet."""
    spec, digest = deployment["spec"], _template_hash(deployment)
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
    """With the Deployment's annotations, and a revision above all others, as after a rollback."""
    notes = annotations_of(replica_set) | {
        key: value for key, value in annotations_of(deployment).items() if key not in _NOT_COPIED
    }
    had, next_revision = (
        revision_number(replica_set),
        max(map(revision_number, older), default=0) + 1,
    )
    if had < next_revision:
        notes[REVISION] = str(next_revision)
        if had:
            history = [*filter(None, notes.get(_HISTORY, "").split(",")), str(had)]
            while len(",".join(history)) > _LONGEST_HISTORY:
                del history[0]
            notes[_HISTORY] = ",".join(history)
    wait = deployment["spec"].get("minReadySeconds")
    return with_spec(with_metadata(replica_set, annotations=notes), minReadySeconds=wait)


def _unhashed(template: Object) -> Object:
    return with_metadata(template, labels=updated(labels_of(template), {_HASH_LABEL: None}))


def _template_hash(deployment: Object) -> str:
    collisions = deployment["status"].get("collisionCount", 0)
    digits = str(zlib.crc32(canonical([deployment["spec"]["template"], collisions])))
    return "".join(SAFE_ALPHABET[ord(digit) % len(SAFE_ALPHABET)] for digit in digits)
