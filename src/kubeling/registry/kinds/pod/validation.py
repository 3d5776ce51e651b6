"""Validates a Pod: the rules of any pod spec, and those that do not apply to a pod template.

Upstream: ValidatePodCreate and validatePodMetadataAndSpec, in
pkg/apis/core/validation/validation.go.
"""

from kubeling.registry.kinds.pod.annotations import (
    check_annotation_changes,
    check_pod_annotations,
    check_profiles_agree,
)
from kubeling.registry.kinds.pod.spec import check_pod_spec
from kubeling.registry.kinds.pod.updates import check_spec_update
from kubeling.registry.kinds.pod.volumes import check_claim_names
from kubeling.registry.validation.checks import Field
from kubeling.rules.pods import CONTAINER_LISTS


def validate_pod(pod: Field) -> None:
    """Checks a write to the pod itself."""
    check_pod(pod)
    spec = pod["spec"]
    if spec.changed:
        check_spec_update(spec)
    if pod.updating:
        return
    spec["ephemeralContainers"].absent(
        "cannot be set on create; use the ephemeralcontainers updates instead"
    )
    if "schedulingGates" in spec.value:
        spec["nodeName"].absent("cannot be set until all schedulingGates have been cleared")
    if "annotations" in pod.value["metadata"]:
        check_profiles_agree(pod)


def check_pod(pod: Field) -> None:
    """Checks what also holds for a write through `resize` or `ephemeralcontainers`."""
    spec = pod["spec"]
    if pod.updating or "annotations" in pod.value["metadata"]:
        annotations = pod["metadata"]["annotations"]
        check_annotation_changes(annotations)
        check_pod_annotations(annotations, spec.value)
    if not spec.is_new:
        return
    check_pod_spec(spec)
    check_claim_names(spec["volumes"], pod.value["metadata"].get("name"))
    for field in CONTAINER_LISTS:
        for index, container in enumerate(spec.value.get(field) or ()):
            if (image := container.get("image", "")) != image.strip():
                spec[field][index]["image"].invalid("must not have leading or trailing whitespace")
    if "serviceAccountName" not in spec.value:
        for source in (s for volume in spec["volumes"] for s in volume["projected"]["sources"]):
            source["serviceAccountToken"].absent(
                "must not be specified when serviceAccountName is not set"
            )
