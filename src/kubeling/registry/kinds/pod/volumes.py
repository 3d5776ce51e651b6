"""A pod's volumes, and the places where its containers mount them.

A volume has exactly one source. A mount must name a volume that is itself valid, so a wrong volume
is also reported as not found at each of its mounts.

Upstream: ValidateVolumes and ValidateVolumeMounts, in pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import Object
from kubeling.registry.kinds.pod.amounts import quantity_of
from kubeling.registry.kinds.pod.claim_spec import check_claim_spec
from kubeling.registry.kinds.pod.disks import (
    DISK_SOURCES,
    check_csi_driver_name,
    check_iscsi_session_name,
)
from kubeling.registry.kinds.pod.files import FILE_SOURCES
from kubeling.registry.kinds.pod.structs import check_one_of, requiring
from kubeling.registry.validation.checks import Check, Field
from kubeling.registry.validation.metadata import check_annotations, check_labels

Volumes = dict[str, Object]
"""Those that are valid, by name."""


def _check_empty_dir(source: Field) -> None:
    if quantity_of(source["sizeLimit"]).nanos < 0:
        source["sizeLimit"].forbidden("SizeLimit field must be a valid resource quantity")


def _check_git(source: Field) -> None:
    source["repository"].required()
    source["directory"].matches(names.descending_path)


def _check_csi(source: Field) -> None:
    check_csi_driver_name(source["driver"])
    if secret := source["nodePublishSecretRef"]:
        source["name"].holding(secret["name"].required().value).matches(names.dns_subdomain)


def _check_ephemeral(source: Field) -> None:
    if not (template := source["volumeClaimTemplate"].required()):
        return
    meta = template["metadata"]
    check_annotations(meta["annotations"])
    check_labels(meta["labels"])
    for name in meta.value:
        if name not in ("annotations", "labels"):
            meta[name].absent("cannot be set")
    check_claim_spec(template["spec"])


_SOURCES: dict[str, Check] = {
    "emptyDir": _check_empty_dir,
    **DISK_SOURCES,
    "gitRepo": _check_git,
    "persistentVolumeClaim": requiring("claimName"),
    **FILE_SOURCES,
    "csi": _check_csi,
    "ephemeral": _check_ephemeral,
}


def check_volumes(volumes: Field) -> Volumes:
    valid: Volumes = {}
    for volume in volumes:
        before = len(volume.found)
        check_one_of(volume, _SOURCES, "volume")
        name = volume["name"].required().matches(names.dns_label)
        if "iscsi" in volume.value:
            check_iscsi_session_name(volume["iscsi"], name.value, name)
        if name.value in valid:
            name.duplicate()
        if len(volume.found) == before:
            valid[name.value] = volume.value
    return valid


def check_claim_names(volumes: Field, pod: str) -> None:
    """An ephemeral volume gets a claim that is named after the pod and the volume."""
    generated = {f"{pod}-{v['name']}": v for v in volumes.value or () if "ephemeral" in v}
    for volume in volumes if generated and pod else ():
        name, claim = volume["name"], volume["persistentVolumeClaim"]["claimName"]
        if claim.value in generated:
            claim.invalid("must not reference a PVC that gets created for an ephemeral volume")
        if volume["ephemeral"] and name:
            for complaint in names.dns_subdomain(f"{pod}-{name.value}"):
                name.invalid(f'PVC name "{pod}-{name.value}": {complaint}')


def check_mounts(container: Field, volumes: Volumes) -> None:
    mounts, devices = container["volumeMounts"], container["volumeDevices"]
    paths: set[str] = set()
    for mount in mounts:
        name, path = mount["name"].required(), mount["mountPath"].required()
        if name.value not in volumes:
            name.not_found()
        _check_first_use(path, paths)
        if len(mount.value) > 2:
            _check_mount_options(mount, mounts, container)
    if devices:
        _check_devices(devices, volumes)
        _check_apart(mounts, "mountPath", devices, "devicePath")
        _check_apart(devices, "devicePath", mounts, "mountPath")


def _check_first_use(field: Field, seen: set[str]) -> None:
    if field.value in seen:
        field.invalid("must be unique")
    seen.add(field.value)


def _check_mount_options(indexed: Field, mounts: Field, container: Field) -> None:
    mount = mounts.holding(indexed.value)  # most options are reported without the mount's index
    sub_path = mount["subPath"].matches(names.descending_path)
    if mount["subPathExpr"].matches(names.descending_path) and sub_path:
        indexed["subPathExpr"].invalid("subPathExpr and subPath are mutually exclusive")
    propagation, recursive = mount["mountPropagation"], mount["recursiveReadOnly"]
    propagation.chosen_from("Bidirectional", "HostToContainer", "None")
    is_bidirectional = propagation.value == "Bidirectional"
    if is_bidirectional and not container["securityContext"]["privileged"].value:
        propagation.forbidden(
            "Bidirectional mount propagation is available only to privileged containers"
        )
    recursive.chosen_from("Disabled", "Enabled", "IfPossible")
    if recursive.value in ("Enabled", "IfPossible"):
        if not mount["readOnly"]:
            recursive.forbidden("may only be specified when readOnly is true")
        if propagation.value not in (None, "None"):
            recursive.forbidden(
                "may only be specified when mountPropagation is None or not specified"
            )


def _check_devices(devices: Field, volumes: Volumes) -> None:
    used: set[str] = set()
    paths: set[str] = set()
    for device in devices:
        name, path = device["name"].required(), device["devicePath"].required()
        _check_first_use(name, used)
        if name.value not in volumes:
            name.not_found()
        elif not volumes[name.value].keys() & {"persistentVolumeClaim", "ephemeral"}:
            name.invalid(
                "can only use volume source type of PersistentVolumeClaim or Ephemeral for "
                "block mode"
            )
        _check_first_use(path, paths)
        if names.without_backsteps(path.value):
            path.invalid("can not contain backsteps ('..')")


def _check_apart(uses: Field, path: str, others: Field, their_path: str) -> None:
    """A volume or a path is used as a file system or as a block device, but not as both."""
    taken = {other["name"]: other[their_path] for other in others.value or ()}
    taken_paths = set(taken.values())
    where = others.path.rpartition(".")[2]
    for use in uses:
        if use["name"].value in taken:
            use["name"].invalid(f"must not already exist in {where}")
        if use[path].value in taken_paths:
            use[path].invalid(f"must not already exist as a path in {where}")
