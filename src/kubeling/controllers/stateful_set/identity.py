"""What an ordinal gives a pod: its name, its labels, its host name and its claims.

Ordinal 0 of the set `db`, with a claim template `data`, is the pod `db-0` with the claim
`data-db-0`.

Upstream: `newStatefulSetPod`, in pkg/controller/statefulset/stateful_set_utils.go.
"""

import re

from kubeling.controllers.shared.history import POD_REVISION, template_in
from kubeling.controllers.shared.pod_control import pod_from
from kubeling.machinery.objects import (
    EMPTY,
    Object,
    count_at,
    filled,
    labels_of,
    name_of,
    text_at,
    with_metadata,
    with_spec,
)

_NUMBERED = re.compile("(.*)-(0|[1-9][0-9]{0,9})")


def ordinals_of(stateful_set: Object) -> range:
    """The ordinals that should have a pod."""
    start = count_at(stateful_set, "spec", "ordinals", "start")
    return range(start, start + stateful_set["spec"]["replicas"])


def stem_of(obj: Object) -> str:
    """The object's name without its ordinal, or the empty string if it ends in none."""
    found = _NUMBERED.fullmatch(name_of(obj))
    return found[1] if found else ""


def ordinal_of(pod: Object) -> int:
    return int(name_of(pod).rpartition("-")[2])


def pod_name(stateful_set: Object, ordinal: int) -> str:
    return f"{name_of(stateful_set)}-{ordinal}"


def claim_templates(stateful_set: Object) -> dict[str, Object]:
    """The claim templates, by the name of the volume that each stands for."""
    templates = stateful_set["spec"].get("volumeClaimTemplates", ())
    return {text_at(each, "metadata", "name"): each for each in templates}


def identity_labels(stateful_set: Object, ordinal: int) -> dict[str, str]:
    return {
        "statefulset.kubernetes.io/pod-name": pod_name(stateful_set, ordinal),
        "apps.kubernetes.io/pod-index": str(ordinal),
    }


def new_pod(stateful_set: Object, ordinal: int, revision: Object) -> Object:
    template = filled(template_in(revision) or EMPTY, metadata=EMPTY)
    name, pod = pod_name(stateful_set, ordinal), pod_from(template, stateful_set)
    labels = identity_labels(stateful_set, ordinal) | {POD_REVISION: name_of(revision)}
    claimed = claim_templates(stateful_set)
    volumes = [{"name": v, "persistentVolumeClaim": {"claimName": f"{v}-{name}"}} for v in claimed]
    volumes += [each for each in pod["spec"].get("volumes", ()) if each["name"] not in claimed]
    return with_spec(
        with_metadata(pod, name=name, labels=labels_of(pod) | labels),
        hostname=name,
        subdomain=stateful_set["spec"].get("serviceName") or None,
        volumes=volumes or None,
    )
