"""What the pod of an indexed Job carries: its index, and how often that index has failed.

With `backoffLimitPerIndex`, a count for every index would not fit into the Job's status. So each
pod inherits the count from the pod that it replaces, in an annotation.

Upstream: pkg/controller/job/indexed_job_utils.go.
"""

import re

from kubeling.controllers.job.outcomes import is_ignored
from kubeling.machinery.objects import (
    Object,
    annotations_of,
    labels_of,
    name_of,
    text_at,
    with_metadata,
    with_spec,
)

_INDEX = "batch.kubernetes.io/job-completion-index"
_FAILURES = "batch.kubernetes.io/job-index-failure-count"
_IGNORED_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count"
_VARIABLE = {
    "name": "JOB_COMPLETION_INDEX",
    "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": f"metadata.labels['{_INDEX}']"}},
}
_LONGEST_PREFIX = 58


def is_indexed(job: Object) -> bool:
    return text_at(job, "spec", "completionMode") == "Indexed"


def index_of(pod: Object, job: Object) -> int | None:
    """The pod's index, or None if it has none or the Job has been scaled down below it."""
    index = _number(pod, _INDEX)
    return index if index is not None and index < job["spec"]["completions"] else None


def counted_failures(pod: Object) -> int:
    """How many earlier pods of this index count against `backoffLimitPerIndex`."""
    return _number(pod, _FAILURES) or 0


def earlier_attempts(pod: Object) -> int:
    """How many earlier pods of this index failed, including those that a policy ignores."""
    return counted_failures(pod) + (_number(pod, _IGNORED_FAILURES) or 0)


def with_index_variable(pod: Object) -> Object:
    """The pod, with `JOB_COMPLETION_INDEX` in each container that does not set it."""

    def told(container: Object) -> Object:
        env = container.get("env", ())
        defined = any(each["name"] == _VARIABLE["name"] for each in env)
        return container if defined else container | {"env": [*env, _VARIABLE]}

    fields = (field for field in ("initContainers", "containers") if field in pod["spec"])
    return with_spec(pod, **{field: list(map(told, pod["spec"][field])) for field in fields})


def at_index(pod: Object, job: Object, index: int, replaced: Object | None) -> Object:
    """The pod for this index. `replaced` is the failed pod whose counts it inherits."""
    mark, suffix = {_INDEX: str(index)}, f"-{index}-"
    history = _history(job, replaced) if "backoffLimitPerIndex" in job["spec"] else {}
    return with_metadata(
        with_spec(pod, hostname=f"{name_of(job)}-{index}"),
        generateName=name_of(job)[: _LONGEST_PREFIX - len(suffix)] + suffix,
        labels=labels_of(pod) | mark,
        annotations=annotations_of(pod) | mark | history,
    )


def _history(job: Object, replaced: Object | None) -> dict[str, str]:
    if replaced is None:
        return {_FAILURES: "0"}
    counted = counted_failures(replaced) + (not is_ignored(replaced, job))
    ignored = earlier_attempts(replaced) + 1 - counted
    return {_FAILURES: str(counted)} | ({_IGNORED_FAILURES: str(ignored)} if ignored else {})


def _number(pod: Object, annotation: str) -> int | None:
    text = annotations_of(pod).get(annotation, "")
    return int(text) if re.fullmatch(r"\+?[0-9]{1,10}", text) else None
