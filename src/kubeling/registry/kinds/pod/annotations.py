"""The annotations that mean something on a pod, most of which came before a field did.

Seccomp and AppArmor profiles can be given both ways, and must then agree. Old manifests that have
only the AppArmor annotation gain the field, so that other components need read nothing else.

Upstream: ValidatePodSpecificAnnotations, in pkg/apis/core/validation/validation.go.
"""

import json
import re
from collections.abc import Iterator

from kubeling.machinery import names
from kubeling.machinery.objects import Object, annotations_of, dig
from kubeling.machinery.schema.catalog import SchemaType, type_named
from kubeling.machinery.schema.decoding import decode
from kubeling.registry.kinds.pod.node_selection import check_tolerations
from kubeling.registry.kinds.pod.security import PROFILE_TYPES, check_app_armor
from kubeling.registry.validation.checks import Field
from kubeling.rules.pod_references import MIRROR_ANNOTATION
from kubeling.rules.pods import CONTAINER_LISTS, all_containers

APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/"
POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_TOLERATIONS = "scheduler.alpha.kubernetes.io/tolerations"


def profile_of(annotation: str | None) -> Object | None:
    """The seccomp or AppArmor field that says the same."""
    if annotation and annotation.startswith("localhost/"):
        return {"type": "Localhost", "localhostProfile": annotation.removeprefix("localhost/")}
    if annotation in ("runtime/default", "docker/default"):
        return {"type": "RuntimeDefault"}
    return {"type": "Unconfined"} if annotation == "unconfined" else None


def check_pod_annotations(annotations: Field, spec: Object) -> None:
    containers = {each["name"] for each in all_containers(spec)} if annotations else set()
    for key, value in (annotations.value or {}).items():
        if key == MIRROR_ANNOTATION and "nodeName" not in spec:
            annotations.key(key).invalid("must set spec.nodeName if mirror pod annotation is set")
        elif key == _DELETION_COST and not _is_cost(value):
            annotations.key(key).invalid("must be a 32bit integer")
        elif key == _TOLERATIONS and value:
            _check_tolerations(annotations, value)
        elif key == POD_SECCOMP or key.startswith(CONTAINER_SECCOMP):
            if not (profile := profile_of(value)):
                annotations[key].invalid("must be a valid seccomp profile")
            else:
                file = annotations[key].holding(profile.get("localhostProfile"))
                file.matches(names.descending_path)
        elif key.startswith(APP_ARMOR):
            name = key.removeprefix(APP_ARMOR)
            if name not in containers:
                annotations.key(key).holding(name).invalid("container not found")
            if value == "docker/default" or (value and not profile_of(value)):
                annotations.key(key).invalid(f'invalid AppArmor profile name: "{value}"')


def _is_cost(text: str) -> bool:
    is_number = bool(re.fullmatch("0|[1-9][0-9]{0,9}|-[0-9]{1,10}", text))
    return is_number and -(2**31) <= int(text) < 2**31


def _check_tolerations(annotations: Field, text: str) -> None:
    type_ = SchemaType("list", item=type_named("core.v1.Toleration"))
    try:
        listed, _ = decode(type_, json.loads(text))
    except (ValueError, RecursionError) as error:
        annotations.holding(_TOLERATIONS).invalid(str(error))
    else:
        check_tolerations(annotations[_TOLERATIONS].holding(listed))


def check_annotation_changes(annotations: Field) -> None:
    """The mark of a mirror pod and the AppArmor annotations cannot change."""
    old = annotations.old or {}
    for key in old | (annotations.value or {}) if annotations.changed else ():
        if (key == MIRROR_ANNOTATION or key.startswith(APP_ARMOR)) and annotations.key(key).changed:
            what = "mirror pod annotation" if key == MIRROR_ANNOTATION else "AppArmor annotations"
            verb = "remove or update" if key in old else "add"
            annotations.key(key).forbidden(f"may not {verb} {what}")


def check_profiles_agree(pod: Field) -> None:
    """A profile that is given both by annotation and by field must be the same in both."""
    for system, profile, annotation in _given_twice(pod):
        if profile["type"].value not in PROFILE_TYPES:
            continue
        annotated = profile_of(annotation)
        for part, word in (("type", "type"), ("localhostProfile", "profile")):
            if profile[part].value != dig(annotated, part):
                profile[part].forbidden(f"{system} {word} in annotation and field must match")
                break


def _given_twice(pod: Field) -> Iterator[tuple[str, Field, str]]:
    annotations, spec = annotations_of(pod.value), pod["spec"]
    shared = spec["securityContext"]
    if POD_SECCOMP in annotations and shared["seccompProfile"]:
        yield "seccomp", shared["seccompProfile"], annotations[POD_SECCOMP]
    for container in (each for field in CONTAINER_LISTS for each in spec[field]):
        name, own = container["name"].value, container["securityContext"]
        if CONTAINER_SECCOMP + name in annotations and own["seccompProfile"]:
            yield "seccomp", own["seccompProfile"], annotations[CONTAINER_SECCOMP + name]
        profile = (own["appArmorProfile"] or shared["appArmorProfile"]).value
        if APP_ARMOR + name in annotations and profile:
            yield "apparmor", own["appArmorProfile"].holding(profile), annotations[APP_ARMOR + name]


def with_app_armor_fields(spec: Object, annotations: dict[str, str]) -> Object:
    """A container that has only the annotation gains the field, unless the pod's says the same."""
    is_annotated = any(key.startswith(APP_ARMOR) for key in annotations)
    if not is_annotated or dig(spec, "os", "name") == "windows":
        return spec

    def completed(container: Object) -> Object:
        profile = profile_of(annotations.get(APP_ARMOR + container["name"]))
        if profile in (None, spec["securityContext"].get("appArmorProfile")):
            return container
        check_app_armor(trial := Field(profile))
        context = {"appArmorProfile": profile} | container.get("securityContext", {})
        return container if trial.found else container | {"securityContext": context}

    lists = filter(spec.get, CONTAINER_LISTS)
    return spec | {name: list(map(completed, spec[name])) for name in lists}
