"""StatefulSet: pods that keep their name and their volume claims, such as `db-0` and `db-1`.

Its name becomes part of each host name, so it must be a DNS label. The claim templates and the
Service's name cannot change, since claims and pods that exist already were made from them.

Upstream: pkg/registry/apps/statefulset/strategy.go; pkg/apis/apps/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import EMPTY, Object, filled, same, updated
from kubeling.machinery.resources import PERSISTENT_VOLUME_CLAIMS, STATEFUL_SETS
from kubeling.registry.kinds.apps import workload
from kubeling.registry.kinds.pod.claim_spec import check_claim_spec, claim_spec_warnings
from kubeling.registry.kinds.pod.spec import check_template
from kubeling.registry.kinds.pod.templates import prepare_template
from kubeling.registry.rest.columns import AGE, NAME, Column
from kubeling.registry.rest.kind import Kind, Request, status_view
from kubeling.registry.validation.checks import Field
from kubeling.rules.template_defaults import TEMPLATE_DEFAULTS

_RETENTION = "persistentVolumeClaimRetentionPolicy"
_MUTABLE = (
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    _RETENTION,
    "minReadySeconds",
)


def _default_spec(spec: Object) -> Object:
    return filled(
        spec,
        replicas=1,
        revisionHistoryLimit=10,
        podManagementPolicy="OrderedReady",
        persistentVolumeClaimRetentionPolicy=EMPTY,
    )


def _default_strategy(strategy: Object) -> Object:
    """Whoever names the type gets no `rollingUpdate` unless they give one."""
    if "type" not in strategy:
        strategy = filled(strategy, type="RollingUpdate", rollingUpdate=EMPTY)
    return strategy


_DEFAULTS = TEMPLATE_DEFAULTS | {
    "apps.v1.StatefulSetSpec": _default_spec,
    "apps.v1.StatefulSetUpdateStrategy": _default_strategy,
    "apps.v1.RollingUpdateStatefulSetStrategy": lambda bounds: filled(bounds, partition=0),
    "apps.v1.StatefulSetPersistentVolumeClaimRetentionPolicy": lambda policy: filled(
        policy, whenDeleted="Retain", whenScaled="Retain"
    ),
    "core.v1.PersistentVolumeClaim": lambda claim: claim | PERSISTENT_VOLUME_CLAIMS.type_meta,
}


def _prepare(stateful_set: Object, old: Object | None, request: Request) -> Object:
    stateful_set = prepare_template(stateful_set, old, request, "spec.template")
    spec = stateful_set["spec"]
    for index, claim in enumerate(spec.get("volumeClaimTemplates", ())):
        path = f"spec.volumeClaimTemplates[{index}]"
        request.warnings += claim_spec_warnings(claim["spec"], path)
    if spec["revisionHistoryLimit"] < 0:
        request.warnings.append(
            "spec.revisionHistoryLimit: a negative value retains all historical revisions; "
            "a value >= 0 is recommended"
        )
    return stateful_set


def _validate(stateful_set: Field) -> None:
    spec = stateful_set["spec"]
    if spec["podManagementPolicy"].value not in ("OrderedReady", "Parallel"):
        spec["podManagementPolicy"].invalid("must be 'OrderedReady' or 'Parallel'")
    _check_strategy(spec["updateStrategy"])
    for name in ("whenDeleted", "whenScaled"):
        spec[_RETENTION][name].one_of("Retain", "Delete")
    for count in (spec["replicas"], spec["minReadySeconds"], spec["ordinals"]["start"]):
        count.at_least(0)
    workload.check_not_empty(spec["selector"].required(), "statefulset")
    if workload.check_selector(spec):
        check_template(spec["template"].holding(_template_with_claims(spec.value)))
    else:
        spec["selector"].invalid("")
    workload.check_runs_forever(spec["template"], "StatefulSet")
    if spec.updating:
        _check_update(spec)
    else:
        spec["serviceName"].matches(names.dns_label)
        for claim in spec["volumeClaimTemplates"]:
            check_claim_spec(claim["spec"])


def _check_strategy(strategy: Field) -> None:
    bounds = strategy["rollingUpdate"]
    if strategy["type"].value == "RollingUpdate":
        bounds["partition"].at_least(0)
    elif strategy["type"].value != "OnDelete":
        strategy.invalid("must be 'RollingUpdate' or 'OnDelete'")
    elif bounds:
        bounds.invalid("only allowed for updateStrategy 'RollingUpdate'")


def _template_with_claims(spec: Object) -> Object:
    """As the controller makes pods of it: each claim is a volume, and the host name is its own."""
    template: Object = spec["template"]
    claim_templates = spec.get("volumeClaimTemplates", ())
    claims = dict.fromkeys(each["metadata"].get("name", "") for each in claim_templates)
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
    volumes += [v for v in template["spec"].get("volumes", ()) if v["name"] not in claims]
    pod_spec = updated(template["spec"], volumes=volumes or None, hostname=None, subdomain=None)
    return template | {"spec": pod_spec}


def _check_update(spec: Field) -> None:
    mutable = dict.fromkeys(_MUTABLE)
    if not same(updated(spec.value, mutable), updated(spec.old, mutable)):
        *most, last = (f"'{name}'" for name in _MUTABLE)
        spec.forbidden(
            f"updates to statefulset spec for fields other than {', '.join(most)} and {last} "
            "are forbidden"
        )


def _validate_status(stateful_set: Field) -> None:
    counts = ("currentReplicas", "updatedReplicas")
    workload.check_counts(stateful_set["status"], *counts, ready="status.readyReplicas")


STATEFUL_SET = Kind(
    STATEFUL_SETS,
    short_names=("sts",),
    categories=("all",),
    name_rule=names.dns_label,
    defaults=_DEFAULTS,
    prepare=_prepare,
    validate=_validate,
    generation=("spec",),
    subresources=[workload.SCALE_VIEW, status_view(_validate_status)],
    columns=[NAME, Column("Ready", workload.ready_cell), AGE, *workload.TEMPLATE_COLUMNS[:2]],
)
