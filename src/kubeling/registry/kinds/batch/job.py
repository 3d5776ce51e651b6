"""Job: runs pods until enough of them have succeeded, or too many have failed.

Unless `manualSelector` is set, the server makes the selector from the Job's UID, so that no two
Jobs count the same pod. The template cannot change, except for the placement of a Job that is
suspended and has not started. A deletion that names no policy leaves the pods behind.

Upstream: pkg/registry/batch/job/strategy.go; pkg/apis/batch/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import (
    EMPTY,
    Object,
    dig,
    filled,
    is_terminating,
    same,
    updated,
    with_metadata,
    with_spec,
)
from kubeling.machinery.resources import JOBS
from kubeling.machinery.selectors import selector_from
from kubeling.machinery.times import human_duration, parse_timestamp
from kubeling.registry.kinds.apps import workload
from kubeling.registry.kinds.batch.job_spec import SPEC_DEFAULTS, check_job_spec, is_indexed
from kubeling.registry.kinds.batch.job_status import true_conditions, validate_status
from kubeling.registry.rest.columns import AGE, NAME, Column
from kubeling.registry.rest.kind import Deletion, Kind, Request, status_view
from kubeling.registry.validation.checks import Field

_UID_LABEL = "batch.kubernetes.io/controller-uid"
_IMMUTABLE = (
    "selector",
    "completionMode",
    "podFailurePolicy",
    "backoffLimitPerIndex",
    "managedBy",
    "successPolicy",
)
_SHOWN_STATES = (
    "Complete",
    "Failed",
    "Terminating",
    "Suspended",
    "FailureTarget",
    "SuccessCriteriaMet",
)


def _template_labels(job: Object) -> Object | None:
    labels: Object | None = job["spec"]["template"]["metadata"].get("labels")
    return labels


def _default(job: Object) -> Object:
    given = job["spec"]
    spec = filled(
        given,
        completions=None if "parallelism" in given else 1,
        parallelism=1,
        backoffLimit=2**31 - 1 if "backoffLimitPerIndex" in given else 6,
        completionMode="NonIndexed",
        suspend=False,
        podReplacementPolicy="Failed" if "podFailurePolicy" in given else "TerminatingOrFailed",
        manualSelector=False,
    )
    return job | {"metadata": filled(job["metadata"], labels=_template_labels(job)), "spec": spec}


def _identifying_labels(meta: Object) -> dict[str, str]:
    name, uid = meta.get("name", ""), meta["uid"]
    return {
        "job-name": name,
        "controller-uid": uid,
        "batch.kubernetes.io/job-name": name,
        _UID_LABEL: uid,
    }


def _prepare(job: Object, old: Object | None, request: Request) -> Object:
    if old is None and not job["spec"]["manualSelector"]:
        job = _with_selector(job)
    return workload.prepare_workload(job, old, request)


def _with_selector(job: Object) -> Object:
    meta, spec, given = job["metadata"], job["spec"], _template_labels(job)
    labels = _identifying_labels(meta) | (given or EMPTY)
    if _takes_generated_labels(meta, given):
        job = with_metadata(job, labels=labels)
    selector = spec.get("selector", EMPTY)
    matched = {_UID_LABEL: meta["uid"]} | selector.get("matchLabels", EMPTY)
    return with_spec(
        job,
        selector=selector | {"matchLabels": matched},
        template=with_metadata(spec["template"], labels=labels),
    )


def _takes_generated_labels(meta: Object, of_template: Object | None) -> bool:
    """A Job without labels borrows its template's, and Kubernetes adds to both while they are one.

    They part when it generates a name. If there were none to borrow it does so after validation.
    """
    if meta.get("labels") is not of_template:
        return False
    if of_template:
        return "generateName" not in meta
    return not names.label_value(meta.get("name", ""))


def _warn_of_orphans(request: Request, options: Object) -> None:
    if not options.keys() & {"propagationPolicy", "orphanDependents"}:
        request.warnings.append(
            "child pods are preserved by default when jobs are deleted; set "
            "propagationPolicy=Background to remove them or set propagationPolicy=Orphan to "
            "suppress this warning"
        )


def _validate(job: Field) -> None:
    spec, name = job["spec"], job["metadata"]["name"]
    check_job_spec(spec)
    well_formed = workload.check_selector(spec)
    if spec["selector"].required() and not spec["manualSelector"].value:
        _check_generated(spec, _identifying_labels(job["metadata"].value), well_formed)
    if is_indexed(spec) and (completions := spec["completions"].value or 0) > 0:
        last_host = f"{name.value or ''}-{completions - 1}"
        if names.dns_label(last_host):
            name.invalid(f"will not able to create pod with invalid DNS label: {last_host}")
    if job.updating:
        _check_update(job)


def _check_generated(spec: Field, expected: dict[str, str], well_formed: bool) -> None:
    labels = spec["template"]["metadata"]["labels"]
    if spec.updating and _UID_LABEL not in (labels.old or EMPTY):
        expected = {key: value for key, value in expected.items() if "/" not in key}
    for key, value in expected.items():
        if (label := labels.key(key)).value is None:
            label.missing(f"must be '{value}'")
        elif label.value != value:
            label.holding(labels.value).invalid(f"must be '{value}'")
    if well_formed and not selector_from(spec["selector"].value).matches(expected):
        spec["selector"].invalid("`selector` not auto-generated")


def _check_update(job: Field) -> None:
    spec = job["spec"]
    for name in _IMMUTABLE:
        spec[name].immutable()
    completions, template = spec["completions"], spec["template"]
    if not is_indexed(spec):
        completions.immutable()
    elif completions and completions.changed and completions.value != spec["parallelism"].value:
        completions.invalid("can only be modified in tandem with spec.parallelism")
    waiting = spec["suspend"].old and not job["status"]["startTime"].old
    if not (waiting and same(_without_placement(template.value), _without_placement(template.old))):
        template.immutable()


def _without_placement(template: Object) -> Object:
    """Until a suspended Job first starts, a queue may still say where its pods are to go."""
    affinity = updated(dig(template, "spec", "affinity", default=EMPTY), nodeAffinity=None)
    template = with_metadata(template, labels=None, annotations=None)
    return with_spec(
        template, affinity=affinity, nodeSelector=None, tolerations=None, schedulingGates=None
    )


def _state(job: Object, _: float) -> str:
    states = true_conditions(job["status"].get("conditions")) - {"Terminating"}
    if is_terminating(job):
        states.add("Terminating")
    return next((state for state in _SHOWN_STATES if state in states), "Running")


def _completions(job: Object, _: float) -> str:
    spec, succeeded = job["spec"], job["status"].get("succeeded", 0)
    if "completions" not in spec and spec["parallelism"] > 1:
        return f"{succeeded}/1 of {spec['parallelism']}"
    return f"{succeeded}/{spec.get('completions', 1)}"


def _duration(job: Object, now: float) -> str:
    start, end = job["status"].get("startTime"), job["status"].get("completionTime")
    if not start:
        return ""
    return human_duration((parse_timestamp(end) if end else now) - parse_timestamp(start))


def _prepare_status(job: Object, _old: Object | None, _: Request) -> Object:
    """A Job that is left without labels has those of its template again."""
    return job if "labels" in job["metadata"] else _default(job)


JOB = Kind(
    JOBS,
    categories=("all",),
    defaults=SPEC_DEFAULTS | {"batch.v1.Job": _default},
    prepare=_prepare,
    validate=_validate,
    generation=("spec",),
    subresources=[status_view(validate_status, prepare=_prepare_status)],
    selectable={"status.successful": lambda job: str(job["status"].get("succeeded", 0))},
    columns=[
        NAME,
        Column("Status", _state),
        Column("Completions", _completions),
        Column("Duration", _duration),
        AGE,
        *workload.TEMPLATE_COLUMNS,
    ],
    deletion=Deletion(default_propagation="Orphan", review=_warn_of_orphans),
)
