"""The spec of a Job, in a Job or in a CronJob's template.

An indexed Job lists its finished indexes in its status. The limits on its counts keep that text
small enough to store.

Upstream: validateJobSpec, in pkg/apis/batch/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object
from kubeling.registry.kinds.batch import job_policies
from kubeling.registry.kinds.pod.spec import check_template
from kubeling.registry.validation.checks import Field
from kubeling.rules.template_defaults import TEMPLATE_DEFAULTS

_MANY = 100_000
_FEW = 10_000
_COUNTS = (
    "parallelism",
    "completions",
    "activeDeadlineSeconds",
    "backoffLimit",
    "ttlSecondsAfterFinished",
    "backoffLimitPerIndex",
    "maxFailedIndexes",
)


def _default_pattern(pattern: Object) -> Object:
    return pattern if pattern["status"] else pattern | {"status": "True"}


SPEC_DEFAULTS = TEMPLATE_DEFAULTS | {
    "batch.v1.PodFailurePolicyOnPodConditionsPattern": _default_pattern
}


def is_indexed(spec: Field) -> bool:
    return bool(spec["completionMode"].value == "Indexed")


def check_job_spec(spec: Field) -> None:
    for name in _COUNTS:
        spec[name].at_least(0)
    if spec["maxFailedIndexes"]:
        spec["backoffLimitPerIndex"].required("when maxFailedIndexes is specified")
    if (manager := spec["managedBy"]).value is not None:
        manager.required().matches(names.domain_prefixed_path).max_bytes(63)
    spec["completionMode"].chosen_from("NonIndexed", "Indexed")
    if is_indexed(spec):
        _check_indexed(spec)
    else:
        unindexed = spec["completionMode"].value in (None, "NonIndexed")
        per_index = ["backoffLimitPerIndex", "maxFailedIndexes"] if unindexed else []
        for field in filter(None, (spec[name] for name in (*per_index, "successPolicy"))):
            field.invalid("requires indexed completion mode")
    job_policies.check_failure_policy(spec)
    replacements = ["Failed"] if spec["podFailurePolicy"] else ["Failed", "TerminatingOrFailed"]
    spec["podReplacementPolicy"].chosen_from(*replacements)
    check_template(spec["template"])
    _check_restart_policy(spec)


def _check_indexed(spec: Field) -> None:
    completions = spec["completions"].required("when completion mode is Indexed").value
    parallelism, failures = spec["parallelism"], spec["maxFailedIndexes"]
    job_policies.check_at_most(parallelism, _MANY, f"{_MANY} when completion mode is Indexed")
    job_policies.check_at_most(failures, _MANY, str(_MANY))
    if completions is None:
        return
    job_policies.check_at_most(failures, completions, "completions")
    if completions > _MANY and spec["backoffLimitPerIndex"]:
        failures.required(f"must be specified when completions is above {_MANY}")
        when = f"when completions are above {_MANY} and used with backoff limit per index"
        for count in (parallelism, failures):
            job_policies.check_at_most(count, _FEW, f"{_FEW} {when}")
    if spec["successPolicy"]:
        job_policies.check_success_policy(spec["successPolicy"], completions)


def _check_restart_policy(spec: Field) -> None:
    policy = spec["template"]["spec"]["restartPolicy"]
    if policy.value == "Always":  # the default, so most likely nobody chose it
        policy.missing('valid values: "OnFailure", "Never"')
    elif policy.one_of("OnFailure", "Never").value == "OnFailure" and spec["podFailurePolicy"]:
        policy.invalid('only "Never" is supported when podFailurePolicy is specified')
