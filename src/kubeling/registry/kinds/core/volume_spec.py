"""The spec of a PersistentVolume, which a VolumeAttachment may also carry inline.

Upstream: ValidatePersistentVolumeSpec, in pkg/apis/core/validation/validation.go.
"""

import posixpath

from kubeling.machinery import names
from kubeling.machinery.objects import filled
from kubeling.machinery.schema.defaulting import Default
from kubeling.registry.kinds.pod.amounts import check_positive, check_sizes
from kubeling.registry.kinds.pod.claim_spec import VOLUME_MODES, check_access_modes
from kubeling.registry.kinds.pod.disks import DISK_SOURCES, check_csi_driver_name
from kubeling.registry.kinds.pod.node_selection import check_node_selector
from kubeling.registry.kinds.pod.structs import check_one_of
from kubeling.registry.validation.checks import Check, Field
from kubeling.rules.template_defaults import rounding

VOLUME_DEFAULTS: dict[str, Default] = {
    "core.v1.PersistentVolumeSpec": rounding("capacity"),
    "core.v1.HostPathVolumeSource": lambda source: filled(source, type=""),
}
_INLINE = "in the context of inline volumes"
_CHECKED_CSI_SECRETS = ("controllerPublish", "controllerExpand", "nodePublish", "nodeExpand")


def _check_local(source: Field) -> None:
    source["path"].required().matches(names.without_backsteps)


def _check_csi(source: Field) -> None:
    check_csi_driver_name(source["driver"])
    source["volumeHandle"].required()
    for secret in filter(None, (source[f"{use}SecretRef"] for use in _CHECKED_CSI_SECRETS)):
        secret["name"].required().matches(names.dns_subdomain)
        secret["namespace"].required().matches(names.dns_label)


SOURCES: dict[str, Check] = DISK_SOURCES | {"local": _check_local, "csi": _check_csi}


def check_volume_spec(spec: Field, *, inline: bool = False) -> None:
    check_access_modes(spec["accessModes"].required())
    policy = spec["persistentVolumeReclaimPolicy"].one_of("Delete", "Recycle", "Retain")
    check_one_of(spec, SOURCES, "volume")
    _check_source_namespaces(spec)
    path = spec["hostPath"]["path"].value
    if policy.value == "Recycle" and path and posixpath.normpath(path) in ("/", "//"):
        policy.forbidden("may not be 'recycle' for a hostPath mount of '/'")
    attributes = spec["volumeAttributesClassName"]
    if attributes.value is not None:
        attributes.required("an empty string is disallowed").matches(names.dns_subdomain)
        spec["csi"].required("has to be specified when using volumeAttributesClassName")
    if inline:
        _check_inline(spec)
    else:
        _check_stored(spec)


def _check_source_namespaces(spec: Field) -> None:
    """Having no namespace of its own, a volume says where to find what it refers to."""
    for secret in filter(None, (spec[name]["secretRef"] for name in ("cinder", "storageos"))):
        secret["namespace"].required()
    if secret := spec["iscsi"]["secretRef"]:
        secret["name"].required()
    if (namespace := spec["azureFile"]["secretNamespace"]).value == "":
        namespace.missing()
    if (namespace := spec["glusterfs"]["endpointsNamespace"].matches(names.dns_label)).value == "":
        namespace.invalid("if the endpointnamespace is set, it must be a valid namespace name")


def _check_stored(spec: Field) -> None:
    capacity, affinity = spec["capacity"].required(), spec["nodeAffinity"]
    if list(capacity.value or ()) != ["storage"]:
        capacity.unsupported("storage")
    check_sizes(capacity)
    for _, size in capacity.entries():
        check_positive(size)
    if affinity:
        check_node_selector(affinity["required"].required("must specify required node constraints"))
    elif spec["local"]:
        affinity.missing("Local volume requires node affinity")
    spec["storageClassName"].matches(names.dns_subdomain)
    spec["volumeMode"].chosen_from(*VOLUME_MODES)


def _check_inline(spec: Field) -> None:
    for name in ("claimRef", "capacity", "nodeAffinity", "storageClassName"):
        spec[name].absent(f"may not be specified {_INLINE}")
    spec["csi"].required(f"has to be specified {_INLINE}")
    if spec["persistentVolumeReclaimPolicy"].value not in (None, "Retain"):
        spec["persistentVolumeReclaimPolicy"].forbidden(f"may only be Retain {_INLINE}")
    if spec["volumeMode"].value not in (None, "Filesystem"):
        spec["volumeMode"].forbidden(f"may not specify volumeMode other than Filesystem {_INLINE}")
