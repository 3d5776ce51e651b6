"""The validation of a pod's spec, in a pod or in a template.

A workload's template is held to the rules of a pod, so that a mistake is refused to whoever wrote
it, and not later to a controller.

Upstream: ValidatePodSpec and ValidatePodTemplateSpec, in pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.registry.kinds.pod.affinity import check_affinity, check_spread
from kubeling.registry.kinds.pod.annotations import check_pod_annotations, check_profiles_agree
from kubeling.registry.kinds.pod.containers import check_containers
from kubeling.registry.kinds.pod.network import check_host_aliases, check_network
from kubeling.registry.kinds.pod.node_selection import check_tolerations
from kubeling.registry.kinds.pod.operating_systems import check_operating_system
from kubeling.registry.kinds.pod.resources import (
    check_overhead,
    check_pod_claims,
    check_pod_resources,
)
from kubeling.registry.kinds.pod.security import check_pod_security
from kubeling.registry.kinds.pod.structs import among, check_present, matching
from kubeling.registry.kinds.pod.volumes import check_volumes
from kubeling.registry.kinds.scheduling import check_preemption_policy
from kubeling.registry.validation.checks import Check, Field, Seen, passes_once
from kubeling.registry.validation.metadata import check_annotations, check_labels


def _check_deadline(seconds: Field) -> None:
    seconds.between(1, 2**31 - 1)


def _check_readiness_gates(gates: Field) -> None:
    for gate in gates:
        gate["conditionType"].must_match(names.qualified_name)


def _check_scheduling_gates(gates: Field) -> None:
    seen: Seen = set()
    for gate in gates:
        gate.holding(gate["name"].value).must_match(names.qualified_name).unique(seen)


_FIELDS: dict[str, Check] = {
    "resourceClaims": check_pod_claims,
    "restartPolicy": among("Always", "OnFailure", "Never"),
    "dnsPolicy": among("ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"),
    "nodeSelector": check_labels,
    "affinity": check_affinity,
    "readinessGates": _check_readiness_gates,
    "schedulingGates": _check_scheduling_gates,
    "topologySpreadConstraints": check_spread,
    "serviceAccountName": matching(names.dns_subdomain),
    "nodeName": matching(names.dns_subdomain),
    "activeDeadlineSeconds": _check_deadline,
    "hostname": matching(names.dns_label),
    "subdomain": matching(names.dns_label),
    "tolerations": passes_once(check_tolerations),
    "hostAliases": check_host_aliases,
    "priorityClassName": matching(names.dns_subdomain),
    "runtimeClassName": matching(names.dns_subdomain),
    "preemptionPolicy": check_preemption_policy,
    "overhead": check_overhead,
}


@passes_once
def check_pod_spec(spec: Field) -> None:
    containers = check_containers(spec, check_volumes(spec["volumes"]))
    check_present(spec, _FIELDS)
    if "resources" in spec.value:
        check_pod_resources(spec)
    check_network(spec)
    check_pod_security(spec, containers)
    check_operating_system(spec, containers)


def check_template(template: Field) -> None:
    meta, spec = template["metadata"], template["spec"]
    check_labels(template["labels"].holding(meta["labels"].value))
    annotations = template["annotations"].holding(meta["annotations"].value)
    check_annotations(annotations)
    check_pod_annotations(annotations, spec.value)
    check_pod_spec(spec)
    if annotations:
        check_profiles_agree(template)
    spec["ephemeralContainers"].absent("ephemeral containers not allowed in pod template")
